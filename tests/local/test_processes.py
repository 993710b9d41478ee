"""Jobs on this machine leave nothing running, and spare what is not theirs."""

import signal
import subprocess

import psutil
import pytest

from streamflow.deployment.capacity import MIB, limited
from tests.ssh.support import run, tool
from tests.support.project import wait_until


class Tree:
    """A script whose four children leave its session, drop its environment or ignore SIGTERM."""

    def __init__(self, project):
        self._file = project / "pids"
        starts = ["setsid sleep 900", "setsid env -i sleep 900", "(trap '' TERM; exec sleep 900)", "sleep 900"]
        self.script = "".join(f"{start} & echo $! >>{self._file}; " for start in starts)

    @property
    def pids(self):
        return [int(pid) for pid in self._file.read_text().split()] if self._file.exists() else []

    @property
    def alive(self):
        live = {each.pid for each in psutil.process_iter(["status"]) if each.info["status"] != psutil.STATUS_ZOMBIE}
        return [pid for pid in self.pids if pid in live]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_whole_tree_and_no_onlooker(project, number):
    tree = Tree(project)
    project.configure(tool(f"{tree.script}wait"))
    runner = project.start("run")
    wait_until(lambda: len(tree.pids) == 4)
    folder = psutil.Process(tree.pids[0]).cwd()
    with subprocess.Popen(["cat"], cwd=folder, stdin=subprocess.PIPE, start_new_session=True) as onlooker:
        runner.signal(number)
        runner.finish(code=None)
        assert tree.alive == []
        assert onlooker.poll() is None


def test_a_time_limit_ends_the_whole_tree(project):
    tree = Tree(project)
    project.configure(tool(f"{tree.script}wait", requirements={"ToolTimeLimit": {"timelimit": 1}}))
    assert "time limit" in run(project, code=1).stderr
    assert len(tree.pids) == 4
    assert tree.alive == []


def test_what_a_tool_leaves_running_may_finish_but_not_stay(project):
    tree = Tree(project)
    project.configure(tool(f"{tree.script}(sleep 0.3; echo late) & echo early"))
    assert run(project).text("out") == "early\nlate\n"
    assert tree.alive == []


@pytest.mark.parametrize("workdir", [{}, {"workdir": "scratch"}])
def test_resume_ends_the_orphans_of_a_killed_runner(project, workdir):
    tree = Tree(project)
    project.configure(
        tool(f"[ ! -e {project / 'pids'} ] || exit 0; {tree.script}wait"),
        bindings=[{"step": "/", "target": {"deployment": "here"}}],
        deployments={"here": {"type": "local", **workdir}},
    )
    runner = project.start("run")
    wait_until(lambda: len(tree.pids) == 4)
    runner.signal(signal.SIGKILL)
    runner.finish(code=None)
    assert len(tree.alive) == 4
    project.streamflow("resume", "last")
    assert tree.alive == []


def test_a_very_long_command(project):
    project.configure(tool(f'printf %s {"x" * 200_000} "$1" | wc -c', {"more": "string"}), {"more": "abc"})
    assert run(project).text("out") == "200003\n"


@pytest.mark.parametrize(("program", "message"), [("no-such-aligner", "was not found"), ("/dev/null", "cannot be run")])
def test_a_program_that_cannot_start_is_named(project, program, message):
    project.configure(tool("", baseCommand=program))
    assert f"'{program}' {message}" in run(project, code=1).stderr


@pytest.mark.parametrize(
    ("cgroups", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/b/memory.max": "max"}, (16, 4096)),
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/memory.max": f"{512 * MIB}\n"}, (2.5, 512)),
        ("0::/", {"cpu.max": "50000 100000"}, (1, 4096)),
        (
            "4:cpu,cpuacct:/job\n3:memory:/job",
            {
                "cpu,cpuacct/job/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/cpu.cfs_quota_us": "400000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "memory/job/memory.limit_in_bytes": str(1024 * MIB),
            },
            (4, 1024),
        ),
    ],
)
def test_control_groups_limit_capacity(cgroups, files, expected):
    def read(path):
        return files.get(path.removeprefix("/sys/fs/cgroup/").lstrip("/"), "")

    assert limited(16, 4096 * MIB, cgroups, read) == expected


def test_each_job_finds_an_empty_private_tmpdir_and_none_is_left(project):
    spoil = 'case $1 in 1) touch "$TMPDIR/left";; 3) chmod 755 "$TMPDIR";; 5) rmdir "$TMPDIR"; ln -s . "$TMPDIR";; esac'
    look = tool(f'stat -c %a "$TMPDIR"; ls -A "$TMPDIR"; {spoil}', {"n": "int"})
    workflow = {"cwlVersion": "v1.2", "class": "Workflow", "requirements": {"ScatterFeatureRequirement": {}}}
    workflow |= {"inputs": {"n": "int[]"}, "outputs": {"out": {"type": "File[]", "outputSource": "look/out"}}}
    workflow["steps"] = {"look": {"run": look, "scatter": "n", "in": {"n": "n"}, "out": ["out"]}}
    project.configure(workflow, {"n": list(range(8))})
    assert project.streamflow("run", "--cores", "1").text("out") == ["700\n"] * 8
    assert not list((project / ".streamflow/work").rglob("tmp"))
