"""Containers over SSH, and inside batch jobs."""

import os
import shutil
import signal

import pytest

from tests.containers.support import bound, file, run, tool
from tests.services import images, require, sshd
from tests.services.slurm import Slurm
from tests.support.project import REPOSITORY, wait_until


@pytest.fixture
def docker_host(tmp_path, docker_service):
    """A host that has Docker, which the runner has not. The daemon sees its `shared` folder, and not the project."""
    require(*sshd.PROGRAMS)
    with sshd.Sshd(tmp_path / "host", env=docker_service.env) as host:
        yield host
    assert not docker_service.containers()


@pytest.fixture(scope="module")
def slurm():
    require(*Slurm.programs, *sshd.PROGRAMS)
    with Slurm() as cluster:
        yield cluster


@pytest.fixture
def login(tmp_path, slurm, apptainer_service):
    """The login node of a cluster that has Apptainer."""
    apptainer = slurm.folder / "bin/apptainer"
    cache = apptainer_service.env["CWL_SINGULARITY_CACHE"]
    settings = f"APPTAINER_USERNS=1 APPTAINER_CONFIGDIR={apptainer_service.env['APPTAINER_CONFIGDIR']}"
    settings += f" PATH=$PATH:{os.path.dirname(shutil.which('apptainer'))}"  # for its helpers
    apptainer.write_text(f'#!/bin/sh\n{settings} exec unshare --net {shutil.which("apptainer")} "$@"\n')
    apptainer.chmod(0o755)
    slurm.env["CWL_SINGULARITY_CACHE"] = cache
    slurm.reset()
    with slurm.login_node(tmp_path / "login") as node:
        yield node.deployment() | {"workdir": str(slurm.disk)}


def test_docker_over_ssh(project, docker_host, docker_service):
    sections = bound(docker_host.deployment() | {"workdir": str(docker_host.shared)})
    shutil.copy(images.archive(images.STRANGER), project / "image.tar")
    document = tool('cat "$1"; echo "$GREETING"', {"data": "File"}, image={"dockerLoad": "image.tar"})
    result = run(project, document, {"data": file(project.write("data", "sent\n"))}, **sections)
    assert result.text("out") == "sent\nhello\n"
    assert not list(docker_host.shared.glob("image-*"))

    project.configure(tool("sleep 1000"), **sections)
    running = project.start("run", "streamflow.yml")
    wait_until(lambda: docker_service.call("docker", "ps", "--quiet"))
    running.signal(signal.SIGINT)
    running.finish(code=None)


def test_resume_spares_a_remote_job_whose_engine_is_also_this_machines(project, docker_host, docker_service):
    project.env |= docker_service.env
    sections = bound(docker_host.deployment() | {"workdir": str(docker_host.shared)})
    project.configure(tool("until [ -e /tmp/gate ]; do sleep 0.1; done; hostname"), **sections)
    running = project.start("run", "streamflow.yml")
    container = wait_until(lambda: docker_service.call("docker", "ps", "--quiet")).strip()
    running.signal(signal.SIGKILL)
    running.finish(code=None)
    resumed = project.start("resume", "last")
    wait_until(lambda: "began" in resumed.stderr.read_text() or resumed.process.poll() is not None)
    docker_service.call("docker", "exec", container, "touch", "/tmp/gate", check=False)
    assert resumed.finish().text("out") == f"{container}\n"


def test_a_docker_deployment_wraps_ssh(project, docker_host):
    container = {"type": "docker", "wraps": "host", "config": {"image": images.BUSYBOX}}
    sections = bound(container, deployments={"host": docker_host.deployment()})
    document = tool('cat "$1" /etc/test-image', {"data": "File"}, image=False)
    result = run(project, document, {"data": file(project.write("data", "sent\n"))}, **sections)
    assert result.text("out") == "sent\ninside\n"


def test_a_singularity_deployment_wraps_slurm(project, slurm, login):
    shutil.copy(images.sif(images.BUSYBOX), project / "tools.sif")  # The cluster cannot see this file.
    container = {"type": "singularity", "wraps": "queue", "config": {"image": "tools.sif"}}
    sections = bound(container, deployments={"login": login, "queue": {"type": "slurm", "wraps": "login"}})
    document = tool('cat "$1" /etc/test-image', {"data": "File"}, image=False)
    result = run(project, document, {"data": file(project.write("data", "sent\n"))}, **sections)
    assert result.text("out") == "sent\ninside\n"
    assert len(slurm.calls("sbatch")) == 1


class TestVariantCallingExample:
    @pytest.fixture(autouse=True)
    def example(self, project):
        require("bwa", "samtools", "bcftools")
        shutil.copytree(REPOSITORY / "examples/variant-calling", project.path, dirs_exist_ok=True)

    def provide(self, project, engine):
        for document in project.path.glob("*.cwl"):
            if "dockerPull" in (text := document.read_text()):
                engine.alias(images.VARIANTS, text.split('dockerPull: "')[1].partition('"')[0])

    def check(self, project, configuration):
        result = project.streamflow("run", configuration)
        assert "without it" not in result.stderr
        header, *rows = [line.split("\t") for line in result.text("variants").splitlines() if line[:2] != "##"]
        carriers = [
            (row[1], [name for name, call in zip(header[9:], row[9:], strict=True) if call.startswith("1/1")])
            for row in rows
        ]
        assert carriers == [("1000", ["ash"]), ("2000", ["birch"]), ("3000", ["cedar"])]

    def test_here(self, project, docker):
        self.provide(project, docker)
        self.check(project, "streamflow.yml")

    def test_with_apptainer_inside_slurm_behind_ssh(self, project, slurm, login, apptainer_service):
        self.provide(project, apptainer_service)
        text = (project / "cluster.yml").read_text()
        options = "\n      ".join(f"{name}: {value}" for name, value in login["config"].items())
        project.write("cluster.yml", text.replace("nodes: [mycluster]", f"{options}\n    workdir: {slurm.disk}"))
        self.check(project, "cluster.yml")
        assert slurm.calls("sbatch")
