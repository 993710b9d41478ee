"""DockerRequirement on this machine, under each engine."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from tests.containers.support import file, run, tool
from tests.services.images import BUSYBOX, STRANGER
from tests.support.project import Project, wait_until


def processes(mark):
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", mark]]


@pytest.fixture
def mark():
    """A number of seconds by which to recognise this test's `sleep`."""
    return f"1000.{int.from_bytes(os.urandom(4))}"


def test_entry_point_user_streams_and_environment(project, engine):
    odd = 'a "b" $(c) `d`,\ne=f'
    script = 'echo "$GREETING `id -u` $LEAK"; [ "$HOME" = "$PWD" ]; touch "$TMPDIR/t"; cat; printf %s "$ODD$1"'
    document = tool(
        script,
        {"text": "string"},
        image={"dockerPull": STRANGER},
        EnvVarRequirement={"envDef": {"ODD": "$(inputs.text)"}},
    )
    document["inputs"]["data"] = "File"
    document["stdin"] = "$(inputs.data.path)"
    project.env["LEAK"] = "the runner's"
    result = run(project, document, {"text": odd, "data": file(project.write("data", "piped\n"))})
    assert result.text("out") == f"hello {os.getuid()} \npiped\n{odd}{odd}"
    assert Path(result.outputs["out"]["path"]).stat().st_uid == os.getuid()


def test_inputs_are_read_only_and_their_neighbours_unseen(project, engine):
    data, neighbour = project.write("inputs/data", "original\n"), project.write("inputs/neighbour", "")
    script = f'! (echo changed >"$1") && ! (echo changed >data) && [ ! -e {neighbour} ] && cat "$1" data'
    document = tool(script, {"data": "File"}, InitialWorkDirRequirement={"listing": ["$(inputs.data)"]})
    assert run(project, document, {"data": file(data)}).text("out") == "original\n" * 2
    assert data.read_text() == "original\n"


def test_odd_paths(tmp_path, engine):
    project = Project(tmp_path / 'a,b:c "d')
    project.env |= engine.env
    names = ["x,y:z", 'q"uote=', "space ", "new\nline", "é"]
    files = [file(project.write(f"{number}/{name}", f"{number}\n")) for number, name in enumerate(names)]
    document = tool(
        'cat "$@"; [ "$HOME" = "$PWD" ]; echo "$GREETING"', {"all": "File[]"}, image={"dockerPull": STRANGER}
    )
    assert run(project, document, {"all": files}).text("out") == "0\n1\n2\n3\n4\nhello\n"


@pytest.mark.parametrize(
    "engine", ["docker", "apptainer", pytest.param("podman", marks=pytest.mark.everything)], indirect=True
)
def test_ten_thousand_inputs(project, engine):
    files = [file(project.write(f"inputs/{number % 500}/{number}", f"{number}\n")) for number in range(10_000)]
    result = run(project, tool('cat "$@"', {"all": "File[]"}), {"all": files})
    assert result.text("out").split() == list(map(str, range(10_000)))


def test_links_that_lead_out_of_a_directory(project, engine):
    project.write("far/folder/one", "1\n")
    (project / "far/folder/two").symlink_to(project.write("farther/two", "2\n"))
    (project / "far/three").symlink_to(project.write("farther/three", "3\n"))
    (project / "data").mkdir()
    (project / "data/folder").symlink_to("../far/folder")
    (project / "data/three").symlink_to(project / "far/three")
    (project / "data/dangling").symlink_to(project / "nowhere")
    document = tool('cd "$1"; cat folder/one folder/two three', {"data": "Directory"})
    assert run(project, document, {"data": file(project / "data", "Directory")}).text("out") == "1\n2\n3\n"


def test_a_directory_whose_path_is_a_link(project, engine):
    project.write("deep/reference", "right\n")
    project.write("reference", "wrong\n")
    (project / "deep/data").mkdir()
    (project / "deep/data/link").symlink_to("../reference")
    (project / "alias").symlink_to("deep/data")
    document = tool('cat "$1/link"', {"data": "Directory"})
    assert run(project, document, {"data": file(project / "alias", "Directory")}).text("out") == "right\n"


