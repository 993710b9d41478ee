"""Faults of real SSH hosts, with exact execution counts."""

import os
import signal
import time

import pytest

from tests.support.project import wait_until
from tests.support.workflows import checkpoints, file, rollback, step, workflow

SMALL = {"ResourceRequirement": {"coresMin": 0.1, "ramMin": 8}}


def chain(lab, *scripts):
    """Steps s0, s1, ... that each run their script, and then add their name to the text."""
    steps, source = {}, "data"
    for number, script in enumerate(scripts):
        steps[f"s{number}"] = step(
            lab.tool(f"s{number}", f'{script}\ncat "$1"; echo s{number}', {"f": "File"}), f=source
        )
        source = f"s{number}/out"
    return workflow({"data": "File"}, steps, out=source)


def configure(project, process, hosts, bindings=None, inputs=None, ssh=None, **sections):
    """`bindings` gives a deployment, or several, for each step path."""
    project.configure(
        process,
        {"data": file(project.write("data.txt", "data\n"))} if inputs is None else inputs,
        [
            {"step": path, "target": [{"deployment": name} for name in names.split()]}
            for path, names in (bindings or {"/": "a"}).items()
        ],
        deployments={name: each.deployment(**ssh or {}) for name, each in hosts.items()},
        **sections,
    )


def copies(project):
    return [path for path in (project / "checkpoints").glob("??/*/*") if ".part" not in str(path)]


@pytest.mark.parametrize(
    ("wipe", "sections", "executions"),
    [
        (False, {}, {"s0": 1, "s1": 1, "s2": 1, "s3": 2}),
        (True, {}, {"s0": 2, "s1": 2, "s2": 2, "s3": 2}),
        (True, checkpoints(), {"s0": 1, "s1": 1, "s2": 1, "s3": 2}),
    ],
    ids=["intact", "wiped, three steps deep", "wiped, with checkpoints"],
)
def test_a_restart(project, lab, start_host, wipe, sections, executions):
    configure(
        project, chain(lab, "", "", "", "gate last"), {"a": (a := start_host())}, **rollback(max_retries=1), **sections
    )
    running = project.start("run")
    lab.wait_at("last")
    wait_until(lambda: not sections or len(copies(project)) == 3)
    a.restart(wipe)
    lab.open("last")
    assert running.finish().text("out") == "data\ns0\ns1\ns2\ns3\n"
    assert lab.executions == executions


def test_a_restart_with_no_failure_manager_fails_and_resume_redoes_what_was_lost(project, lab, start_host):
    configure(project, chain(lab, "", "", "gate last"), {"a": (a := start_host())}, {"/s1": "a", "/s2": "a"})
    running = project.start("run")
    lab.wait_at("last")
    a.restart(wipe=True)
    assert "Job /s2 failed on a" in running.finish(6).stderr
    lab.open("last")
    project.streamflow("resume", "last")
    assert lab.executions == {"s0": 1, "s1": 2, "s2": 2}


def scatter(lab, second):
    first = lab.tool("first $1", 'echo "$1"', {"n": "int"}, requirements=SMALL)
    second = lab.tool("second $1", f'{second}\ncat "$2"', {"n": "int", "f": "File"}, requirements=SMALL)
    steps = {"first": step(first, "n", n="ns"), "second": step(second, ["n", "f"], n="ns", f="first/out")}
    steps["second"]["scatterMethod"] = "dotproduct"
    return workflow({"ns": "int[]"}, steps, out="second/out")


def test_losing_one_element_does_not_redo_its_siblings(project, lab, start_host):
    process = scatter(lab, 'if [ "$1" = 1 ] && once x; then rm "$(readlink "$2")"; exit 1; fi')
    configure(project, process, {"a": start_host()}, inputs={"ns": [0, 1, 2]}, **rollback(max_retries=1))
    assert project.streamflow("run").text("out") == ["0\n", "1\n", "2\n"]
    assert {name for name, count in lab.executions.items() if count > 1} == {"first 1", "second 1"}


def test_many_consumers_cost_their_producer_one_retry(project, lab, start_host):
    use = lab.tool("use", 'gate "$1"; cat "$2"', {"n": "int", "f": "File"}, requirements=SMALL)
    steps = {"make": step(lab.tool("make", "echo made")), "use": step(use, "n", n="ns", f="make/out")}
    process = workflow({"ns": "int[]"}, steps, out="use/out")
    configure(project, process, {"a": (a := start_host())}, inputs={"ns": list(range(6))}, **rollback(max_retries=1))
    running = project.start("run")
    for n in range(6):
        lab.wait_at(n)
    a.restart(wipe=True)
    lab.open(*range(6))
    assert running.finish().text("out") == ["made\n"] * 6
    assert lab.executions == {"make": 2, "use": 12}


