"""The ways of DockerRequirement to get an image."""

import functools
import gzip
import http.server
import os
import shutil
import threading

import pytest

from tests.containers.support import run, tool
from tests.services import images, require
from tests.services.engines import REGISTRY

SHOW = "cat /etc/test-image"


def cached(apptainer):
    return set(os.listdir(apptainer.env["CWL_SINGULARITY_CACHE"]))


@pytest.fixture
def repository(engine):
    require("docker-registry", "skopeo")
    return f"tools/{os.urandom(4).hex()}:1"


def test_an_image_is_pulled_once(project, engine, repository):
    name = engine.publish(images.BUSYBOX, repository)
    for _ in range(2):
        assert run(project, tool(SHOW, image={"dockerPull": name})).text("out") == "inside\n"
        assert engine.pulls(repository) == 1


@pytest.mark.parametrize("engine", ["apptainer"], indirect=True)
def test_runs_at_once_convert_an_image_once(project, engine, repository):
    choice = [{"step": "/", "deployment": {"type": "singularity", "config": {"disableCache": True}}}]
    project.configure(tool(SHOW, image={"dockerPull": engine.publish(images.BUSYBOX, repository)}), docker=choice)
    before = cached(engine)
    runs = [project.start("run", "streamflow.yml", "--outdir", number) for number in range(3)]
    assert [running.finish().text("out") for running in runs] == ["inside\n"] * 3
    assert engine.pulls(repository) == 1

    (made,) = cached(engine) - before
    sif = engine.folder / "CWL_SINGULARITY_CACHE" / made
    sif.unlink()
    (lock := sif.with_name(f"{made}.lock")).mkdir()
    os.utime(lock, (0, 0))  # Its holder died long ago.
    assert project.streamflow("run", "streamflow.yml").text("out") == "inside\n"
    assert cached(engine) - before == {made}


def test_an_image_that_cannot_be_had_is_not_retried(project, engine, repository):
    engine.publish(images.BUSYBOX, "tools/other:1")
    document = tool(SHOW, image={"dockerPull": f"{REGISTRY}/{repository}"})
    result = run(project, document, code=1, failureManager={"type": "rollback"})
    assert f"cannot get the image {REGISTRY}/{repository}" in result.stderr and "unknown" in result.stderr


@pytest.mark.parametrize("engine", ["docker"], indirect=True)
def test_a_pull_that_is_cut_off_is_tried_again(project, engine, repository):
    name = engine.publish(images.BUSYBOX, repository)
    real = shutil.which("docker", path=project.env["PATH"])
    cut = f'[ "$1" = pull ] && mkdir {project / "cut"} && echo "read: connection reset by peer" >&2 && exit 1'
    project.write("flaky/docker", f'#!/bin/sh\n{cut}\nexec {real} "$@"\n').chmod(0o755)
    project.env["PATH"] = f"{project / 'flaky'}:{project.env['PATH']}"
    result = run(project, tool(SHOW, image={"dockerPull": name}))
    assert result.text("out") == "inside\n" and result.stderr.count("asked for again") == 1


def test_load_follows_its_file(project, engine):
    archive = project / "image,1.tar.gz"
    for image, expected in ((images.STRANGER, "hello\n"), (images.BUSYBOX, "\n")):
        archive.write_bytes(gzip.compress(images.archive(image).read_bytes(), 1))
        assert run(project, tool('echo "$GREETING"', image={"dockerLoad": archive.name})).text("out") == expected


def test_import_from_an_address(project, engine):
    root = images.root_filesystem()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=root.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/{root.name}"
        project.env["no_proxy"] = "127.0.0.1"
        document = tool(SHOW, image={"dockerImport": address, "dockerImageId": f"imported-{server.server_port}"})
        assert run(project, document).text("out") == "inside\n"
        assert "404" in run(project, tool(SHOW, image={"dockerImport": f"{address}.missing"}), code=1).stderr
        server.shutdown()
    assert run(project, document).text("out") == "inside\n"


def built(word):
    recipe = f"FROM {images.BUSYBOX}\nRUN echo {word} >/built\n"
    return tool("cat /built", image={"dockerFile": recipe, "dockerImageId": "localhost/built:1"})


@pytest.mark.parametrize("engine", ["docker", "podman"], indirect=True)
def test_an_edited_dockerfile_is_built_again(project, engine):
    assert [run(project, built(word)).text("out") for word in ("one", "two")] == ["one\n", "two\n"]
    assert run(project, tool("cat /built", image={"dockerImageId": "localhost/built:1"})).text("out") == "two\n"
    assert "does not say where" in run(project, tool("true", image={"dockerImageId": "unheard-of"}), code=1).stderr


def test_apptainer_has_docker_build_a_dockerfile(project, apptainer, docker_service):
    assert "needs Docker or Podman" in run(project, built("three"), code=1).stderr
    client = shutil.which("docker")
    project.write(
        "bin/docker", f'#!/bin/sh\nDOCKER_HOST={docker_service.env["DOCKER_HOST"]} exec {client} "$@"\n'
    ).chmod(0o755)
    project.env["PATH"] = f"{project / 'bin'}:{project.env['PATH']}"
    result = project.cwl_runner("--singularity", "main.cwl")
    assert result.text("out") == "three\n"


def test_a_sif_file(project, apptainer):
    shutil.copy(images.sif(images.STRANGER), project / "tool.sif")
    before = cached(apptainer)
    assert run(project, tool('echo "$GREETING"', image={"dockerPull": "tool.sif"})).text("out") == "hello\n"
    assert cached(apptainer) == before
