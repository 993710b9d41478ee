import os

import pytest

from tests.support.workflows import step, workflow

CONCURRENCY = 'mkdir "$LAB/in-$1"; sleep 0.1; ls -d "$LAB"/in-* | wc -l; rmdir "$LAB/in-$1"'

two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


def scattered(tool):
    return workflow({"ns": "int[]"}, {"work": step(tool, "n", n="ns")}, out="work/out")


@two_cores
def test_jobs_run_at_the_same_time(project, lab):
    project.configure(scattered(lab.tool("work", 'gate "$1"', {"n": "int"})), {"ns": [0, 1]})
    running = project.start("run")
    lab.wait_at(0), lab.wait_at(1)
    lab.open(0, 1)
    running.finish()


@pytest.mark.parametrize(
    ("options", "resources"),
    [(["--cores", "1"], {}), (["--memory", "1G"], {"ramMin": 600}), (["--cores", "1"], {"coresMin": 0.6})],
)
def test_jobs_stay_within_the_limits(project, lab, options, resources):
    tool = lab.tool("work", CONCURRENCY, {"n": "int"}, requirements={"ResourceRequirement": resources})
    project.configure(scattered(tool), {"ns": [0, 1, 2]})
    assert project.streamflow("run", *options).text("out") == ["1\n"] * 3


def test_fractions_of_a_core_share_one(project, lab):
    tool = lab.tool("work", 'gate "$1"', {"n": "int"}, requirements={"ResourceRequirement": {"coresMin": 0.2}})
    project.configure(scattered(tool), {"ns": list(range(5))})
    running = project.start("run", "--cores", "1")
    for n in range(5):
        lab.wait_at(n)
    lab.open(*range(5))
    running.finish()


def test_a_requirement_that_never_fits_fails_at_once(project, lab):
    project.configure(lab.tool("work", "true", requirements={"ResourceRequirement": {"coresMin": 4096}}))
    assert "requires 4096 core(s)" in project.streamflow("run", code=1).stderr
    assert lab.executions == {}


@pytest.mark.parametrize(("condition", "code", "executions"), [({}, 1, {}), ({"when": "$(false)"}, 0, {"first": 1})])
def test_a_later_step_that_never_fits_is_refused_first_if_it_is_sure_to_come(project, lab, condition, code, executions):
    large = lab.tool("large", "true", {"after": "File"}, requirements={"ResourceRequirement": {"ramMin": 2**30}})
    steps = {"first": step(lab.tool("first", "true")), "large": step(large, after="first/out") | condition}
    project.configure(workflow({}, steps))
    assert ("step /large cannot run" in project.streamflow("run", code=code).stderr) == bool(code)
    assert lab.executions == executions


def test_a_hint_is_clamped_with_one_warning(project, lab):
    tool = lab.tool("work", 'echo "$1"', {"n": "int"}, hints={"ResourceRequirement": {"coresMin": 4096}})
    tool["arguments"] = [{"valueFrom": "$(runtime.cores)", "position": -1}]
    project.configure(scattered(tool), {"ns": [7, 8, 9]})
    result = project.streamflow("run", "--cores", "1")
    assert result.text("out") == ["1\n"] * 3
    assert result.stderr.count("hints at") == 1


def test_nested_scatters_finish_on_one_slot_chain_by_chain(project, lab):
    first, second = lab.tool("first $1", 'echo "$1"', {"n": "int"}), lab.tool("second", 'cat "$1"', {"f": "File"})
    chain = workflow({"n": "int"}, {"a": step(first, n="n"), "b": step(second, f="a/out")}, out="b/out")
    inner = workflow({"ns": "int[]"}, {"chain": step(chain, "n", n="ns")}, out="chain/out")
    rows = {"type": {"type": "array", "items": {"type": "array", "items": "int"}}}
    outer = workflow({"rows": rows}, {"row": step(inner, "ns", ns="rows")}, out="row/out")
    project.configure(outer, {"rows": [list(range(10)), [], list(range(10, 20))]})
    outputs = project.streamflow("run", "--cores", "1").outputs["out"]
    assert [len(row) for row in outputs] == [10, 0, 10]
    assert lab.order.index("second") <= 3
    assert "/row/2/chain/9/b" in project.jobs()


def test_a_step_bound_to_a_local_deployment_uses_its_workdir(project, lab):
    steps = {"here": step(lab.tool("here", "pwd")), "there": step(lab.tool("there", "pwd"))}
    project.configure(
        workflow({}, steps, here="here/out", there="there/out"),
        bindings=[{"step": "/there", "target": {"deployment": "scratch"}}],
        deployments={"scratch": {"type": "local", "config": {}, "workdir": "scratch"}},
    )
    result = project.streamflow("run")
    assert result.text("there").startswith(str(project / "scratch"))
    assert result.text("here").startswith(str(project / ".streamflow"))


def test_a_shared_array_is_staged_once(project, lab):
    tool = lab.tool("work", 'cat "$2"; dirname "$2"', {"n": "int"})
    tool["inputs"]["files"] = "File[]"
    tool["arguments"] = [{"valueFrom": "$(inputs.files[inputs.n].path)", "position": 1}]
    files = [{"class": "File", "path": str(project.write(f"data/{n}.txt", f"{n}\n"))} for n in range(100)]
    steps = {"work": step(tool, "n", n="ns", files="files")}
    project.configure(
        workflow({"ns": "int[]", "files": "File[]"}, steps, out="work/out"), {"ns": [3, 99], "files": files}
    )
    (three, folder), (last, same) = (text.splitlines() for text in project.streamflow("run").text("out"))
    assert (three, last, folder) == ("3", "99", same)
