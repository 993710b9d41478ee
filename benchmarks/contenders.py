"""The ways to run a workload. Each prepares an empty folder and gives the commands to run there, in order."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks import peers
from benchmarks.sites import Site

OURS = Path(sys.executable).parent
API = "import json, streamflow; print(json.dumps(streamflow.run('streamflow.yml').outputs))"


@dataclass(frozen=True)
class Command:
    label: str | None
    """None for one that only prepares, and is not timed."""
    argv: list
    ours: bool = True
    """False for what we are compared with."""
    prints_outputs: bool = True
    exit_code: int = 0


@dataclass(frozen=True)
class Trial:
    workload: Path
    size: int
    folder: Path
    site: Site
    peers: Path

    @property
    def files(self):
        return [self.workload / "main.cwl", self.workload / "inputs.json"]

    def configure(self, *, peer=False, **sections):
        """Write a streamflow.yml that sends the work to the site."""
        deployments = self.site.deployments(self, peer)
        targets = [{"deployment": name, **self.site.target} for name in deployments]
        workflow = {"type": "cwl", "config": dict(zip(("file", "settings"), map(str, self.files), strict=True))}
        if targets:
            workflow["bindings"] = [{"step": step, "target": targets} for step in self.site.steps]
        database = {"type": "default", "config": {"connection": str(self.folder / "database")}}
        config = {"version": "v1.0", "workflows": {"main": workflow}, "deployments": deployments, "database": database}
        (self.folder / "streamflow.yml").write_text(json.dumps(config | sections, indent=1))

    def cwltool(self, *options):
        return [peers.program("cwltool", self.peers), "--quiet", "--no-container", *options]


def _streamflow(label, *arguments, **fields):
    return Command(label, [OURS / "streamflow", *arguments], **fields)


def run(trial):
    trial.configure()
    return [_streamflow("streamflow run", "run", "--quiet")]


def cwl_runner(trial):
    return [Command("cwl-runner", [OURS / "cwl-runner", "--quiet", *trial.files])]


def api(trial):
    trial.configure()
    return [Command("streamflow.run()", [sys.executable, "-c", API])]


def validate(trial):
    return [Command("cwl-runner --validate", [OURS / "cwl-runner", "--validate", trial.files[0]], prints_outputs=False)]


def fork(trial):
    trial.configure()
    return [_streamflow(None, "run", "--quiet"), _streamflow("streamflow fork", "fork", "last", "streamflow.yml")]


def with_checkpoints(trial):
    trial.configure(checkpointManager={"type": "default", "config": {"checkpoint_dir": "checkpoints"}})
    return [_streamflow("checkpoints on", "run", "--quiet")]


def without_checkpoints(trial):
    trial.configure()
    return [_streamflow("checkpoints off", "run", "--quiet", ours=False)]


def with_rollback(trial):
    trial.configure(failureManager={"type": "rollback", "config": {"max_retries": 3}})
    return [_streamflow("streamflow run", "run", "--quiet")]


def after_a_run(trial):
    trial.configure()
    return [
        _streamflow(None, "run", "--quiet", exit_code=1, prints_outputs=False),
        _streamflow("resume", "resume", "last"),
        _streamflow("status", "status", "last", prints_outputs=False),
        _streamflow("report", "report", "last", prints_outputs=False),
        _streamflow("fork", "fork", "last", "streamflow.yml"),
        _streamflow("clean", "clean", "--all", prints_outputs=False),
    ]


def peer_streamflow(trial):
    trial.configure(peer=True)
    argv = [peers.program("streamflow", trial.peers), "run", "--quiet", "streamflow.yml"]
    return [Command("StreamFlow", argv, ours=False)]


def cwltool(trial):
    return [Command("cwltool", trial.cwltool(*trial.files), ours=False)]


def cwltool_parallel(trial):
    return [Command("cwltool --parallel", trial.cwltool("--parallel", *trial.files), ours=False)]


def cwltool_validate(trial):
    argv = trial.cwltool("--validate", trial.files[0])
    return [Command("cwltool --validate", argv, ours=False, prints_outputs=False)]


def cwltool_cached(trial):
    argv = trial.cwltool("--cachedir", "cache", *trial.files)
    return [Command(None, argv, ours=False), Command("cwltool --cachedir", argv, ours=False)]


def xargs(trial):
    """The same number of `echo` processes, with no folders, files or records."""
    script = f"seq {trial.size} | xargs -n 1 -P {len(os.sched_getaffinity(0))} echo"
    return [Command("xargs -P", ["sh", "-c", script], ours=False, prints_outputs=False)]


def sbatch(trial):
    """One array of as many `echo` jobs, which is as fast as the cluster's scheduler lets them start."""
    submit = f"sbatch --array=0-{trial.size - 1} --output=/dev/null --wrap='echo >>ended'"
    script = f": >ended; {submit} && until [ $(wc -l <ended) = {trial.size} ]; do sleep 0.05; done"
    return [Command("sbatch --array", ["sh", "-c", script], ours=False, prints_outputs=False)]


PEERS = (peer_streamflow, cwltool, cwltool_parallel, cwltool_validate, cwltool_cached)
