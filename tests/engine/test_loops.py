"""cwltool's Loop extension."""

import pytest

from streamflow.core.sources import Sources
from streamflow.cwl.loading import load
from streamflow.cwl.packing import pack
from tests.services import require
from tests.support.workflows import glob, step, workflow

NUMBER = {"next": glob("out.txt", "int", loadContents=True, outputEval="$(parseInt(self[0].contents))")}


def counting(lab, script="", **loop):
    """Adds `by` to `n` while it is below 10, and doubles `by` each round."""
    tool = lab.tool("from $1", f"{script}\necho $(($1 + $2))", {"n": "int", "by": "int"}, NUMBER)
    changes = {"n": "next", "by": {"valueFrom": "$(inputs.by * 2)"}}
    required = {"cwltool:Loop": {"loopWhen": "$(inputs.n < 10)", "loop": changes, **loop}}
    steps = {"count": step(tool, n="n", by={"default": 1}) | {"requirements": required}}
    document = workflow({"n": "int"}, steps) | {"$namespaces": {"cwltool": "http://commonwl.org/cwltool#"}}
    return document | {"outputs": {"out": {"type": "Any?", "outputSource": "count/next"}}}


@pytest.mark.parametrize(
    ("method", "start", "expected"), [("last", 0, 15), ("all", 0, [1, 3, 7, 15]), ("last", 10, None), ("all", 10, [])]
)
def test_a_step_is_repeated_while_its_condition_holds(project, lab, method, start, expected):
    project.write("main.cwl", counting(lab, outputMethod=method))
    assert project.cwl_runner("main.cwl", "--n", str(start)).outputs == {"out": expected}


def test_cwltool_runs_a_packed_loop_to_the_same_result(project, lab):
    require("node", root=False)
    project.write(
        "packed.cwl", pack(load(str(project.write("main.cwl", counting(lab, outputMethod="all"))), Sources()))
    )
    project.write("job.yml", {"n": 0})
    theirs = project.start("--quiet", "--enable-ext", "packed.cwl", "job.yml", program="cwltool").finish()
    assert theirs.outputs == project.cwl_runner("packed.cwl", "job.yml").outputs == {"out": [1, 3, 7, 15]}


def test_a_loop_resumes_at_the_round_that_failed(project, lab):
    project.configure(counting(lab, 'if [ "$1" = 3 ] && once fail; then exit 1; fi'), {"n": 0})
    assert "/count/2" in project.streamflow("run", code=1).stderr
    assert project.streamflow("resume", "last").outputs == {"out": 15}
    assert lab.executions == {"from 0": 1, "from 1": 1, "from 3": 2, "from 7": 1}


@pytest.mark.parametrize(
    ("loop", "message"),
    [
        ({"loop": {"n": "nxet"}}, "Did you mean 'next'?"),
        ({"loop": {"m": "next"}}, "'m' is not in the 'in' of step 'count'"),
        ({"loopWhen": "$(inputs.n)"}, "'loopWhen' must give true or false"),
    ],
)
def test_a_wrong_loop_is_explained(project, lab, loop, message):
    project.write("main.cwl", counting(lab, **loop))
    assert message in project.cwl_runner("main.cwl", "--n", "0", code=4).stderr
