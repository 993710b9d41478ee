"""What a dead runner left in a container, a pod or a queue."""

import signal

import pytest

from tests.records.support import status, wait_for_job, workflow
from tests.services import require
from tests.services.engines import Docker
from tests.services.images import BUSYBOX
from tests.services.kubernetes import Kubernetes
from tests.services.slurm import Slurm
from tests.support.project import wait_until

SLEEPER = {
    "class": "CommandLineTool",
    "baseCommand": ["sh", "-c", "echo asleep >&2; sleep 600"],
    "inputs": {},
    "outputs": {"out": "stdout"},
}


def start(project, deployment=None, tool=SLEEPER):
    """A run whose one job is running, and whose log can be read."""
    bindings = [{"step": "/", "target": {"deployment": "there"}}] if deployment else []
    project.configure(
        workflow({}, nap=(tool, {})), {}, bindings, deployments={"there": deployment or {"type": "local"}}
    )
    running = project.start("run")
    wait_for_job(project, "/nap")
    wait_until(lambda: "asleep" in project.streamflow("logs", "last").stdout)
    return running


def kill(running):
    running.signal(signal.SIGKILL)
    running.finish(None)


@pytest.fixture(scope="module")
def engine():
    require(*Docker.programs)
    with Docker() as docker:
        docker.load(BUSYBOX)
        yield docker


@pytest.fixture
def docker(project, engine):
    project.env |= engine.env
    return engine


def test_looking_leaves_a_container_alone_and_cleaning_removes_it(project, docker):
    running = start(project, {"type": "docker", "config": {"image": BUSYBOX}})
    assert "there" in project.streamflow("clean").stdout
    kill(running)
    assert "asleep" in project.streamflow("logs", "last").stdout
    assert "its deployment" in project.streamflow("clean", "--dry-run", "last").stdout
    assert len(docker.containers()) == 1

    project.streamflow("clean", "last")
    assert docker.containers() == []
    assert "no longer there" in project.streamflow("logs", "last").stdout
    assert docker.containers() == []


@pytest.mark.everything
def test_cleaning_removes_the_container_of_a_job(project, docker):
    kill(start(project, tool=SLEEPER | {"requirements": {"DockerRequirement": {"dockerPull": BUSYBOX}}}))
    assert len(docker.containers()) == 1
    project.streamflow("clean", "last")
    assert docker.containers() == []


@pytest.mark.everything
def test_a_queued_job_shows_its_id_and_is_cancelled_by_cleaning(project):
    require(*Slurm.programs)
    with Slurm() as slurm:
        project.env |= slurm.env
        kill(start(project, {"type": "slurm", "config": {"pollingInterval": 1}}))
        assert [status(project)["jobs"][0]["attempts"][0]["queue_id"]] == slurm.jobs()
        slurm.hook("squeue", "exit 1")
        project.streamflow("clean", "last", code=6)
        slurm.hook("squeue", 'exec "$@"')
        project.streamflow("clean", "last")
        assert slurm.jobs() == [] and list((project / ".streamflow/work").iterdir()) == []


@pytest.mark.everything
def test_the_pod_of_a_dead_runner_is_read_and_then_removed(project):
    require(*Kubernetes.programs)
    worker = {"name": "worker", "image": BUSYBOX, "imagePullPolicy": "Never", "stdin": True}
    spec = {"containers": [worker], "terminationGracePeriodSeconds": 0}
    project.write("pod.yml", {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "worker"}, "spec": spec})
    with Kubernetes() as cluster:
        project.env |= cluster.env
        cluster.wait_for("kubectl", "get", "serviceaccount", "default")
        kill(start(project, {"type": "kubernetes", "config": {"files": ["pod.yml"]}}))
        assert "asleep" in project.streamflow("logs", "last").stdout
        project.streamflow("clean", "last")
        wait_until(lambda: not cluster.kubectl("get", "pods", "--output=name"))
        assert "no longer there" in project.streamflow("logs", "last").stdout
