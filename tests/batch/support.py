"""A scatter of shell scripts, bound to a queue."""

from tests.support.project import wait_until

ROLLBACK = {"type": "rollback", "config": {"max_retries": 2}}
WAIT = 'until [ -e "$SIGNS/go" ]; do sleep 0.1; done\n'
"""A line with which a job waits for `Run.release`."""


def scatter(script, requirements, signs):
    tool = {
        "class": "CommandLineTool",
        "requirements": {"EnvVarRequirement": {"envDef": {"SIGNS": str(signs)}}, **requirements},
        "baseCommand": ["sh", "-c", f'echo "$0" >> "$SIGNS/starts"\n{script}'],
        "inputs": {"item": {"type": "Any", "inputBinding": {}}},
        "stdout": "result.txt",
        "outputs": {"result": "stdout"},
    }
    return {
        "cwlVersion": "v1.2",
        "class": "Workflow",
        "$namespaces": {"cwltool": "http://commonwl.org/cwltool#"},
        "requirements": {"ScatterFeatureRequirement": {}},
        "inputs": {"items": "Any[]"},
        "outputs": {"results": {"type": "File[]", "outputSource": "align/result"}},
        "steps": {"align": {"run": tool, "scatter": "item", "in": {"item": "items"}, "out": ["result"]}},
    }


class Run:
    def __init__(self, project, slurm=None, sshd=None):
        self.project, self.slurm, self.sshd = project, slurm, sshd
        self.signs = project / "signs"
        self.signs.mkdir()
        if slurm and not sshd:
            project.env |= slurm.env | {"PATH": f"{slurm.folder}/bin:{project.env['PATH']}"}

    def deployments(self, config, kind="slurm", workdir=None):
        cluster = {"type": kind, "config": config, **({"workdir": str(workdir)} if workdir else {})}
        if not self.sshd:
            return {"cluster": cluster}
        login = self.sshd.deployment(reconnectTimeout=2) | {"workdir": str(self.slurm.disk)}
        return {"login": login, "cluster": cluster | {"wraps": "login"}}

    def configure(self, script, items=1, *, requirements=None, service=None, template=None, rollback=False, **config):
        """`script` gets each item as `$0`. `config` is the deployment's, with `workdir` and `kind` for its type."""
        service = dict(service or {})
        if template:
            service["file"] = self.project.write("job.j2", template).name
        place = {name: config.pop(name) for name in ("kind", "workdir") if name in config}
        self.project.configure(
            scatter(script, requirements or {}, self.signs),
            {"items": list(range(items)) if isinstance(items, int) else items},
            [{"step": "/", "target": {"deployment": "cluster", "service": "main"}}],
            deployments=self.deployments({"pollingInterval": 0.2, "services": {"main": service}, **config}, **place),
            **({"failureManager": ROLLBACK} if rollback else {}),
        )

    def start(self):
        return self.project.start("run", "streamflow.yml", "--name", "test")

    def results(self, running=None):
        return [text.strip() for text in (running or self.start()).finish().text("results")]

    def failure(self, running=None, code=1):
        return (running or self.start()).finish(code).stderr

    def starts(self):
        """The item of each execution so far, as the jobs themselves noted it."""
        path = self.signs / "starts"
        return sorted(path.read_text().split()) if path.exists() else []

    def start_and_wait_for(self, count):
        running = self.start()
        wait_until(lambda: len(self.starts()) >= count or running.process.poll() is not None)
        assert len(self.starts()) >= count, running.stderr.read_text()
        return running

    def release(self):
        (self.signs / "go").touch()
