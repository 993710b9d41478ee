"""Small workflows written inline, whose jobs count their own executions and can be held at a gate."""

import shlex
from collections import Counter

from tests.support.project import wait_until

FEATURES = {
    f"{name}Requirement": {}
    for name in (
        "ScatterFeature",
        "SubworkflowFeature",
        "MultipleInputFeature",
        "StepInputExpression",
        "InlineJavascript",
    )
}


class Lab:
    """A folder that jobs write to wherever they run."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def tool(self, label, script, inputs=None, outputs=None, **more):
        """A shell script with the inputs as arguments, and its stdout as the output `out`.

        `label` is expanded by the shell, and names the execution. In the script, `gate NAME` waits for `open(NAME)`,
        `once NAME` is true the first time only, and `$LAB` is the folder.
        """
        prelude = f"""
            set -e; LAB={shlex.quote(str(self.folder))}
            gate() {{ echo $$ > "$LAB/at-$1"; until [ -e "$LAB/open-$1" ]; do sleep 0.02; done; }}
            once() {{ mkdir "$LAB/once-$1" 2>/dev/null; }}
            echo "{label}" >> "$LAB/executions"
        """
        bound = {
            name: {"inputBinding": {"position": position}} | (kind if isinstance(kind, dict) else {"type": kind})
            for position, (name, kind) in enumerate((inputs or {}).items())
        }
        return {
            "cwlVersion": "v1.2",
            "class": "CommandLineTool",
            "baseCommand": ["sh", "-c", prelude + script, "sh"],
            "inputs": bound,
            "stdout": "out.txt",
            "outputs": {"out": "stdout"} if outputs is None else outputs,
            **more,
        }

    @property
    def order(self):
        file = self.folder / "executions"
        return file.read_text().splitlines() if file.exists() else []

    @property
    def executions(self):
        return dict(Counter(self.order))

    def take(self):
        """The executions since the last call."""
        executions = self.executions
        (self.folder / "executions").unlink(missing_ok=True)
        return executions

    def wait_at(self, gate):
        """Wait for a job to reach the gate, and return its pid."""
        file = self.folder / f"at-{gate}"
        pid = int(wait_until(lambda: file.exists() and file.read_text()))
        file.unlink()
        return pid

    def open(self, *gates):
        for gate in gates:
            (self.folder / f"open-{gate}").touch()


def glob(pattern, kind="File", **binding):
    return {"type": kind, "outputBinding": {"glob": pattern, **binding}}


def step(tool, scatter=None, **sources):
    return {"run": tool, "in": sources, "out": list(tool["outputs"])} | ({"scatter": scatter} if scatter else {})


def workflow(inputs, steps, **outputs):
    return {
        "cwlVersion": "v1.2",
        "class": "Workflow",
        "requirements": dict(FEATURES),
        "inputs": inputs,
        "steps": steps,
        "outputs": {name: {"type": "Any", "outputSource": source} for name, source in outputs.items()},
    }


def file(path, kind="File"):
    return {"class": kind, "path": str(path)}


def rollback(**config):
    return {"failureManager": {"type": "rollback", "config": config}}


def checkpoints(folder="checkpoints"):
    return {"checkpointManager": {"type": "default", "config": {"checkpoint_dir": folder}}}
