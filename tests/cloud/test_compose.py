import os

import pytest

from tests.containers.support import ROLLBACK, Pipeline, bound, run, tool
from tests.services import require
from tests.services.images import BUSYBOX

WAITING = {"image": BUSYBOX, "stdin_open": True, "init": True}


@pytest.fixture(autouse=True)
def compose(project, docker):
    require("docker-compose")
    project.env["COMPOSE_PROJECT_NAME"] = name = f"test-{os.urandom(3).hex()}"
    networks = docker.call("docker", "network", "ls", "--quiet")
    yield lambda *arguments: docker.call("docker-compose", "-p", name, "-f", project / "compose.yml", *arguments)
    assert docker.call("docker", "network", "ls", "--quiet") == networks


def deployment(project, external=False, **services):
    project.write("compose.yml", {"services": services})
    return {"type": "docker-compose", "external": external, "config": {"files": ["compose.yml"], "timeout": 1}}


def workers(project, pipeline):
    worker = WAITING | {"cpus": 1, "deploy": {"replicas": 2}, "volumes": [f"./shared:{pipeline.folder}"]}
    return deployment(project, worker=worker, setup={"image": BUSYBOX, "command": "true"})


def test_a_scatter_over_two_replicas_loses_only_the_removed_one(project, docker):
    pipeline = Pipeline(project, "ab")
    pipeline.start(**bound(workers(project, pipeline), "worker", failureManager=ROLLBACK))
    hosts = pipeline.hosts
    assert hosts["make-a"] == hosts["use-a"] != hosts["use-b"] == hosts["make-b"]
    # Compose gives the replacement of the first the number 3.
    first = docker.call("docker", "ps", "--quiet", "--filter=name=worker.1").strip()
    lost, kept = "ab" if hosts["use-a"] == first else "ba"
    docker.call("docker", "rm", "--force", first)
    pipeline.finish()
    assert pipeline.counts == {f"make-{lost}": 2, f"use-{lost}": 2, f"make-{kept}": 1, f"use-{kept}": 1}


@pytest.mark.everything
def test_resume_adopts_the_project(project):
    pipeline = Pipeline(project, "ab")
    pipeline.start(**bound(workers(project, pipeline), "worker"))
    pipeline.crash()
    pipeline.resume()
    assert set(pipeline.counts.values()) == {1}


def test_it_waits_for_health_and_services_reach_each_other(project):
    health = {"test": ["CMD", "test", "-e", "/tmp/page"], "interval": "0.2s", "retries": 100}
    server = WAITING | {"command": ["sh", "-c", "sleep 2; echo served >/tmp/page; exec httpd -f -h /tmp"]}
    sections = bound(deployment(project, worker=WAITING, server=server | {"healthcheck": health}), "worker")
    assert run(project, tool("wget -qO- server/page"), **sections).text("out") == "served\n"


def test_mistakes_are_named(project):
    assert (
        "Did you mean 'worker'"
        in run(project, tool("true"), code=3, **bound(deployment(project, worker=WAITING), "wroker")).stderr
    )
    missing = deployment(project, worker={"image": "localhost/missing", "pull_policy": "never"})
    assert "localhost/missing" in run(project, tool("true"), code=6, **bound(missing)).stderr


def test_a_project_that_is_up_is_used_only_if_external_and_never_removed(project, compose):
    own = deployment(project, worker=WAITING)
    compose("up", "--detach")
    try:
        before = compose("ps", "--quiet")
        assert "did not create" in run(project, tool("true"), code=6, **bound(own)).stderr
        assert run(project, tool("cat /etc/test-image"), **bound(own | {"external": True})).text("out") == "inside\n"
        assert compose("ps", "--quiet") == before
    finally:
        compose("down", "--timeout=0")
