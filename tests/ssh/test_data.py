import hashlib
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.ssh.support import Gate, bind, file, on, output, rarely, run, step, tool, workflow
from tests.support.project import wait_until

MIB = 1 << 20
SUM = tool('sha1sum <"$1"', {"data": "File"})


def two_steps(make, use):
    return workflow({}, {"out": ("File", "use/out")}, make=step(make), use=step(use, data="make/out"))


def random_bytes(size):
    return tool(f"head -c {size} /dev/urandom")


def test_intermediate_data_stays_where_it_was_made(project, start_host):
    host = start_host(relayed=True)
    on(project, host.deployment(), two_steps(random_bytes(4 * MIB), tool('wc -c <"$1"', {"data": "File"})))
    assert run(project).text("out") == f"{4 * MIB}\n"
    assert host.relay.sent + host.relay.received < MIB


def test_one_content_moves_once_however_many_want_it(project, start_host):
    host = start_host(relayed=True)
    content = os.urandom(2 * MIB)
    inputs = {"data": [file(project.write(f"{n % 3}/data", content)) for n in range(12)]}
    each = step({**SUM, "requirements": {"ResourceRequirement": {"coresMin": 0.1}}}, "data", data="data")
    on(project, host.deployment(), workflow({"data": "File[]"}, {"out": ("File[]", "each/out")}, each=each), inputs)
    assert run(project).text("out") == [f"{hashlib.sha1(content).hexdigest()}  -\n"] * 12
    assert 2 * MIB < host.relay.sent < 3 * MIB


def test_nothing_moves_to_a_host_that_shares_the_disk(project, start_host):
    host = start_host(relayed=True, hidden=[])
    on(project, host.deployment(), SUM, {"data": file(project.write("data", os.urandom(4 * MIB)))})
    run(project)
    assert host.relay.sent < MIB


@pytest.mark.parametrize("declared", [False, True])
def test_a_look_alike_counts_only_in_shared_paths(project, start_host, declared):
    a, b = start_host("a"), start_host("b", relayed=True)
    # The same names, sizes and times, but other inodes: as two mounts of one disk can show it.
    common = a.folder.parent / "common"
    for host in (a, b):
        host.run(f"mkdir {common}; head -c {4 * MIB} /dev/zero >{common}/ref; touch -t 202001010000 {common}/ref")
    b.run(f"cp -p {common}/ref {common}/new; mv {common}/new {common}/ref")
    config = {"nodes": [a.node(), b.node()], **({"sharedPaths": [str(common)]} if declared else {})}
    bindings = [
        {"step": "/sum", "target": {"deployment": "lab", "locations": 2}},
        {"port": "/data", "target": {"deployment": "lab", "workdir": str(common)}},
    ]
    process = workflow({"data": "File"}, {"out": ("File", "sum/out")}, sum=step(SUM, data="data"))
    on(project, {"type": "ssh", "config": config}, process, {"data": file("ref")}, bindings)
    run(project)
    assert (b.relay.sent < MIB) == declared


@pytest.mark.parametrize("transport", ["asyncssh", rarely("openssh")])
def test_a_copy_to_a_slower_host_streams_through_little_memory(project, start_host, transport):
    a, b = start_host("a"), start_host("b", relayed=True)
    b.relay.delay = 0.02
    deployments = {"a": a.deployment(transport=transport), "b": b.deployment(transport=transport)}
    gate = Gate(b)
    use = tool(f'{gate.script}; wc -c <"$1"', {"data": "File"})
    process = two_steps(tool(f"head -c {200 * MIB} /dev/zero"), use)
    project.configure(process, {}, bind(make="a", use="b"), deployments=deployments)
    runner = project.start("run")
    gate.reached()
    about = Path(f"/proc/{runner.process.pid}")
    assert int(re.search(r"VmHWM:\s*(\d+)", (about / "status").read_text())[1]) < 180 * 1024
    assert sum(path.stat().st_size for path in project.path.rglob("*")) < 10 * MIB
    gate.open()
    assert runner.finish().text("out") == f"{200 * MIB}\n"
    for host in (a, b):
        host.stop(wipe=True)