def test_two_hosts_lost_at_once(project, lab, start_host):
    hosts = {"a": start_host("a"), "b": start_host("b")}
    process = chain(lab, "", "", "", "gate last")
    configure(project, process, hosts, {"/s1": "a", "/s2": "b", "/s3": "a"}, **rollback(max_retries=1))
    running = project.start("run")
    lab.wait_at("last")
    for each in hosts.values():
        each.stop(wipe=True)
    lab.open("last")
    for each in hosts.values():
        each.start()
    assert running.finish().text("out") == "data\ns0\ns1\ns2\ns3\n"
    assert lab.executions == {"s0": 1, "s1": 2, "s2": 2, "s3": 2}


def test_a_loss_during_recovery(project, lab, start_host):
    process = chain(lab, "", "once first || gate again", "gate last")
    configure(project, process, {"a": (a := start_host())}, **rollback(max_retries=2))
    running = project.start("run")
    for gate in ("last", "again"):
        lab.wait_at(gate)
        a.restart(wipe=True)
    lab.open("last", "again")
    assert running.finish().text("out") == "data\ns0\ns1\ns2\n"
    assert lab.executions == {"s0": 3, "s1": 3, "s2": 2}


def test_a_final_output_lost_before_delivery_is_made_again(project, lab, start_host):
    steps = {"far": step(lab.tool("far", "echo far")), "near": step(lab.tool("near", "gate near"))}
    configure(
        project,
        workflow({}, steps, out="far/out"),
        {"a": (a := start_host())},
        {"/far": "a"},
        {},
        **rollback(max_retries=1),
    )
    running = project.start("run")
    lab.wait_at("near")
    wait_until(lambda: project.jobs().get("/far", {}).get("status") == "succeeded")
    a.restart(wipe=True)
    lab.open("near")
    assert running.finish().text("out") == "far\n"
    assert lab.executions == {"far": 2, "near": 1}


def test_a_host_that_is_back_within_the_delay_loses_nothing(project, lab, start_host):
    sections = rollback(max_retries=1, retry_delay=6)
    configure(project, chain(lab, "", "gate last"), {"a": (a := start_host())}, ssh={"reconnectTimeout": 1}, **sections)
    running = project.start("run")
    lab.wait_at("last")
    a.stop()
    lab.open("last")
    wait_until(lambda: "Retry 1 of 1" in running.stderr.read_text())
    a.start()
    running.finish()
    assert lab.executions == {"s0": 1, "s1": 2}


def test_retries_go_to_another_target_and_the_host_is_used_again_when_it_is_back(project, lab, start_host):
    hosts = {"a": start_host("a"), "b": start_host("b")}
    process = chain(lab, "", "gate one", "")
    bindings = {"/": "a b", "/s2": "a"}
    configure(project, process, hosts, bindings, ssh={"reconnectTimeout": 1}, **rollback(max_retries=1))
    running = project.start("run")
    lab.wait_at("one")
    hosts["a"].stop()
    lab.wait_at("one")
    hosts["a"].start()
    lab.open("one")
    running.finish()
    places = {name: [attempt["location"] for attempt in job["attempts"]] for name, job in project.jobs().items()}
    assert places == {"/s0": ["a", "b"], "/s1": ["a", "b"], "/s2": ["a"]}


def test_a_dead_host_does_not_burn_the_budget(project, lab, start_host):
    configure(
        project,
        chain(lab, "gate one"),
        {"a": (a := start_host())},
        ssh={"reconnectTimeout": 1},
        **rollback(max_retries=1),
    )
    running = project.start("run")
    lab.wait_at("one")
    a.stop()
    lab.open("one")
    wait_until(lambda: "Retry 1 of 1" in running.stderr.read_text())
    time.sleep(3)
    a.start()
    running.finish()
    assert lab.executions == {"s0": 2}


def test_a_job_that_outlasts_an_outage_is_adopted_not_doubled(project, lab, start_host):
    a = start_host(relayed=True)
    configure(project, chain(lab, "gate one"), {"a": a}, ssh={"reconnectTimeout": 1}, **rollback(max_retries=1))
    running = project.start("run")
    lab.wait_at("one")
    a.relay.accepting = False
    a.relay.cut()
    wait_until(lambda: "Retry 1 of 1" in running.stderr.read_text())
    a.relay.accepting = True
    lab.open("one")
    running.finish()
    assert lab.executions == {"s0": 1}


@pytest.mark.everything
@pytest.mark.parametrize("how", ["retried elsewhere", "cancelled"])
def test_a_job_given_up_while_its_host_was_away_is_killed_by_the_next_runner(project, lab, start_host, how):
    hosts = {"a": (a := start_host("a", relayed=True)), "b": start_host("b")}
    process = chain(lab, "if once first; then gate forever; fi; gate second")
    ssh = {"reconnectTimeout": 1 if how == "retried elsewhere" else 600}
    configure(project, process, hosts, {"/": "a b"}, ssh=ssh, **rollback(max_retries=1))
    running = project.start("run")
    lab.wait_at("forever")
    a.relay.accepting = False
    a.relay.cut()
    if how == "retried elsewhere":
        lab.wait_at("second")
    running.signal(signal.SIGTERM if how == "retried elsewhere" else signal.SIGINT)
    running.finish(None)
    a.relay.accepting = True
    lab.open("second")
    project.streamflow("resume", "last")
    assert lab.executions == {"s0": 2}
    assert not any("gate forever" in line for line in a.commands())


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP])
def test_resume_adopts_jobs_that_are_running_or_have_finished(project, lab, start_host, number):
    configure(project, scatter(lab, 'gate "$1"; touch "$LAB/done-$1"'), {"a": start_host()}, inputs={"ns": [0, 1]})
    running = project.start("run")
    lab.wait_at(0), lab.wait_at(1)
    running.signal(number)
    running.finish(None)
    lab.open(0)
    wait_until((lab.folder / "done-0").exists)
    resumed = project.start("resume", "last")
    wait_until(lambda: project.jobs()["/second/0"]["status"] == "succeeded")
    lab.open(1)
    assert resumed.finish().text("out") == ["0\n", "1\n"]
    assert set(lab.executions.values()) == {1}


