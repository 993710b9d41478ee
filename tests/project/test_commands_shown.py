"""The commands and Python that the manual and the examples show really work."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.services import require
from tests.support.project import BIN, REPOSITORY


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (REPOSITORY / page).read_text())


def run(project, *argv):
    env = project.env | {"PATH": f"{BIN}:{project.env['PATH']}"}
    done = subprocess.run(argv, cwd=project.path, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def clone(project):
    shutil.copytree(REPOSITORY / "examples/read-quality", project / "examples/read-quality")
    shutil.copy(REPOSITORY / "streamflow.yml", project.path)
    return project


@pytest.mark.parametrize("page", ["docs/cli.md", "docs/fork.md"])
def test_shell_blocks(clone, page):
    done = run(clone, "sh", "-ec", "\n".join(blocks(page, "sh")))
    assert (clone / "results/quality.tsv").exists()
    assert all(block in done.stdout for block in blocks(page, "text"))


@pytest.mark.everything
def test_the_pages_on_recorded_runs(clone):
    # The first block of the one page makes the run that both look at.
    additions = [line.removeprefix("$ ") for line in blocks("docs/reports.md", "console")]
    clone.write("README.md", "About it.")
    run(clone, "sh", "-ec", "\n".join([*blocks("docs/reports.md", "sh"), *additions, *blocks("docs/runs.md", "sh")]))
    assert all((clone / f"first{end}").exists() for end in ("-report.html", "-report.csv", ".crate.zip"))


def test_python_blocks(clone):
    lines = run(clone, sys.executable, "-c", "\n".join(blocks("docs/api.md", "python"))).stdout.splitlines()
    assert [line.split()[0 if line.startswith("succ") else 1] for line in lines] == ["succeeded", *["['/merge']"] * 2]


def test_the_fork_example(project):
    shutil.copytree(REPOSITORY / "examples/fork", project.path, dirs_exist_ok=True)
    said = run(project, "sh", "-ec", *blocks("examples/fork/README.md", "sh")).stderr
    assert re.findall(r"\d reused, \d ran", said) == ["3 reused, 1 ran", "3 reused, 2 ran"]
    assert len((project / "wider/distances.txt").read_text().split()) == 4


@pytest.mark.parametrize(("options", "squares"), [([], 2), (["--checkpoints"], 1)])
def test_the_recovery_example(project, options, squares):
    require("sshd", "ssh-keygen", root=False)
    shown = run(project, sys.executable, REPOSITORY / "examples/recovery/demo.py", *options).stdout
    assert shown.endswith("is 338350\n")
    attempts = re.findall(r"(?m)^/(\w+) +[a-z]+ +\d", shown)
    assert attempts == ["numbers", *["squares"] * squares, "total", "total"]
