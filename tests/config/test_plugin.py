"""examples/plugin, installed as a user would."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.project import REPOSITORY


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(REPOSITORY / "examples/plugin", folder / "source")
    subprocess.run([sys.executable, "-m", "pip", "install", "--target", folder / "site", source], check=True)
    return folder / "site"


@pytest.fixture
def example(project, site):
    project.env["PYTHONPATH"] = str(site)
    for name in ("plugin", "read-quality"):
        shutil.copytree(REPOSITORY / "examples" / name, project / name, ignore=shutil.ignore_patterns(".streamflow"))
    return project


def test_it_is_listed_with_its_options(example):
    assert "weighted, journal" in example.streamflow("plugin", "list").stdout
    assert "WeightedFilter" in example.streamflow("plugin", "show", "streamflow_example_plugin").stdout
    assert "file (path, required)" in example.streamflow("ext", "show", "failure_manager", "journal").stdout
    assert "weighted" in example.streamflow("schema").outputs["$defs"]["filter"]["properties"]["type"]["enum"]


def test_its_schema_checks_the_file(example):
    file = example / "plugin/streamflow.yml"
    file.write_text(file.read_text().replace("weights:", "weight:"))
    assert "Did you mean 'weights'?" in example.streamflow("run", file, code=3).stderr


def test_its_filter_and_manager_take_part_in_a_run(example):
    log = example / "log"
    note = f'BEGIN {{ if (system("pwd >> {log}; mkdir {example.path}/failed-once") == 0) failed = 1 }}\n'
    script = example / "read-quality/scripts/count.awk"
    script.write_text(f"{note}END {{ if (failed) exit 1 }}\n{script.read_text()}")

    assert len(example.streamflow("run", "plugin/streamflow.yml").text("report").splitlines()) == 41

    (failure,) = map(json.loads, (example / "plugin/failures.jsonl").read_text().splitlines())
    assert failure["job"].startswith("/count/") and failure["error"] == "ToolError"
    folders = log.read_text()
    assert len(folders.splitlines()) == 7
    assert folders.count("/.streamflow/large/") >= 4 and folders.count("/.streamflow/small/") >= 2
