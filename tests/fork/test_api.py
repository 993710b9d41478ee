import asyncio
import signal
import sys
from pathlib import Path

import pytest

import streamflow
from tests.support.workflows import step, workflow


@pytest.fixture
def analysis(project, lab, monkeypatch):
    load = lab.tool("load", 'cat "$1"', {"f": "File"})
    pick = lab.tool(
        "pick", '[ ! -e "$LAB/open-fail" ]; cat "$1"; echo " $2 $MODE"', {"f": "File", "threshold": "float"}
    )
    steps = {"load": step(load, f="data"), "pick": step(pick, f="load/out", threshold="threshold")}
    project.configure(workflow({"data": "File", "threshold": "float"}, steps, out="pick/out"), {"threshold": 0.5})
    project.write("data.txt", "data")
    monkeypatch.chdir(project.path)


def text(run):
    return Path(run.outputs["out"]["path"]).read_text()


def test_run_then_fork_the_recorded_code(project, lab, analysis):
    runner = streamflow.with_runcontext(name="first", env_vars={"MODE": "m"}, labels={"k": "v"}, outdir=Path("results"))
    first = runner.run(data=Path("data.txt"))
    assert (first.status, first.name, text(first)) == ("succeeded", "first", "data 0.5 m\n")
    (project / "main.cwl").unlink()
    second = streamflow.fork(first, threshold=0.9)
    assert (text(second), second.source, second.labels) == ("data 0.9 m\n", first.id, {"k": "v"})
    assert [(job.name, job.status) for job in second.jobs] == [("/load", "reused"), ("/pick", "succeeded")]
    third = streamflow.with_forkcontext(name="third").fork("first", force_rerun_actions=["/load"])
    assert third.outdir == str(project / "third")
    assert lab.executions == {"load": 2, "pick": 2}
    stored = streamflow.get_run(second.id)
    assert (stored.outputs, sorted(stored.jobs)) == (second.outputs, sorted(second.jobs))
    assert [run.id for run in streamflow.list_runs()] == [third.id, second.id, first.id]


def test_a_failed_run_is_returned_and_a_mistake_is_raised(lab, analysis):
    with pytest.raises(streamflow.StreamFlowError, match="Did you mean 'threshold'"):
        streamflow.run(data="data.txt", treshold=1)
    lab.open("fail")
    failed = streamflow.run("streamflow.yml", data="data.txt")
    assert (failed.status, failed.outputs) == ("failed", None)
    assert "Job /pick failed" in failed.error
    (lab.folder / "open-fail").unlink()
    assert streamflow.rerun(failed, recover=True).status == "succeeded"
    resumed = streamflow.resume(failed)
    assert (resumed.id, resumed.status, lab.executions) == (failed.id, "succeeded", {"load": 1, "pick": 3})


def test_it_works_inside_a_running_event_loop_and_from_threads(analysis):
    async def notebook():
        first = streamflow.run(data="data.txt")
        return await asyncio.gather(*(asyncio.to_thread(streamflow.fork, first, threshold=n) for n in (1, 2)))

    assert [text(run) for run in asyncio.run(notebook())] == ["data 1 \n", "data 2 \n"]


def test_ctrl_c_cancels_the_run_and_then_reaches_the_program(project, lab):
    project.configure(lab.tool("work", "gate work"))
    script = "import streamflow\ntry: streamflow.run()\nexcept KeyboardInterrupt: print('interrupted')"
    script = f"import signal; signal.signal(2, signal.default_int_handler)\n{script}"
    running = project.start("-c", script, program=sys.executable)
    lab.wait_at("work")
    running.signal(signal.SIGINT)
    assert running.finish().stdout == "interrupted\n"
    assert project.status()["status"] == "cancelled"
