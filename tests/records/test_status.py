import json
import signal

from tests.records.support import INPUTS, is_alive, runs, status, wait_for_job, workflow
from tests.support.project import wait_until


def test_list_filters_and_shows_where_forks_came_from(project, switches):
    project.configure(switches.pair(), INPUTS)
    assert runs(project) == []
    project.streamflow("run", "--name", "base", "--label", "sample=a")
    switches.set("fail-use")
    project.streamflow("fork", "--name", "next", "--label", "try=2", "base", "streamflow.yml", "--suffix", "x", code=1)

    fork, base = runs(project)
    assert (fork["name"], fork["status"], fork["source"]) == ("next", "failed", base["id"])
    assert "fork of base" in project.streamflow("list").stdout
    for options, names in [
        (["base"], ["base"]),
        (["--label", "sample=a"], ["next", "base"]),
        (["--label", "sample=a", "--label", "try=2"], ["next"]),
        (["--status", "succeeded"], ["base"]),
    ]:
        assert [run["name"] for run in runs(project, *options)] == names
    made, used = status(project, "next")["jobs"]
    assert (made["status"], made["reused_from"]) == ("reused", base["id"])
    assert (used["reason"], used["attempts"][0]["exit_code"]) == ("input suffix changed", 3)


def test_status_shows_each_attempt_and_its_cause(project, switches):
    retries = {"type": "rollback", "config": {"max_retries": 1, "retry_delay": 0}}
    project.configure(switches.pair(), INPUTS, failureManager=retries)
    switches.set("fail-use")
    project.streamflow("run", code=1)

    (job,) = status(project, "last", "--status", "failed")["jobs"]
    assert [(each["number"], each["status"]) for each in job["attempts"]] == [(1, "failed"), (2, "failed")]
    assert all("exit code 3" in each["cause"] for each in job["attempts"])
    lines = project.streamflow("status", "last", "use").stdout.splitlines()
    assert sum(line.startswith("/use ") and "exit code 3" in line for line in lines) == 2
    assert "Did you mean '/use'" in project.streamflow("status", "last", "/uze", code=2).stderr


def test_of_a_large_run_only_the_notable_jobs_are_listed(project):
    tool = {"class": "CommandLineTool", "baseCommand": ["test", "7", "!="], "outputs": {"out": "stdout"}}
    tool["inputs"] = {"n": {"type": "int", "inputBinding": {}}}
    scatter = workflow({"n": "int[]"}, "File[]", each=(tool, {"n": "n"}, {"scatter": "n"}))
    project.configure(scatter, {"n": list(range(230))})
    project.streamflow("run", "--on-error", "continue", code=1)

    brief = status(project)
    assert ([job["name"] for job in brief["jobs"]], brief["all_jobs"]) == (["/each/7"], False)
    assert brief["steps"] == [{"path": "/each", "counts": {"expected": 230, "succeeded": 229, "failed": 1}}]
    assert [job["name"] for job in status(project, "last", "--all")["jobs"]] == [f"/each/{n}" for n in range(230)]
    assert [job["name"] for job in status(project, "last", "/each/22")["jobs"]] == ["/each/22"]


def test_a_live_run_is_seen_and_cancelled_from_outside(project, switches):
    project.configure(switches.pair(), INPUTS)
    switches.set("hold-use")
    running = project.start("run")
    wait_for_job(project, "/use")
    (pid,) = wait_until(lambda: switches.pids("use"))
    assert runs(project)[0]["status"] == "running"
    assert "still alive" in project.streamflow("clean", "last", code=2).stderr

    project.streamflow("cancel", "last")
    assert not is_alive(pid)
    running.finish(130)
    assert [job["status"] for job in status(project)["jobs"]] == ["succeeded", "cancelled"]
    assert "not running" in project.streamflow("cancel", "last", code=2).stderr


def test_a_dead_runner_shows_as_interrupted_and_cancel_ends_its_jobs(project, switches):
    project.configure(switches.pair(), INPUTS)
    switches.set("hold-use")
    running = project.start("run")
    wait_for_job(project, "/use")
    (pid,) = wait_until(lambda: switches.pids("use"))
    running.signal(signal.SIGKILL)
    running.finish(None)

    shown = status(project, "last", "--status", "interrupted")
    assert shown["status"] == shown["jobs"][0]["attempts"][0]["status"] == "interrupted"
    assert "running" not in json.dumps(shown["steps"])
    assert is_alive(pid)
    project.streamflow("cancel", "last")
    assert not is_alive(pid)
    switches.clear("hold-use")
    assert project.streamflow("resume", "last").text("out") == "hello\none\n"
    assert switches.counts("make", "use") == [1, 2]
