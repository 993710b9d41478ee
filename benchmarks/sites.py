"""Where the step `work` runs. The servers are those that the tests use."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from benchmarks import simulated
from tests.services import images, sshd
from tests.services.kubernetes import Kubernetes
from tests.services.slurm import Slurm


class UnavailableError(Exception):
    pass


@dataclass(frozen=True)
class Site:
    deployments: Callable = lambda trial, peer: {}
    """The `deployments` of a streamflow.yml, ours or StreamFlow's. All become targets."""
    target: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)
    prefix: Sequence[str] = ()
    """Goes before each command."""
    reset: Callable = lambda: None
    """Removes what a run left."""
    steps: Sequence[str] = ("/work",)


def _require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        raise UnavailableError(f"{', '.join(missing)} not found: see .ci/run")
    if os.geteuid() != 0:
        raise UnavailableError("its server needs root")


def local(scratch):
    return nullcontext(Site())


def many_hosts(scratch):
    def deployments(trial, _):
        return {"hosts": {"type": "simulated", "config": {"hosts": max(1, trial.size // 100)}}}

    return nullcontext(Site(deployments, env=simulated.install(scratch)))


@contextmanager
def ssh(scratch, round_trip=0, steps=("/work",)):
    def deployments(*_):
        return {"host": host.deployment() | {"workdir": str(host.home / "work")}}

    _require(*sshd.PROGRAMS)
    # The host sees nothing else in `scratch`, so all data has to cross the connection.
    with sshd.Sshd(scratch / "host", relayed=bool(round_trip)) as host:
        if round_trip:
            host.relay.delay = round_trip / 2
        yield Site(deployments, steps=steps, reset=lambda: host.restart(wipe=True))


@contextmanager
def slurm(scratch):
    def deployments(trial, peer):
        # StreamFlow's defaults would run one job at a time. Ours are left as they are.
        config = {"maxConcurrentJobs": 100, "pollingInterval": 1} if peer else {}
        return {"queue": {"type": "slurm", "config": config, "workdir": str(trial.folder / "work")}}

    _require(*Slurm.programs)
    with Slurm() as cluster:
        yield Site(deployments, env=cluster.env, reset=cluster.reset)


@contextmanager
def pod(scratch):
    container = {"name": "worker", "image": images.BUSYBOX, "imagePullPolicy": "Never", "command": ["sleep", "9999"]}
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "worker"}}
    manifest["spec"] = {"containers": [container], "terminationGracePeriodSeconds": 0}

    def deployments(trial, _):
        (trial.folder / "pod.json").write_text(json.dumps(manifest))
        config = {"files": [str(trial.folder / "pod.json")], "kubeconfig": str(cluster.kubeconfig)}
        return {"pod": {"type": "kubernetes", "config": config, "workdir": "/tmp/work"}}

    def reset():
        cluster.kubectl("delete", "pod", "--all")

    _require(*Kubernetes.programs)
    with Kubernetes() as cluster:
        # The API server listens only inside the cluster's network namespace.
        # The merge is there too, because StreamFlow stalls when it fetches 200 files from a pod at once.
        yield Site(deployments, {"service": "worker"}, cluster.env, cluster.network, reset, ("/work", "/merge"))
