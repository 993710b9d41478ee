"""Small documents for the tests of containers and pods."""

from collections import Counter

from tests.services.images import BUSYBOX
from tests.support.project import wait_until

ROLLBACK = {"type": "rollback", "config": {"max_retries": 3}}


def tool(script, inputs=None, *, image=None, arguments=(), outputs=None, hints=None, **requirements):
    """Runs a shell script, whose output is the port `out`. `image` is the DockerRequirement; False means none."""
    if image is not False:
        requirements["DockerRequirement"] = image or {"dockerPull": BUSYBOX}
    return {
        "cwlVersion": "v1.2",
        "class": "CommandLineTool",
        "requirements": requirements,
        "hints": hints or {},
        "baseCommand": ["sh", "-ec", script, "sh"],
        "arguments": list(arguments),
        "inputs": {name: {"type": kind, "inputBinding": {"position": 1}} for name, kind in (inputs or {}).items()},
        "stdout": "out.txt",
        "outputs": {"out": "stdout", **(outputs or {})},
    }


def file(path, kind="File"):
    return {"class": kind, "location": path.as_uri()}


def run(project, document, inputs=None, *, code=0, **sections):
    project.configure(document, inputs, **sections)
    return project.streamflow("run", "streamflow.yml", code=code)


def bound(deployment, service=None, **sections):
    """The sections of a streamflow.yml that runs everything on one deployment."""
    target = {"deployment": "there", **({"service": service} if service else {})}
    deployments = {"there": deployment, **sections.pop("deployments", {})}
    return {"bindings": [{"step": "/", "target": target}], "deployments": deployments, **sections}


class Pipeline:
    """Two scattered steps, `make` and `use`. Jobs count themselves in `folder`, and `use` waits until `release`."""

    def __init__(self, project, words=("a",)):
        self.project, self.words = project, list(words)
        self.folder = project / "shared"
        self.folder.mkdir()
        (self.folder / "log").touch()

    def start(self, **sections):
        log, gate = self.folder / "log", self.folder / "gate"
        make = tool(f'echo "make-$1 `hostname`" >>{log}; echo "$1"', {"word": "string"}, image=False)
        wait = f"until [ -e {gate} ]; do sleep 0.1; done"
        use = tool(f'echo "use-`cat "$1"` `hostname`" >>{log}; {wait}; cat "$1" /etc/test-image', {"made": "File"})
        workflow = {
            "cwlVersion": "v1.2",
            "class": "Workflow",
            "requirements": {"ScatterFeatureRequirement": {}},
            "inputs": {"words": "string[]"},
            "outputs": {"out": {"type": "File[]", "outputSource": "use/out"}},
            "steps": {
                "make": {"run": make, "scatter": "word", "in": {"word": "words"}, "out": ["out"]},
                "use": {"run": use, "scatter": "made", "in": {"made": "make/out"}, "out": ["out"]},
            },
        }
        self.project.configure(workflow, {"words": self.words}, **sections)
        self.running = self.project.start("run", "streamflow.yml", "--name", "test")
        wait_until(lambda: self.running.process.poll() is not None or len(self.counts) == 2 * len(self.words))
        assert self.running.process.poll() is None, self.running.stderr.read_text()
        return self.running

    def _log(self):
        return [line.split() for line in (self.folder / "log").read_text().splitlines()]

    @property
    def counts(self):
        return Counter(job for job, _ in self._log())

    @property
    def hosts(self):
        """Where each job ran last."""
        return dict(self._log())

    def crash(self):
        self.running.process.kill()
        self.running.process.wait()

    def release(self):
        (self.folder / "gate").touch()

    def finish(self):
        self.release()
        result = self.running.finish()
        assert result.text("out") == [f"{word}\ninside\n" for word in self.words]
        return result

    def resume(self):
        self.running = self.project.start("resume", "test")
        return self.finish()
