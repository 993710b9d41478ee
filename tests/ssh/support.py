"""Small workflows of shell scripts."""

import pytest

from tests.support.project import wait_until

EVERYTHING = [{"step": "/", "target": {"deployment": "lab"}}]
FEATURES = {"ScatterFeatureRequirement": {}, "SubworkflowFeatureRequirement": {}}


def rarely(*values):
    return pytest.param(*values, marks=pytest.mark.everything)


def tool(script, inputs=None, outputs=None, **more):
    """The inputs are the script's arguments, in order. What it prints is the output `out`."""
    ports = {
        name: {"type": kind, "inputBinding": {"position": position}}
        for position, (name, kind) in enumerate((inputs or {}).items(), 1)
    }
    return {
        "cwlVersion": "v1.2",
        "class": "CommandLineTool",
        "baseCommand": ["sh", "-c", script, "sh"],
        "inputs": ports,
        "stdout": "out.txt",
        "outputs": {"out": "stdout", **(outputs or {})},
        **more,
    }


def output(kind, glob):
    return {"type": kind, "outputBinding": {"glob": glob}}


def step(run, scatter=None, **sources):
    run = {key: value for key, value in run.items() if key != "cwlVersion"}
    return {"run": run, "in": sources, "out": list(run["outputs"]), **({"scatter": scatter} if scatter else {})}


def workflow(inputs, outputs, **steps):
    """`outputs` maps each name to its type and source."""
    return {
        "cwlVersion": "v1.2",
        "class": "Workflow",
        "requirements": FEATURES,
        "inputs": inputs,
        "outputs": {name: {"type": kind, "outputSource": source} for name, (kind, source) in outputs.items()},
        "steps": steps,
    }


def scatter(script, cores=1):
    """Runs the script for each number in the input `n`."""
    each = tool(script, {"n": "int"}, requirements={"ResourceRequirement": {"coresMin": cores, "ramMin": 1}})
    return workflow({"n": "int[]"}, {"out": ("File[]", "each/out")}, each=step(each, "n", n="n"))


def file(path, kind="File"):
    return {"class": kind, "path": str(path)}


def bind(**deployments):
    return [{"step": f"/{name}", "target": {"deployment": target}} for name, target in deployments.items()]


def on(project, deployment, process, inputs=None, bindings=EVERYTHING, **sections):
    project.configure(process, inputs, bindings, deployments={"lab": deployment}, **sections)


def run(project, code=0):
    return project.streamflow("run", "--outdir", "results", code=code)


class Gate:
    """Counts executions, and holds each until it is opened."""

    def __init__(self, host):
        self._count, self._open = host.shared / "count", host.shared / "open"
        self.script = f"echo >>{self._count}; until [ -e {self._open} ]; do sleep 0.1; done"

    @property
    def count(self):
        return len(self._count.read_text()) if self._count.exists() else 0

    def reached(self, count=1):
        wait_until(lambda: self.count >= count)

    def open(self):
        self._open.touch()
