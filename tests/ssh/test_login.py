import os
import pty
import select
import shutil
import subprocess

import pytest

from tests.services.sshd import free_port, make_key
from tests.ssh.support import Gate, on, run, scatter, tool
from tests.support.project import BIN, wait_until

WHERE = tool("pwd")
TRANSPORTS = ["asyncssh", "openssh"]


@pytest.fixture(autouse=True)
def system_ssh(project, home):
    """`ssh` ignores $HOME, so the runner finds one that reads the test's settings."""
    (home / ".ssh/config").touch()
    (home / "bin").mkdir()
    (home / "ssh_config").write_text(f"UserKnownHostsFile {home}/.ssh/known_hosts\nInclude {home}/.ssh/config\n")
    (home / "bin/ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {home}/ssh_config "$@"\n')
    (home / "bin/ssh").chmod(0o755)
    project.env["PATH"] = f"{home}/bin:{project.env['PATH']}"


def ssh(*nodes, **config):
    return {"type": "ssh", "config": {"nodes": list(nodes), "retryDelay": 0, **config}}


def keyless(host, **config):
    return ssh(host.address, username="root", checkHostKey=False, **config)


def assert_runs_on(project, host, deployment):
    on(project, deployment, WHERE)
    assert run(project).text("out").startswith(f"{host.home}/.streamflow/work/")


def failure(project, deployment):
    on(project, deployment, WHERE)
    return run(project, code=6).stderr


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_name_from_ssh_config_is_enough(project, home, start_host, transport):
    gateway, host = start_host("gateway"), start_host()
    (home / ".ssh/known_hosts").write_text(gateway.known_hosts_line + host.known_hosts_line)
    (home / ".ssh/config").write_text(f"Include {home}/.ssh/more\nHost *\n User root\n IdentityFile {home}/absent\n")
    (home / ".ssh/more").write_text(
        f"Host inside\n HostName 127.0.0.1\n Port {host.port}\n IdentityFile {host.key}\n ProxyJump door\n"
        f"Host door\n HostName 127.0.0.1\n Port {gateway.port}\n IdentityFile {gateway.key}\n"
    )
    assert_runs_on(project, host, ssh("inside", transport=transport))
    assert "Accepted publickey" in gateway.log


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_tunnel_has_its_own_login(project, start_host, transport):
    gateway, host = start_host("gateway"), start_host()
    assert_runs_on(project, host, host.deployment(tunnel=gateway.node(), transport=transport))
    assert "Accepted publickey" in gateway.log


def test_a_dead_jump_host_is_named(project, host):
    dead = f"127.0.0.1:{free_port()}"
    assert f"jump host {dead}: Connection refused" in failure(project, host.deployment(tunnel=dead))


def test_the_agent_is_used_before_an_encrypted_key(project, home, host):
    make_key(home / ".ssh/id_ed25519", "never asked")
    project.env["SSH_AUTH_SOCK"] = socket = str(home / "agent")
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
        try:
            wait_until(lambda: os.path.exists(socket))
            subprocess.run(["ssh-add", "-q", host.key], env=project.env, check=True)
            assert_runs_on(project, host, keyless(host))
        finally:
            agent.terminate()


def test_an_encrypted_key(project, host):
    key = make_key(project / "key", "open sesame")
    shutil.copy(f"{key}.pub", host.authorized_keys)
    deployment = keyless(host, sshKey="key", sshKeyPassphraseFile="phrase")
    project.write("phrase", b"\xef\xbb\xbfopen sesame\r\n")
    assert_runs_on(project, host, deployment)
    project.write("phrase", "wrong\n")
    assert "passphrase" in failure(project, deployment).lower()


def test_a_password_and_a_wrong_one_that_is_tried_once(project, start_host):
    host = start_host(password="pass word")
    project.write("password", "pass word\n")
    assert_runs_on(project, host, keyless(host, passwordFile="password"))
    project.write("password", "wrong\n")
    assert "refused the login" in failure(project, keyless(host, passwordFile="password"))
    assert host.log.count("Failed password") == 1


def test_a_one_time_code_is_asked_once(project, tmp_path, start_host):
    folder = tmp_path / "lab"
    folder.mkdir()
    # The secret of RFC 4226's examples, whose first code is 755224.
    (folder / "codes").write_text(f"HOTP root - {b'12345678901234567890'.hex()}\n")
    (folder / "pam").write_text(
        f"auth required pam_oath.so usersfile={folder}/codes\naccount required pam_permit.so\n"
        "session required pam_permit.so\n"
    )
    options = ["UsePAM yes", "KbdInteractiveAuthentication yes", "AuthenticationMethods publickey,keyboard-interactive"]
    host = start_host(options=options, files={"/etc/pam.d/sshd": folder / "pam"})
    deployments = {"lab": host.deployment(), "again": {**host.deployment(), "lazy": False}}
    bindings = [{"step": "/", "target": {"deployment": "lab"}}]
    project.configure(scatter("echo $1"), {"n": list(range(20))}, bindings, deployments=deployments)
    assert "no terminal to ask" in run(project, code=6).stderr

    screen, terminal = pty.openpty()
    argv = ["setsid", "--ctty", BIN / "streamflow", "run", "--quiet"]
    with subprocess.Popen(argv, cwd=project.path, env=project.env, stdin=terminal, stdout=subprocess.DEVNULL) as runner:
        shown = b""
        try:
            while runner.poll() is None:
                if select.select([screen], [], [], 0.1)[0]:
                    shown += (text := os.read(screen, 4096))
                    if b"One-time password" in text:
                        os.write(screen, b"755224\n")
        finally:
            runner.kill()
            os.close(screen)
            os.close(terminal)
    assert runner.returncode == 0
    assert shown.count(b"One-time password") == 1
    assert b"755224" not in shown


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_an_unknown_or_changed_host_key_says_what_to_do(project, home, host, transport):
    deployment = ssh(host.address, username="root", sshKey=str(host.key), transport=transport)
    message = failure(project, deployment)
    assert "is not known" in message
    assert f"ssh -p {host.port} root@127.0.0.1" in message
    make_key(home / "other")
    (home / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{host.port} {(home / 'other.pub').read_text()}")
    message = failure(project, deployment)
    assert "has changed" in message
    assert f"ssh-keygen -R '[127.0.0.1]:{host.port}'" in message
    assert "Accepted" not in host.log


def test_ssh_config_can_turn_the_host_key_check_off(project, home, host):
    (home / ".ssh/config").write_text("Host 127.0.0.1\n StrictHostKeyChecking no\n UserKnownHostsFile /dev/null\n")
    assert_runs_on(project, host, ssh(host.address, username="root", sshKey=str(host.key)))


def test_the_system_client_uses_an_existing_master(project, home, host):
    (home / ".ssh/config").write_text(f"ControlPath {home}/m\n")
    argv = [home / "bin/ssh", "-MN", "-oStrictHostKeyChecking=no", "-i", host.key, "-p", str(host.port), "127.0.0.1"]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL) as master:
        try:
            wait_until((home / "m").exists)
            assert_runs_on(project, host, ssh(host.address, transport="openssh"))
            assert master.poll() is None
        finally:
            master.terminate()
    assert host.log.count("Accepted") == 1


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_an_unreachable_node_fails_the_run_with_its_name(project, host, transport):
    dead = f"127.0.0.1:{free_port()}"
    project.write("results/out.txt", "earlier")
    message = failure(project, host.deployment(nodes=[host.address, dead], retries=2, transport=transport))
    assert f"lab/{dead}" in message
    assert "Connection refused" in message
    assert "2 times" in message
    assert (project / "results/out.txt").read_text() == "earlier"


def test_an_account_without_a_shell_gives_the_servers_reason(project, start_host):
    on(project, start_host(options=["ForceCommand internal-sftp"]).deployment(retries=1), tool("true"))
    assert "sftp connections only" in run(project, code=None).stderr


def test_a_silent_host_times_out(project, start_host):
    host = start_host(relayed=True)
    host.relay.delay = 1000
    assert "timed out" in failure(project, host.deployment(connectTimeout=0.3, retries=1))


@pytest.mark.parametrize(("sessions", "connections"), [(10, 1), (2, 1), (1, None)])
def test_many_jobs_keep_within_the_servers_sessions(project, start_host, sessions, connections):
    host = start_host(options=[f"MaxSessions {sessions}"])
    gate, jobs = Gate(host), 15
    on(project, host.deployment(), scatter(f"{gate.script}; echo $1", cores=0.1), {"n": list(range(jobs))})
    runner = project.start("run")
    gate.reached(min(jobs, 10 * int(host.run("nproc"))))
    gate.open()
    assert runner.finish().text("out") == [f"{n}\n" for n in range(jobs)]
    assert connections in (None, host.log.count("Accepted"))
