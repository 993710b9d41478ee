"""A run that was recorded in format 1, on another machine. Every later release must pass these tests as they are.

`run.sql` is a dump of its record. `files.json` has the rest of its project, with the time stamps that git would lose.
"""

import json
import os
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "format-1"
RUN = "20270104-222703-8f2d0d2f1"
MERGED = "First\n1 WORD\n2 WORD\n2 WORD\n3 WORD\n"


@pytest.fixture(autouse=True)
def unpacked(project):
    for name, file in json.loads((STORED / "files.json").read_text()).items():
        path = project.write(name, file["text"].encode())
        path.chmod(int(file["mode"], 8))
        os.utime(path, ns=(file["mtime_ns"], file["mtime_ns"]))
    (folder := project / f".streamflow/runs/{RUN}").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "run.db")) as database:
        database.executescript((STORED / "run.sql").read_text())
    project.env["PATH"] = f"{project / 'bin'}:{project.env['PATH']}"


def derive(project, verb, *arguments):
    """The new run's output, and the jobs that executed."""
    log = project.write("executions", "")
    merged = project.streamflow(verb, "--env", f"LOG={log}", *arguments).text("merged")
    return merged, sorted(log.read_text().splitlines())


def test_it_is_listed(project):
    (run,) = project.streamflow("list", "--json", "--label", "study=stored").outputs
    assert (run["id"], run["name"], run["status"]) == (RUN, "first", "succeeded")
    jobs = project.jobs("first")
    assert list(jobs) == ["/prepare", "/number/0", "/number/1", "/number/2", "/number/3", "/merge"]
    assert [attempt["status"] for attempt in jobs["/number/3"]["attempts"]] == ["failed", "succeeded"]
    assert "not this time" in project.streamflow("logs", "first", "/number/3", "--attempt", "1").stdout


def test_it_is_reported(project):
    project.streamflow("report", "first", "--format", "html", "json")
    assert "/number" in (project / "first-report.html").read_text()
    (run,) = json.loads((project / "first-report.json").read_text())
    assert sorted(execution["kind"] for execution in run["executions"]) == [*["first"] * 6, "retry"]
    project.streamflow("prov", "first")
    with zipfile.ZipFile(project / "first.crate.zip") as crate:
        assert crate.read("outputs/merged.txt").decode() == MERGED


def test_a_fork_reuses_its_jobs_and_their_files(project):
    merged, executed = derive(project, "fork", "first", "streamflow.yml", "--numbers", "[3, 2, 4, 2]")
    assert merged == "First\n3 WORD\n2 WORD\n4 WORD\n2 WORD\n"
    assert executed == ["merge", "number 4"]


def test_it_is_recovered_from_its_snapshot(project):
    for name in ("streamflow.yml", "inputs.yml", "main.cwl", "merge.sh"):
        (project / name).unlink()
    assert derive(project, "rerun", "--recover", "first") == (MERGED, [])
    assert derive(project, "rerun", "--recover", "--force-rerun-action", "/merge", "first") == (MERGED, ["merge"])