def link_twice(project, by):
    """`data/folder/link` leads to `deep/reference`, by way of `alias`. Read as text, it leads to `reference`."""
    project.write("deep/reference", "right\n")
    project.write("reference", "wrong\n")
    for folder in ("data", "deep/real/below"):
        (project / folder).mkdir(parents=True)
    (project / "deep/real/link").symlink_to("../reference")
    (project / "deep/real/dangling").symlink_to("../nowhere")
    (project / "deep/real/below/link").symlink_to("../../reference")
    (project / "alias").symlink_to("deep/real")
    (project / "data/folder").symlink_to(f"../{by}")
    return {"data": file(project / "data", "Directory")}


@pytest.mark.parametrize("by", ["alias", "alias/below"])
def test_a_relative_link_in_a_folder_that_is_reached_by_links(project, engine, by):
    document = tool('cat "$1/folder/link"', {"data": "Directory"})
    assert run(project, document, link_twice(project, by)).text("out") == "right\n"


def test_such_a_link_in_a_large_array(project, engine):
    others = [file(project.write(f"others/{number}/reads", "").parent, "Directory") for number in range(150)]
    inputs = {"data": [link_twice(project, "alias")["data"], *others]}
    assert run(project, tool('cat "$1/folder/link"', {"data": "Directory[]"}), inputs).text("out") == "right\n"


def test_a_link_that_would_lead_to_another_input_is_refused(project, engine):
    inputs = {**link_twice(project, "alias"), "other": file(project / "reference")}
    document = tool('cat "$1/folder/link" "$2"', {"data": "Directory", "other": "File"})
    cause = f"/link would lead to {project / 'reference'} and not to {project / 'deep/reference'}"
    assert cause in run(project, document, inputs, code=1).stderr


@pytest.mark.parametrize("ports", [1, 5], ids=["one-large-array", "small-arrays"])
def test_many_inputs_that_are_links(project, engine, ports):
    (project / "links").mkdir()
    paths = []
    for number in range(150):
        real, link = project.write(f"raw/{number}/reads", f"{number}\n"), project / f"links/{number}"
        link.symlink_to(real if number % 2 else real.parent)
        paths.append(link if number % 2 else link / "reads")
    inputs = {f"port{port}": [file(path) for path in paths[port::ports]] for port in range(ports)}
    result = run(project, tool('cat "$@"', dict.fromkeys(inputs, "File[]")), inputs)
    assert sorted(map(int, result.text("out").split())) == list(range(150))


def test_an_output_directory_above_the_inputs(project, engine):
    image = {"dockerPull": BUSYBOX, "dockerOutputDirectory": f"{project.path}/"}
    outputs = {"all": {"type": "File[]", "outputBinding": {"glob": ["*", ".*"]}}}
    document = tool('cat "$@" >made; ln -s "$PWD/made" link', {"data": "File[]"}, image=image, outputs=outputs)
    inputs = {"data": [file(project.write("one", "1\n")), file(project.write("in/two", "2\n"))]}
    result = run(project, document, inputs)
    assert [each["basename"] for each in result.outputs["all"]] == ["link", "made", "out.txt"]
    assert result.text("all") == ["1\n2\n", "1\n2\n", ""]

    document["requirements"]["InitialWorkDirRequirement"] = {"listing": "$(inputs.data)"}
    assert "Keep the input outside" in run(project, document, inputs, code=1).stderr
    image["dockerOutputDirectory"] = "results"
    assert "absolute path" in run(project, document, inputs, code=4).stderr