def test_a_full_disk_during_an_upload_never_gives_a_short_file(project, lab, start_host):
    big = project.write("big", os.urandom(6 * 2**20))
    configure(project, chain(lab, ""), {"a": start_host(disk=4)}, inputs={"data": file(big)}, **rollback(max_retries=1))
    assert "No space left" in project.streamflow("run", code=1).stderr
    assert lab.executions == {}
    assert not (project / "out.txt").exists()


def test_an_unreachable_host_leaves_an_earlier_result_alone(project, lab, start_host):
    configure(project, chain(lab, "", ""), {"a": (a := start_host())}, {"/s0": "a"}, ssh={"retries": 1})
    project.streamflow("run")
    a.stop()
    assert a.address in project.streamflow("run", code=6).stderr
    assert ((project / "out.txt").read_text(), lab.executions) == ("data\ns0\ns1\n", {"s0": 1, "s1": 1})


def test_sshd_killed_during_an_upload(project, lab, start_host):
    a = start_host(relayed=True)
    data = file(project.write("big", os.urandom(2**23)))
    process = workflow(
        {"data": "File"}, {"s": step(lab.tool("s", 'wc -c < "$1"', {"f": "File"}), f="data")}, out="s/out"
    )
    configure(project, process, {"a": a}, inputs={"data": data})
    a.relay.delay, a.relay.cut_at = 0.02, 2**21
    running = project.start("run")
    wait_until(lambda: a.relay.sent > 2**20)
    a.restart()
    assert (running.finish().text("out").strip(), lab.executions) == (str(2**23), {"s": 1})


def test_a_job_that_fills_the_work_folder_does_not_doom_its_retry_or_its_sibling(project, lab, start_host):
    script = 'if once fill; then cat /dev/zero > filler; fi; head -c 1000000 /dev/zero; echo "$1"'
    tool = lab.tool("work $1", script, {"n": "int"}, requirements={"ResourceRequirement": {"coresMin": 0.1}})
    process = workflow({"ns": "int[]"}, {"work": step(tool, "n", n="ns")}, out="work/out")
    configure(
        project, process, {"a": start_host(disk=8)}, inputs={"ns": [0, 1]}, **rollback(max_retries=2, retry_delay=1)
    )
    assert [text[-2:] for text in project.streamflow("run").text("out")] == ["0\n", "1\n"]


def test_a_fork_uses_data_left_on_a_host_and_moves_none_of_it(project, lab, start_host):
    a = start_host(relayed=True)
    load = lab.tool("load", 'cat "$1"', {"f": "File"})
    pick = lab.tool("pick", 'cat "$2" "$3" | wc -c; echo "$1"', {"n": "int", "f": "File", "g": "File"})
    steps = {"load": step(load, f="data"), "pick": step(pick, n="n", f="load/out", g="data")}
    inputs = {"data": file(project.write("big", os.urandom(2**22))), "n": 1}
    configure(project, workflow({"data": "File", "n": "int"}, steps, out="pick/out"), {"a": a}, inputs=inputs)
    project.streamflow("run")
    moved = a.relay.sent + a.relay.received
    for n in (2, 3):
        assert project.streamflow("fork", "last", "streamflow.yml", "--n", n).text("out").split() == [
            str(2**23),
            str(n),
        ]
    assert a.relay.sent + a.relay.received - moved < 2**20
    assert lab.take() == {"load": 1, "pick": 3}
    a.restart(wipe=True)
    project.streamflow("fork", "last", "streamflow.yml", "--n", 4)
    assert lab.take() == {"load": 1, "pick": 1}


def test_a_script_on_a_hosts_path_counts_in_a_fork(project, lab, start_host):
    a = start_host()
    a.run("printf '#!/bin/sh\\necho one\\n' > mine; chmod +x mine")
    configure(project, lab.tool("", "") | {"baseCommand": f"{a.home}/mine"}, {"a": a}, inputs={})
    project.streamflow("run")
    project.streamflow("fork", "last", "streamflow.yml")
    assert project.jobs()["/"]["status"] == "reused"
    a.run("sed -i s/one/two/ mine")
    assert project.streamflow("fork", "last", "streamflow.yml").text("out") == "two\n"
