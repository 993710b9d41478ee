import json
import signal
import sqlite3
import time

import pytest

from tests.support.project import is_running, wait_until
from tests.support.workflows import file, rollback, step, workflow


def chain(lab, middle='gate b; cat "$1"'):
    steps = {
        "a": step(lab.tool("a", 'cat "$1"', {"f": "File"}), f="data"),
        "b": step(lab.tool("b", middle, {"f": "File"}), f="a/out"),
        "c": step(lab.tool("c", 'cat "$1"', {"f": "File"}), f="b/out"),
    }
    return workflow({"data": "File"}, steps, out="c/out")


def start(project, lab, *options, process=None, **sections):
    project.configure(process or chain(lab), {"data": file(project.write("data.txt", "data"))}, **sections)
    running = project.start("run", *options)
    pid = lab.wait_at("b")
    wait_until(lambda: project.jobs().get("/b", {}).get("status") == "running")
    return running, pid


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_resume_continues_the_same_run_as_it_was_recorded(project, lab, number, tmp_path):
    running, orphan = start(project, lab, "--outdir", "results")
    running.signal(number)
    running.finish(None)
    for name in ("main.cwl", "inputs.yml", "streamflow.yml"):
        (project / name).unlink()
    resumed = project.start("resume", "--file", project.path, "last", cwd=tmp_path)
    lab.wait_at("b")
    assert not is_running(orphan)
    lab.open("b")
    resumed.finish()
    assert (project / "results/out.txt").read_text() == "data"
    assert lab.executions == {"a": 1, "b": 2, "c": 1}
    assert [run["status"] for run in project.streamflow("list", "--json").outputs] == ["succeeded"]
    assert len(project.jobs()["/b"]["attempts"]) == 2


def test_a_live_run_is_refused_here_and_from_another_node(project, lab):
    running, _ = start(project, lab)
    assert "is still alive" in project.streamflow("resume", "last", code=2).stderr
    running.signal(signal.SIGKILL)
    running.finish(None)
    lab.open("b")

    def move_lease(silence):
        with sqlite3.connect(next(project.path.glob(".streamflow/runs/*/run.db"))) as database:
            lease = json.loads(database.execute("SELECT value FROM facts WHERE name = 'lease'").fetchone()[0])
            lease |= {"host": "login2", "heartbeat": time.time() - silence}
            database.execute("UPDATE facts SET value = ? WHERE name = 'lease'", [json.dumps(lease)])

    move_lease(5)
    assert "on login2" in project.streamflow("resume", "last", code=2).stderr
    move_lease(300)
    project.streamflow("resume", "last")


def test_retry_counts_carry_over_a_crash_but_not_over_a_failure(project, lab):
    process = chain(lab, "! once first || exit 1; gate b; exit 1")
    running, _ = start(project, lab, process=process, **rollback(max_retries=2))
    running.signal(signal.SIGKILL)
    running.finish(None)
    lab.open("b")
    assert lab.take() == {"a": 1, "b": 2}
    project.streamflow("resume", "last", code=1)
    assert lab.take() == {"b": 2}
    project.streamflow("resume", "last", code=1)
    assert lab.take() == {"b": 3}


def test_resume_makes_again_what_has_gone_meanwhile(project, lab):
    running, _ = start(project, lab)
    running.signal(signal.SIGINT)
    running.finish(130)
    next(project.path.glob(".streamflow/work/*/local/*/*-a/out/out.txt")).unlink()
    lab.open("b")
    assert project.streamflow("resume", "last").text("out") == "data"
    assert lab.executions == {"a": 2, "b": 2, "c": 1}


def test_resume_refuses_a_changed_input_and_accepts_a_touched_one(project, lab):
    running, _ = start(project, lab)
    running.signal(signal.SIGINT)
    running.finish(130)
    lab.open("b")
    project.write("data.txt", "atad")
    assert "data.txt has changed" in project.streamflow("resume", "last", code=5).stderr
    assert project.status()["status"] == "cancelled"
    project.write("data.txt", "data")
    project.streamflow("resume", "last")
    assert lab.executions == {"a": 1, "b": 2, "c": 1}


def test_a_detached_run_outlives_its_command(project, lab):
    project.configure(chain(lab), {"data": file(project.write("data.txt", "data"))})
    run = project.streamflow("run", "--detach").stdout.strip()
    lab.wait_at("b")
    assert project.status(run)["status"] == "running"
    lab.open("b")
    wait_until(lambda: project.status(run)["status"] == "succeeded")
    assert (project / "out.txt").read_text() == "data"


def test_a_detached_run_reports_mistakes_before_it_leaves(project, lab):
    project.configure(chain(lab), {"data": file("absent.txt")})
    assert "absent.txt" in project.streamflow("run", "--detach", code=5).stderr
