"""`docker` and `singularity` deployments: one long-lived container that steps are bound to."""

import pytest

from tests.containers.support import ROLLBACK, Pipeline, bound, file, run, tool
from tests.services.images import BUSYBOX, sif
from tests.support.project import wait_until

BOTH = pytest.mark.parametrize("engine", ["docker", "apptainer"], indirect=True)


def deployment(engine, *folders, **config):
    mounts = [f"{folder}:{folder}" for folder in folders]
    if engine.name == "docker":
        return {"type": "docker", "config": {"image": BUSYBOX, "volume": mounts, **config}}
    return {"type": "singularity", "config": {"image": str(sif(BUSYBOX)), "bind": mounts, "contain": True, **config}}


@BOTH
def test_data_goes_in_and_comes_out(project, engine):
    data = project.write("in put", "data\n")
    # The deployment's image stands in for the tool's.
    document = tool('cat "$1" /etc/test-image; echo "$SET"', {"data": "File"}, image={"dockerPull": "never-pulled"})
    result = run(project, document, {"data": file(data)}, **bound(deployment(engine, env=["SET=yes"])))
    assert result.text("out") == "data\ninside\nyes\n"


@BOTH
def test_a_failed_run_removes_it_too(project, engine):
    assert "exit code 3" in run(project, tool("exit 3"), code=1, **bound(deployment(engine))).stderr


def test_it_is_not_started_unless_needed(project, docker):
    unused = {"unused": {"type": "docker", "config": {"image": "-never-pulled"}}}
    assert run(project, tool("echo here", image=False), deployments=unused).text("out") == "here\n"


def test_a_container_that_does_not_stay_says_why(project, docker):
    ending = deployment(docker, healthCmd="false", command=["sh", "-c", "echo no licence; exit 4"])
    said = run(project, tool("true"), code=6, **bound(ending)).stderr
    assert "exited with 4" in said and "no licence" in said and "streamflow.yml:" in said
    absent = bound(deployment(docker, program="no-client"))
    assert "no-client was not found on this machine" in run(project, tool("true"), code=6, **absent).stderr
    assert "lacks `image`" in run(project, tool("true"), code=3, **bound({"type": "docker"})).stderr


@pytest.mark.parametrize(
    ("engine", "fault", "made"),
    [("docker", ["kill"], 1), ("docker", ["rm", "--force"], 2), ("apptainer", ["instance", "stop", "--force"], 1)],
    indirect=["engine"],
)
def test_a_dead_container_is_started_again(project, engine, fault, made):
    pipeline = Pipeline(project)
    pipeline.start(**bound(deployment(engine, pipeline.folder), failureManager=ROLLBACK))
    engine.call(engine.client, *fault, *engine.containers())
    pipeline.finish()
    assert pipeline.counts == {"make-a": made, "use-a": 2}


def test_without_a_failure_manager_the_loss_ends_the_run(project, docker):
    pipeline = Pipeline(project)
    running = pipeline.start(**bound(deployment(docker, pipeline.folder)))
    docker.call("docker", "kill", *docker.containers())
    assert "the container exited with 137" in running.finish(code=6).stderr


@BOTH
def test_resume_adopts_the_container_and_its_job(project, engine):
    pipeline = Pipeline(project)
    pipeline.start(**bound(deployment(engine, pipeline.folder)))
    pipeline.crash()
    pipeline.resume()
    assert pipeline.counts == {"make-a": 1, "use-a": 1}


@BOTH
def test_clean_removes_what_a_dead_runner_left(project, engine):
    pipeline = Pipeline(project)
    pipeline.start(**bound(deployment(engine, pipeline.folder)))
    pipeline.crash()
    assert engine.containers()
    project.streamflow("clean", "test")
    assert not engine.containers()


def test_resume_removes_a_container_that_it_has_no_more_need_of(project, docker):
    started, gate = project / "started", project / "gate"
    last = tool(f"touch {started}; until [ -e {gate} ]; do sleep 0.1; done", {"after": "string"}, image=False)
    word = {"out": {"type": "string", "outputBinding": {"outputEval": "$(runtime.outdir)"}}}
    steps = {
        "inside": {"run": tool("true", image=False, outputs=word), "in": {}, "out": ["out"]},
        "here": {"run": last, "in": {"after": "inside/out"}, "out": []},
    }
    workflow = {"cwlVersion": "v1.2", "class": "Workflow", "inputs": {}, "outputs": {}, "steps": steps}
    bindings = [{"step": "/inside", "target": {"deployment": "there"}}]
    project.configure(workflow, bindings=bindings, deployments={"there": deployment(docker)})
    running = project.start("run", "streamflow.yml")
    wait_until(lambda: started.exists() and "succeeded" in project.streamflow("status", "last").stdout)
    running.process.kill()
    running.process.wait()
    gate.touch()
    project.streamflow("resume", "last")
    assert not docker.containers()


def test_clean_removes_what_the_runner_could_not(project, docker):
    away = project / "away"
    client = project.write("client", f'#!/bin/sh\n[ ! -e {away} ] && exec docker "$@"\necho logged out >&2; exit 1\n')
    client.chmod(0o755)
    sections = bound(deployment(docker, project.path, program=str(client)))
    assert "To try again: streamflow clean" in run(project, tool(f"touch {away}; exit 1"), code=1, **sections).stderr
    assert "could not be stopped" not in run(project, tool("true"), code=6, **sections).stderr
    away.unlink()
    assert docker.containers()
    project.streamflow("clean", "--all")
    assert not docker.containers()


def test_a_job_killed_at_the_containers_limit_says_so(project, docker):
    hungry = tool("head -c 90000000 /dev/zero | tr '\\0' x | tail -n 1")
    sections = bound(deployment(docker, memory="40m", memorySwap="40m"))
    assert "ran out of memory, at a limit of 40 MiB" in run(project, hungry, code=1, **sections).stderr


@BOTH
def test_an_external_one_is_left_running(project, engine):
    if engine.name == "docker":
        engine.call("docker", "run", "--detach", "--interactive", "--name=mine", BUSYBOX)
        config, removal = {"containerId": "mine"}, ("rm", "--force")
    else:
        engine.call("apptainer", "instance", "start", "--contain", sif(BUSYBOX), "mine")
        config, removal = {"instanceName": "mine"}, ("instance", "stop", "--force")
    sections = bound({"type": engine.name, "external": True, "config": config})
    try:
        assert run(project, tool("cat /etc/test-image"), **sections).text("out") == "inside\n"
    finally:
        engine.call(engine.client, *removal, "mine")
    assert "mine" in run(project, tool("true"), code=6, **sections).stderr
