import shutil
import signal
from pathlib import Path

import pytest

from tests.records.support import INPUTS, is_alive, runs, status, wait_for_job, work_files, workflow
from tests.support.project import Project, wait_until


def fork(project, source, name, *inputs, code=0):
    return project.streamflow("fork", "--name", name, source, "streamflow.yml", *inputs, code=code)


def checkpoints(folder):
    return sorted(path.read_text() for path in Path(folder).glob("??/*/*"))


def test_it_shows_then_frees_and_a_cleaned_run_can_be_forked(project, switches):
    project.configure(switches.pair(), INPUTS)
    ended = project.streamflow("run", "--name", "base")
    assert "It keeps 16 B on local" in ended.stderr
    project.write(".streamflow/work/notes.txt", "mine")

    assert "base" in project.streamflow("clean").stdout
    assert "Would free" in project.streamflow("clean", "--dry-run", "base").stdout
    assert "of 0 runs" in project.streamflow("clean", "--older-than", "1h").stdout
    project.streamflow("clean", "--forget", code=2)
    assert work_files(project) == ["notes.txt", "result", "result"]

    project.streamflow("clean", "--older-than", "0s")
    assert [path.name for path in (project / ".streamflow/work").iterdir()] == ["notes.txt"]
    assert ended.text("out") == "hello\none\n"
    assert runs(project)[0]["cleaned"] == "fully"
    assert fork(project, "base", "next", "--suffix", "two").text("out") == "hello\ntwo\n"
    project.streamflow("clean", "--forget", "base")
    assert [run["name"] for run in runs(project)] == ["next"]


def test_what_a_fork_reused_stays_until_the_fork_goes(project, switches):
    kept = {"type": "default", "config": {"checkpoint_dir": "kept"}}
    project.configure(switches.pair(), INPUTS, checkpointManager=kept)
    project.streamflow("run", "--name", "base")
    fork(project, "base", "second", "--suffix", "two")
    fork(project, "second", "third", "--suffix", "three")

    assert "for third" in project.streamflow("clean", "--forget", "base", "second").stdout
    assert work_files(project) == ["result", "result"]
    assert checkpoints(project / "kept") == ["hello\n", "hello\nthree\n"]
    assert [run["name"] for run in runs(project)] == ["third", "base"]
    assert "made hello" in project.streamflow("logs", "third", "/make").stdout
    assert fork(project, "third", "fourth", "--suffix", "four").text("out") == "hello\nfour\n"
    assert switches.counts("make") == [1]

    project.streamflow("clean", "third", "fourth")
    assert work_files(project) == checkpoints(project / "kept") == []
    assert list((project / "kept/holds").iterdir()) == []


@pytest.mark.parametrize("remote", [False, True])
def test_a_reused_directory_keeps_the_files_that_it_links_to(project, switches, remote, request):
    steps = switches.pair()["steps"]
    folder = {"outputs": {"out": {"type": "Directory", "outputBinding": {"glob": "result"}}}}
    link = switches.tool("link", 'mkdir result; ln -s "$2" "result/a b"', {"text": "File"}, **folder)
    read = switches.tool("read", 'cat "$2/a b" > result; echo "$3" >> result', {"tree": "Directory", "s": "string"})
    chain = workflow(
        {"word": "string", "suffix": "string"},
        make=(steps["make"]["run"], {"word": "word"}),
        link=(link, {"text": "make/out"}),
        read=(read, {"tree": "link/out", "s": "suffix"}),
    )
    lab = {"deployments": {"lab": request.getfixturevalue("host").deployment()}} if remote else {}
    project.configure(chain, INPUTS, [{"step": "/", "target": {"deployment": "lab"}}] * remote, **lab)
    project.streamflow("run", "--name", "base")
    # The fork has a `/make` of its own, so only the link still leads to the first one's file.
    options = ["--name", "second", "--force-rerun-action", "/make"]
    project.streamflow("fork", *options, "base", "streamflow.yml", "--suffix", "two")

    project.streamflow("clean", "base")
    assert fork(project, "second", "third", "--suffix", "three").text("out") == "hello\nthree\n"
    assert switches.counts("make", "link", "read") == [2, 1, 3]
    assert "no longer there" in project.streamflow("logs", "base", "/read").stdout


def test_an_unfinished_fork_keeps_all_of_its_source(project, switches):
    project.configure(switches.pair(), INPUTS)
    project.streamflow("run", "--name", "base")
    switches.set("hold-make")
    running = project.start("fork", "--name", "again", "--force-rerun-action", "/make", "base", "streamflow.yml")
    wait_for_job(project, "/make")
    assert "for again" in project.streamflow("clean", "--all").stdout
    project.streamflow("cancel", "again")
    running.finish(130)
    project.streamflow("clean", "base")

    switches.clear("hold-make")
    project.streamflow("resume", "again")
    assert [job["status"] for job in status(project)["jobs"]] == ["succeeded", "reused"]
    assert switches.counts("use") == [1]