def test_output_directory_and_absolute_entries(project, engine):
    listing = [
        {"entryname": "/settings/tool.conf", "entry": "configured\n"},
        {"entryname": "/scratch/copy", "entry": "$(inputs.data)", "writable": True},
        {"entryname": "/reference/link", "entry": "$(inputs.data)"},
    ]
    document = tool(
        "echo more >>/scratch/copy; pwd; cat /settings/tool.conf /scratch/copy /reference/link; echo made >made",
        {"data": "File"},
        image={"dockerPull": BUSYBOX, "dockerOutputDirectory": "/results"},
        outputs={"made": {"type": "File", "outputBinding": {"glob": "$(runtime.outdir)/made"}}},
        InitialWorkDirRequirement={"listing": listing},
    )
    result = run(project, document, {"data": file(project.write("data", "data\n"))})
    assert (result.text("out"), result.text("made")) == ("/results\nconfigured\ndata\nmore\ndata\n", "made\n")
    assert not Path("/settings").exists()


def test_network_only_when_asked_for(project, engine):
    engine.shell("ip link show sign || ip link add sign type bridge")
    seen = [
        run(project, tool("cat /proc/net/dev", NetworkAccess={"networkAccess": wanted})).text("out").count(":")
        for wanted in (False, True)
    ]
    assert seen[0] == 1 and seen[1] > 1


@pytest.mark.parametrize("engine", ["docker", "podman"], indirect=True)
def test_only_a_maximum_limits_memory(project, engine):
    hungry = "head -c 60000000 /dev/zero | tr '\\0' x | tail -n 1 | wc -c"
    assert run(project, tool(hungry, ResourceRequirement={"ramMin": 16})).text("out") == "60000000\n"
    # The pipeline as a whole ends well, with a wrong count.
    limited = tool(hungry, ResourceRequirement={"ramMin": 16, "ramMax": 32, "coresMin": 1, "coresMax": 1000})
    assert "ran out of memory, at a limit of 32m" in run(project, limited, code=1).stderr
    assert run(project, tool("echo fits", ResourceRequirement={"ramMax": 32})).text("out") == "fits\n"


def test_a_maximum_does_not_stop_apptainer(project, apptainer):
    assert run(project, tool("echo ran", ResourceRequirement={"ramMax": 64})).text("out") == "ran\n"


def test_a_failing_tool_gives_its_exit_code_and_words(project, engine):
    result = run(project, tool("echo broken >&2; exit 7"), code=1)
    assert "exit code 7" in result.stderr and "broken" in result.stderr


def test_time_limit_leaves_nothing(project, engine, mark):
    result = run(project, tool(f"trap '' TERM; sleep {mark}; :", ToolTimeLimit={"timelimit": 1}), code=1)
    assert "time limit" in result.stderr
    assert not processes(mark)


def test_cancelling_leaves_nothing(project, engine, mark):
    project.configure(tool(f"sleep {mark}; :"))
    running = project.start("run", "streamflow.yml")
    wait_until(lambda: processes(mark))
    running.signal(signal.SIGINT)
    assert running.finish(code=None).code != 0
    assert not processes(mark)


def test_resume_ends_what_a_crash_left(project, engine, mark):
    flags = project.write("flags/slow", "").parent
    option = "bind" if engine.name == "singularity" else "volume"
    choice = [{"step": "/", "deployment": {"type": engine.name, "config": {option: [f"{flags}:/flags"]}}}]
    project.configure(tool(f"if rm /flags/slow; then sleep {mark}; fi; echo done"), docker=choice)
    running = project.start("run", "streamflow.yml", "--name", "test")
    wait_until(lambda: processes(mark))
    running.signal(signal.SIGKILL)
    running.finish(code=None)
    assert project.streamflow("resume", "test").text("out") == "done\n"
    assert not processes(mark)


