"""A bad network costs time, and no work. There is no failure manager in these tests."""

import hashlib
import os
import signal

import pytest

from tests.ssh.support import Gate, file, on, rarely, run, scatter, tool
from tests.support.project import wait_until

MIB = 1 << 20
ALERT = {"keepAliveInterval": 1, "keepAliveCountMax": 1}


@pytest.fixture
def host(start_host):
    return start_host(relayed=True)


def start_gated(project, host, jobs=1, running=None, **config):
    gate = Gate(host)
    on(project, host.deployment(**config), scatter(f"{gate.script}; echo $1", 0.25), {"n": list(range(jobs))})
    runner = project.start("run")
    gate.reached(running or jobs)
    return gate, runner


@pytest.mark.parametrize(
    ("fault", "transport"),
    [("cut", "asyncssh"), ("freeze", "asyncssh"), ("cut", "openssh"), rarely("freeze", "openssh")],
)
def test_running_jobs_are_adopted_and_waiting_ones_run_once(project, host, fault, transport):
    gate, runner = start_gated(project, host, 20, running=4, transport=transport, **ALERT)
    getattr(host.relay, fault)()
    gate.open()
    assert runner.finish().text("out") == [f"{n}\n" for n in range(20)]
    assert gate.count == 20


def test_a_job_that_is_still_running_after_an_outage_is_waited_for(project, host):
    gate, runner = start_gated(project, host)
    host.relay.accepting = False
    host.relay.cut()
    wait_until(lambda: "reconnecting" in runner.stderr.read_text())
    host.relay.accepting = True
    wait_until(lambda: host.log.count("Accepted") == 2)
    gate.open()
    assert runner.finish().text("out") == ["0\n"]
    assert gate.count == 1


def test_cuts_at_any_moment_run_no_job_twice(project, host):
    on(project, host.deployment(), scatter(f"echo $1 | tee -a {host.shared}/ran"), {"n": list(range(150))})
    runner = project.start("run")
    for step in range(1, 7):
        wait_until(
            lambda step=step: (host.shared / "ran").exists() and len((host.shared / "ran").read_text()) > 60 * step
        )
        host.relay.cut()
    assert runner.finish().text("out") == [f"{n}\n" for n in range(150)]
    assert sorted(map(int, (host.shared / "ran").read_text().split())) == list(range(150))


@pytest.mark.parametrize(("size", "at"), [(4, 2), (20, 10), (4, 6)], ids=["short upload", "long upload", "download"])
def test_a_cut_transfer_starts_over(project, host, size, at):
    content = os.urandom(size * MIB)
    on(
        project,
        host.deployment(),
        tool('cat "$1"; echo', {"data": "File"}),
        {"data": file(project.write("d", content))},
    )
    host.relay.cut_at = at * MIB
    run(project)
    assert host.relay.connections > 1
    assert hashlib.sha1((project / "results/out.txt").read_bytes()).digest() == hashlib.sha1(content + b"\n").digest()
    assert not [*project.path.rglob("*.part"), *host.run("find . -name '*.part'").split()]


def test_a_host_that_dies_in_an_upload_gives_an_error(project, host):
    host.relay.delay = 0.05
    data = file(project.write("data", bytes(60 * MIB)))
    on(project, host.deployment(reconnectTimeout=0.5), tool("true", {"data": "File"}), {"data": data})
    runner = project.start("run")
    wait_until(lambda: host.relay.sent > 3 * MIB)
    host.stop()
    assert "cannot reach 'lab'" in runner.finish(code=6).stderr


def test_patience_runs_out(project, host):
    _, runner = start_gated(project, host, reconnectTimeout=0.5)
    host.stop()
    assert "cannot reach 'lab'" in runner.finish(code=6).stderr


@pytest.mark.parametrize("wipe", [False, True])
def test_a_job_found_dead_is_lost_and_not_run_again(project, host, wipe):
    gate, runner = start_gated(project, host)
    host.restart(wipe)
    assert "is gone" in runner.finish(code=6).stderr
    assert gate.count == 1


@pytest.mark.everything
def test_ctrl_c_does_not_wait_for_a_frozen_host(project, host):
    _, runner = start_gated(project, host, 4)
    host.relay.freeze()
    runner.signal(signal.SIGINT)
    assert "may still be running on 'lab'" in runner.finish(code=None, timeout=40).stderr