def test_a_work_file_that_another_run_took_as_input_stays(project, switches):
    project.configure(switches.pair(), INPUTS)
    project.streamflow("run", "--name", "base")
    made = Path(status(project, "base", "/make")["jobs"][0]["attempts"][0]["folder"], "out/result")
    (project / "alias").symlink_to(made)
    project.write("tool.cwl", switches.tool("copy", 'cp "$2" result', {"text": "File"}, cwlVersion="v1.2"))
    project.streamflow("run", "--name", "reader", "--outdir", "read", "tool.cwl", "--", "--text", "alias")

    assert "for reader" in project.streamflow("clean", "base").stdout
    assert made.read_text() == "hello\n"


def test_checkpoints_that_another_project_holds_stay(project, switches, tmp_path):
    kept = {"type": "default", "config": {"checkpoint_dir": str(tmp_path / "kept")}}
    other = Project(tmp_path / "other")
    for each, suffix in ((project, "one"), (other, "two")):
        each.configure(switches.pair(), INPUTS | {"suffix": suffix}, checkpointManager=kept)
        each.streamflow("run")
    (tmp_path / "kept/notes.txt").write_text("mine")

    project.streamflow("clean", "last")
    assert checkpoints(tmp_path / "kept") == ["hello\n", "hello\ntwo\n"]
    other.streamflow("clean", "last")
    assert checkpoints(tmp_path / "kept") == []
    assert (tmp_path / "kept/notes.txt").exists()


def test_a_copied_project_and_an_unreadable_record_are_refused(project, switches, tmp_path):
    project.configure(switches.pair(), INPUTS)
    project.streamflow("run")
    shutil.copytree(project.path, tmp_path / "copy", symlinks=True)
    assert "is a copy of" in project.streamflow("clean", "--all", cwd=tmp_path / "copy", code=2).stderr
    project.write(".streamflow/runs/29990101-000000-0/run.db", "not a database")
    assert "nothing was removed" in project.streamflow("clean", "--all", code=2).stderr
    assert work_files(project) == ["result", "result"]

    shutil.rmtree(project.path)  # Now the copy is a project that was moved.
    project.streamflow("clean", "--all", cwd=tmp_path / "copy")
    assert list((tmp_path / "copy/.streamflow/work").iterdir()) == []


@pytest.mark.parametrize("remote", [False, True])
def test_the_jobs_and_half_delivery_of_a_dead_runner_go(project, switches, remote, request):
    host = request.getfixturevalue("host") if remote else None
    lab = {"deployments": {"lab": host.deployment()}} if remote else {}
    project.configure(switches.pair(), INPUTS, [{"step": "/use", "target": {"deployment": "lab"}}] * remote, **lab)
    switches.set("hold-use")
    running = project.start("run")
    wait_for_job(project, "/use")
    (pid,) = wait_until(lambda: switches.pids("use"))
    running.signal(signal.SIGKILL)
    running.finish(None)
    half = project.write(f".streamflow-{runs(project)[0]['id']}/0/result", "hel")

    def alive():
        return any("hold-" in command for command in host.commands()) if remote else is_alive(pid)

    project.streamflow("clean", "--dry-run", "last")
    assert alive() and half.exists()
    project.streamflow("clean", "last")
    assert not alive() and not half.parent.parent.exists() and work_files(project) == []
    assert not remote or host.run("ls .streamflow/work") == ""

    switches.clear("hold-use")
    assert project.streamflow("resume", "last").text("out") == "hello\none\n"
    assert runs(project)[0]["cleaned"] is None


def test_a_host_out_of_reach_is_reported_and_the_rest_is_cleaned(project, switches, host):
    bindings = [{"step": "/use", "target": {"deployment": "lab", "workdir": "~/it's $(here)"}}]
    project.configure(switches.pair(), INPUTS, bindings, deployments={"lab": host.deployment()})
    assert " on lab" in project.streamflow("run").stderr.splitlines()[-1]
    host.stop()

    assert "cannot reach 'lab'" in project.streamflow("clean", "--forget", "last", code=6).stderr
    assert work_files(project) == [] and runs(project)[0]["cleaned"] == "partly"
    host.start()
    assert host.run("find it* -name result") != ""
    project.streamflow("clean", "--forget", "last")
    assert host.run("find it*") == "it's $(here)\n" and runs(project) == []


def test_intermediates_are_dropped_on_request_and_made_again_when_needed(project, switches):
    project.configure(switches.pair(), INPUTS, dataManager={"type": "default", "config": {"drop_intermediates": True}})
    switches.set("fail-use")
    project.streamflow("run", "--name", "base", code=1)
    assert work_files(project) == ["result"]

    switches.clear("fail-use")
    ended = project.streamflow("resume", "base")
    assert ended.text("out") == "hello\none\n" and "It keeps 10 B on local" in ended.stderr
    assert work_files(project) == ["result"] and switches.counts("make") == [1]
    fork(project, "base", "same")
    assert switches.counts("make") == [1]
    assert fork(project, "base", "next", "--suffix", "two").text("out") == "hello\ntwo\n"
    assert switches.counts("make") == [2]