def test_secrets_stay_off_command_lines(project, engine, mark):
    document = tool(f'[ "$TOKEN" ] && sleep {mark}; :', EnvVarRequirement={"envDef": {"TOKEN": "$(inputs.token)"}})
    document |= {"$namespaces": {"cwltool": "http://commonwl.org/cwltool#"}, "inputs": {"token": "string"}}
    document["hints"] = {"cwltool:Secrets": {"secrets": ["token"]}}
    secret = os.urandom(8).hex()
    project.configure(document, {"token": secret})
    running = project.start("run", "streamflow.yml")
    (sleep,) = wait_until(lambda: processes(mark))
    assert sleep.environ()["TOKEN"] == secret
    assert not [each for each in psutil.process_iter(["cmdline"]) if secret in " ".join(each.info["cmdline"] or ())]
    sleep.kill()
    running.finish(code=None)


def test_options_of_the_step_reach_the_engine(project, engine):
    extra = project.write("extra/data", "mounted\n").parent
    config = {"env": ["SET=yes"], "bind" if engine.name == "singularity" else "volume": [f"{extra}:/extra"]}
    choice = [{"step": "/", "deployment": {"type": engine.name, "config": config}}]
    assert run(project, tool('echo "$SET"; cat /extra/data'), docker=choice).text("out") == "yes\nmounted\n"


def test_gpus_are_asked_of_docker(project, docker):
    document = tool("true", **{"cwltool:CUDARequirement": {"cudaVersionMin": "11", "cudaComputeCapability": "3.0"}})
    document["$namespaces"] = {"cwltool": "http://commonwl.org/cwltool#"}
    assert "[[gpu]]" in run(project, document, code=1).stderr  # This daemon has no driver for them, and says so.


def test_a_tool_with_no_command_runs_that_of_its_image(project, engine):
    assert run(project, tool("") | {"baseCommand": []}).text("out") == ""


def test_a_tool_sets_the_size_of_its_shared_memory(project, docker):
    document = tool("grep ' /dev/shm .*size=131072k' /proc/mounts", **{"cwltool:ShmSize": {"shmSize": "128m"}})
    run(project, document | {"$namespaces": {"cwltool": "http://commonwl.org/cwltool#"}})


class TestWithoutAnEngine:
    def workflow(self, project, inner):
        first = tool(f"touch {project / 'ran'}", image=False)
        steps = {
            "first": {"run": first, "in": {}, "out": ["out"]},
            **{name: {"run": inner, "in": {"after": "first/out"}, "out": ["out"]} for name in ("a", "b")},
        }
        return {"cwlVersion": "v1.2", "class": "Workflow", "inputs": {}, "outputs": {}, "steps": steps}

    def test_a_requirement_stops_the_run_before_any_job(self, project):
        result = run(project, self.workflow(project, tool("true")), code=33)
        assert BUSYBOX in result.stderr and "no working container engine" in result.stderr
        assert not (project / "ran").exists()

    def test_a_hint_runs_bare_and_says_so_once(self, project):
        hinted = tool(
            f"echo bare >>{project / 'log'}", image=False, hints={"DockerRequirement": {"dockerPull": BUSYBOX}}
        )
        assert run(project, self.workflow(project, hinted)).stderr.count("no working container engine") == 1
        assert (project / "log").read_text() == "bare\n" * 2

    def test_none_runs_bare_but_no_container_refuses(self, project):
        choice = [{"step": "/", "deployment": {"type": "none"}}]
        assert run(project, tool("echo bare"), docker=choice).text("out") == "bare\n"
        project.cwl_runner("--no-container", "main.cwl", code=33)

    def test_a_client_with_no_daemon_is_no_engine(self, project, docker):
        project.env["DOCKER_HOST"] = f"unix://{docker.folder}/missing.sock"
        assert "missing.sock" in run(project, tool("true"), code=33).stderr

    def test_a_named_engine_is_not_replaced_by_another(self, project, docker):
        project.write("main.cwl", tool("true"))
        project.cwl_runner("--singularity", "main.cwl", code=33)
        project.cwl_runner("--podman", "main.cwl", code=33)
        choice = [{"step": "/", "deployment": {"type": "kubernetes"}}]
        assert "Bind the step" in run(project, tool("true"), docker=choice, code=33).stderr
