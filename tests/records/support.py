"""Small workflows whose jobs count their executions, and can be held or made to fail from outside."""

import json
from pathlib import Path

import psutil

from tests.support.project import wait_until

PRELUDE = """\
echo $$ >> "$0/ran-$1"
while [ -e "$0/hold-$1" ]; do sleep 0.05; done
[ ! -e "$0/fail-$1" ] || { echo "no luck in $1" >&2; exit 3; }
"""


class Switches:
    """A folder that the jobs of every location can see."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)

    def set(self, name):
        (self.folder / name).touch()

    def clear(self, name):
        (self.folder / name).unlink()

    def pids(self, name):
        path = self.folder / f"ran-{name}"
        return [int(line) for line in path.read_text().split()] if path.exists() else []

    def counts(self, *names):
        return [len(self.pids(name)) for name in names]

    def tool(self, name, script, inputs=None, before="", **fields):
        """`script` gets the inputs as $2, $3 ..., and leaves `result`. `before` runs even if the job is held."""
        bound = {
            port: {"type": kind, "inputBinding": {"position": position}}
            for position, (port, kind) in enumerate((inputs or {}).items(), 1)
        }
        return {
            "class": "CommandLineTool",
            "baseCommand": ["sh", "-c", f"{before}\n{PRELUDE}{script}", str(self.folder), name],
            "inputs": bound,
            "outputs": {"out": {"type": "File", "outputBinding": {"glob": "result"}}},
            **fields,
        }

    def pair(self):
        """`/make` writes a word and some scratch, and `/use` adds a suffix to the word."""
        make = self.tool("make", 'echo "$2" > result; echo made "$2"; echo careful >&2', {"word": "string"})
        script = 'cat "$2" > result; echo "$3" >> result; echo used'
        use = self.tool("use", script, {"text": "File", "suffix": "string"}, before="echo starting")
        return workflow(
            {"word": "string", "suffix": "string"},
            make=(make, {"word": "word"}),
            use=(use, {"text": "make/out", "suffix": "suffix"}),
        )


INPUTS = {"word": "hello", "suffix": "one"}


def workflow(inputs, output="File", **steps):
    """Each step is (tool, its sources[, more fields]). The last one gives the output."""
    return {
        "cwlVersion": "v1.2",
        "class": "Workflow",
        "requirements": {"ScatterFeatureRequirement": {}},
        "inputs": inputs,
        "outputs": {"out": {"type": output, "outputSource": f"{list(steps)[-1]}/out"}},
        "steps": {
            name: {"run": tool, "in": sources, "out": ["out"], **(more[0] if more else {})}
            for name, (tool, sources, *more) in steps.items()
        },
    }


def status(project, run="last", *more):
    return json.loads(project.streamflow("status", "--json", run, *more).stdout)


def runs(project, *options):
    return json.loads(project.streamflow("list", "--json", *options).stdout)


def wait_for_job(project, name, state="running"):
    """Until the record of the last run shows it."""

    def shown():
        result = project.streamflow("status", "--json", "last", code=None)
        jobs = {} if result.code else {job["name"]: job for job in result.outputs["jobs"]}
        return name in jobs and jobs[name]["status"] == state and jobs[name]

    return wait_until(shown)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def work_files(project):
    """The names of the real files in the work folders on this machine."""
    paths = (project / ".streamflow/work").rglob("*")
    return sorted(path.name for path in paths if path.is_file() and not path.is_symlink() and path.suffix != ".log")
