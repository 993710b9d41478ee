import signal
from pathlib import Path

import pytest

from tests.support.project import is_running, wait_until
from tests.support.workflows import file, step, workflow

HALF_CORE = {"ResourceRequirement": {"coresMin": 0.5}}


def test_a_failed_job_prints_one_short_block(project, lab):
    tool = lab.tool("work", "seq 1000 >&2; echo the real cause >&2; exit 3", stderr="redirected.log")
    project.configure(workflow({}, {"align": step(tool)}, out="align/out"))
    result = project.streamflow("run", "--quiet", code=1)
    assert result.stdout == ""
    assert "Job /align failed on local: exit code 3" in result.stderr
    assert "command: sh -c" in result.stderr
    assert "    the real cause\n" in result.stderr
    assert "streamflow resume" in result.stderr
    assert len(result.stderr.splitlines()) < 35
    folder = result.stderr.split("folder: ")[1].splitlines()[0]
    assert Path(folder, "out/redirected.log").exists()


def test_a_signal_is_named(project, lab):
    project.configure(lab.tool("work", "kill -SEGV $$"))
    assert "SIGSEGV" in project.streamflow("run", code=1).stderr


def branches(lab):
    slow = lab.tool("slow", "gate slow; echo slow", requirements=HALF_CORE)
    bad = lab.tool("bad", "gate bad; exit 1", requirements=HALF_CORE)
    steps = {
        "slow": step(slow),
        "bad": step(bad),
        "after": step(lab.tool("after", "true", {"f": "File"}), f="slow/out"),
    }
    return workflow({}, steps, slow="slow/out", after="after/out", bad="bad/out")


@pytest.mark.parametrize(
    ("mode", "statuses"),
    [
        ("stop", {"/slow": "succeeded", "/bad": "failed"}),
        ("continue", {"/slow": "succeeded", "/bad": "failed", "/after": "succeeded"}),
        ("abort", {"/slow": "cancelled", "/bad": "failed"}),
    ],
)
def test_on_error(project, lab, mode, statuses):
    project.configure(branches(lab))
    running = project.start("run", "--on-error", mode)
    slow = lab.wait_at("slow")
    lab.open("bad")
    wait_until(lambda: "failed" in running.stderr.read_text())
    if mode != "abort":
        lab.open("slow")
    result = running.finish(1)
    assert {name: job["status"] for name, job in project.jobs().items()} == statuses
    assert not is_running(slow)
    assert ("The finished output 'slow' is kept at" in result.stderr) == (mode != "abort")
    assert not list(project.path.glob("*.txt"))


@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGINT, "cancelled"), (signal.SIGTERM, "interrupted"), (signal.SIGHUP, "interrupted")],
)
def test_a_signal_ends_the_whole_process_tree(project, lab, number, status):
    project.configure(lab.tool("work", 'setsid sleep 300 & echo $! > "$LAB/at-child"; trap "" TERM; gate parent'))
    running = project.start("run")
    pids = lab.wait_at("child"), lab.wait_at("parent")
    running.signal(number)
    running.finish(128 + number)
    assert not any(map(is_running, pids))
    assert project.status()["status"] == status


def test_a_binding_that_names_no_step_is_an_error(project, lab):
    project.configure(
        workflow({}, {"align": step(lab.tool("work", "true"))}),
        bindings=[{"step": "/alignn", "target": {"deployment": "other"}}],
        deployments={"other": {"type": "local", "config": {}}},
    )
    for options in ([], ["--validate"]):
        stderr = project.streamflow("run", *options, code=3).stderr
        assert "streamflow.yml:" in stderr
        assert "Did you mean '/align'?" in stderr


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ("reads: {class: File, path: main.cwl}\ncount: many\n", "inputs.yml:2"),
        ("count: 1\nreads: {class: File, path: absent.fq}\n", "inputs.yml:2"),
        ("count: 1\n\nraeds: {class: File, path: main.cwl}\n", "inputs.yml:3: the workflow has no input 'raeds'"),
    ],
)
def test_mistakes_in_inputs_are_found_before_the_first_job(project, lab, inputs, expected):
    steps = {"first": step(lab.tool("first", "true"))}
    project.configure(workflow({"reads": "File", "count": "int"}, steps), inputs)
    for options in ([], ["--validate"]):
        assert expected in project.streamflow("run", *options, code=5).stderr
    assert lab.executions == {}
    assert project.streamflow("list", "--json").outputs == []


def test_validate_needs_no_inputs(project, lab):
    project.write("main.cwl", lab.tool("work", "true", {"reads": "File"}))
    project.cwl_runner("--validate", "main.cwl")
    assert lab.executions == {}


def test_an_error_in_a_step_expression_names_its_line(project, lab):
    call = step(lab.tool("work", "true", {"n": "int"}), n={"valueFrom": "$(nothing.here)"})
    project.configure(workflow({}, {"work": call}))
    stderr = project.streamflow("run", code=4).stderr
    assert "Step /work failed: " in stderr
    assert "main.cwl:" in stderr


def test_an_input_that_is_edited_during_the_run_stops_it(project, lab):
    first, second = (
        lab.tool("first", "gate first", {"f": "File"}),
        lab.tool("second", "true", {"f": "File", "g": "File"}),
    )
    steps = {"first": step(first, f="data"), "second": step(second, f="data", g="first/out")}
    project.configure(workflow({"data": "File"}, steps), {"data": file(project.write("data.txt", "one"))})
    running = project.start("run")
    lab.wait_at("first")
    project.write("data.txt", "two")
    lab.open("first")
    assert "data.txt was changed or removed during the run" in running.finish(5).stderr
    assert lab.executions == {"first": 1}