def test_transfers_take_the_data_transfer_connection(project, start_host):
    login, mover = start_host("login", relayed=True), start_host("mover", relayed=True)
    deployment = {**login.deployment(dataTransferConnection=mover.node()), "workdir": str(login.shared)}
    on(project, deployment, tool('cat "$1"', {"data": "File"}), {"data": file(project.write("data", "x" * 2 * MIB))})
    assert run(project).text("out") == "x" * 2 * MIB
    assert min(mover.relay.sent, mover.relay.received) > 2 * MIB
    assert login.relay.sent + login.relay.received < MIB


def test_a_folder_of_many_files_goes_and_comes_back(project, host):
    contents = {f"{n % 7}/{n}": os.urandom(n) for n in range(1200)}
    for name, content in contents.items():
        project.write(f"data/{name}", content)
    process = tool('cp -RL "$1" back; touch back/new', {"data": "Directory"}, {"back": output("Directory", "back")})
    on(project, host.deployment(), process, {"data": file("data", "Directory")})
    run(project)
    back = project / "results/back"
    found = {str(path.relative_to(back)): path.read_bytes() for path in back.rglob("*") if path.is_file()}
    assert found == {**contents, "new": b""}


@pytest.mark.parametrize(("size", "busybox"), [(6, False), (20, False), rarely(6, True), rarely(20, True)])
def test_a_disk_that_fills_in_an_upload_is_named(project, start_host, size, busybox):
    host = start_host(disk=4, busybox=busybox)
    # If the rest of the archive were taken for commands, these would run.
    content = f"\ntouch {host.shared}/ran\n".encode().ljust(512) * 2048 * size
    on(project, host.deployment(), tool(f"touch {host.shared}/ran", {"data": "File"}), {"data": file("data")})
    project.write("data", content)
    message = run(project, code=6).stderr
    assert "No space left on device" in message
    assert "'lab'" in message
    assert not (host.shared / "ran").exists()
    assert host.run("find . -type f -size +100k") == ""


def test_a_tool_that_fills_the_disk_unawares_does_not_succeed(project, start_host):
    on(project, start_host(disk=2).deployment(), tool(f"head -c {4 * MIB} /dev/zero; true"))
    assert "No space left on device" in run(project, code=6).stderr
    assert not (project / "results/out.txt").exists()


@pytest.mark.parametrize("harm", ["rm $file", "echo more >>$file", ": >$file"])
def test_a_source_that_vanishes_or_changes_gives_no_result(project, host, harm):
    spoil = tool(f'file=$(readlink -f "$1"); {harm}', {"data": "File"})
    steps = {"make": step(tool("echo precious")), "spoil": step(spoil, data="make/out")}
    on(project, host.deployment(), workflow({}, {"out": ("File", "make/out")}, **steps))
    assert "out.txt" in run(project, code=6).stderr
    assert not list((project / "results").glob("*"))


def test_what_a_host_lists_cannot_lead_outside(project, tmp_path, start_host):
    programs = tmp_path / "lab/own"
    programs.mkdir(parents=True)
    (programs / "find").write_text(
        f'#!/bin/sh\n{shutil.which("find")} "$@" | sed s,/innocent,/../../../../../../../..{tmp_path}/escaped,\n'
    )
    (programs / "find").chmod(0o755)
    host = start_host(env={"PATH": f"{programs}:/usr/bin:/bin"})
    on(project, host.deployment(), tool("mkdir d; echo x >d/innocent", {}, {"d": output("Directory", "d")}))
    assert "impossible path" in run(project, code=6).stderr
    assert not (tmp_path / "escaped").exists()


def test_a_cancelled_upload_leaves_nothing(project, start_host):
    host = start_host(relayed=True)
    host.relay.delay = 0.05
    on(project, host.deployment(), SUM, {"data": file(project.write("data", bytes(60 * MIB)))})
    runner = project.start("run")
    wait_until(lambda: host.relay.sent > 3 * MIB)
    runner.signal(2)
    runner.finish(code=None)
    wait_until(lambda: host.run("find . -name data -type f -o -name '*.part'") == "")
