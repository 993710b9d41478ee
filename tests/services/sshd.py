"""Real OpenSSH servers on loopback, each with a disk of its own."""

import os
import select
import shlex
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

PROGRAMS = ("sshd", "ssh-keygen", "unshare", "nsenter")
PATH = "/usr/local/bin:/usr/bin:/bin"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def make_key(path, passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f", path], check=True)
    return path


class Sshd:
    """A host whose home folder, `home`, only it can see.

    `folder` holds its keys and settings. It sees each of `hidden` as an empty folder (by default, `folder`'s parent:
    the test's own), except for `shared`, which is for execution counters and gates.

    `disk` is the size of its disk in MiB, `shell` the login shell, `login_script` what that runs first, `busybox`
    leaves only BusyBox on PATH, `options` are lines for sshd_config, `env` is for its sessions, `files` maps
    system files to its own in `folder`, and `prefix` is a command under which it all starts. `relayed` puts a `Relay`
    before it, to cut, freeze or delay connections.
    """

    def __init__(
        self,
        folder,
        *,
        shared=None,
        hidden=None,
        disk=None,
        shell=None,
        login_script=None,
        busybox=False,
        password=None,
        options=(),
        env=None,
        files=None,
        prefix=(),
        relayed=False,
    ):
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.shared = Path(shared or self.folder.parent / "shared")
        self.hidden = [self.folder.parent] if hidden is None else list(hidden)
        self.process = None
        self._disk, self._prefix = disk, list(prefix)
        self._files = {"/etc/passwd": self.folder / "passwd", "/etc/shadow": self.folder / "shadow", **(files or {})}
        for path in (self.home, self.folder / "disk", self.shared):
            path.mkdir(parents=True, exist_ok=True)
        self.key = make_key(self.folder / "key")
        self.host_key = make_key(self.folder / "host_key")
        self.authorized_keys = Path(shutil.copy(f"{self.key}.pub", self.folder / "authorized_keys"))
        # Bound and never listening, it keeps the port for sshd: before it starts, and while it is stopped.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self._port = self._reservation.getsockname()[1]
        self.relay = Relay(self._port) if relayed else None
        self.port = self.relay.port if relayed else self._port
        self.address = f"127.0.0.1:{self.port}"
        self.login_script = login_script
        env = {"PATH": self._install_busybox() if busybox else PATH, **(env or {})}
        self._write_accounts(shell or "/bin/sh", password)
        settings = [
            *options,
            f"ListenAddress 127.0.0.1:{self._port}",
            f'HostKey "{self.host_key}"',
            f'AuthorizedKeysFile "{self.authorized_keys}"',
            f"PasswordAuthentication {'yes' if password else 'no'}",
            "KbdInteractiveAuthentication no",
            "PermitRootLogin yes",
            "StrictModes no",
            "UsePAM no",
            "PidFile none",
            "MaxStartups 100",
            "Subsystem sftp internal-sftp",
            "SetEnv " + " ".join(f'"{name}={value}"' for name, value in env.items()),
        ]
        (self.folder / "sshd_config").write_text("\n".join(settings) + "\n")

    def _install_busybox(self):
        programs = self.folder / "bin"
        programs.mkdir()
        subprocess.run([shutil.which("busybox"), "--install", "-s", programs], check=True)
        return programs

    def _write_accounts(self, shell, password):
        """Copies that only the server sees, in which root has this host's home folder, shell and password."""
        others = [line for line in Path("/etc/passwd").read_text().splitlines() if not line.startswith("root:")]
        (self.folder / "passwd").write_text("\n".join([f"root:x:0:0::{self.home}:{shell}", *others, ""]))
        hashed = password and subprocess.check_output(["openssl", "passwd", "-6", password], text=True).strip()
        (self.folder / "shadow").write_text(f"root:{hashed or '*'}:19000:0:99999:7:::\n")

    def start(self):
        folder, home, shared = (shlex.quote(str(path)) for path in (self.folder, self.home, self.shared))
        # Each stays reachable through its descriptor once a parent is covered.
        script = [f"set -e; mkdir -p /run/sshd; exec 3<{folder} 4<{shared}"]
        script += [f"mount -t tmpfs tmpfs {shlex.quote(str(path))}" for path in self.hidden]
        script += [
            f"mkdir -p {folder} {shared}",
            f"mount --no-canonicalize --bind /proc/self/fd/3 {folder}",
            f"mount --no-canonicalize --bind /proc/self/fd/4 {shared}",
            f"mount {f'-t tmpfs -o size={self._disk}m' if self._disk else '--bind'} {folder}/disk {home}",
            *(shlex.join(["mount", "--bind", str(own), path]) for path, own in self._files.items()),
            f"exec {shutil.which('sshd')} -D -E {folder}/log -f {folder}/sshd_config 3<&- 4<&-",
        ]
        if self.login_script:
            script.insert(-1, f"printf %s {shlex.quote(self.login_script)} | tee {home}/.bashrc >{home}/.cshrc")
        argv = [*self._prefix, "unshare", "-mpf", "--mount-proc", "--kill-child", "sh", "-c", "\n".join(script)]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(argv, cwd="/", stdin=subprocess.DEVNULL, stderr=log, start_new_session=True)
        deadline = time.monotonic() + 30
        while not self._listening():
            assert self.process.poll() is None and time.monotonic() < deadline, f"sshd did not start: {self.log}"
            time.sleep(0.01)
        return self

    def _listening(self):
        # Not by connecting, since `prefix` may have put it in another network.
        with suppress(OSError):
            return (
                f"0100007F:{self._port:04X} 00000000:0000 0A" in Path(f"/proc/{self.process.pid}/net/tcp").read_text()
            )

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def pid(self):
        """Of sshd, which is the first process of the host."""
        pid = self.process.pid
        while Path(f"/proc/{pid}/comm").read_text() != "sshd\n":
            pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])
        return pid

    def stop(self, wipe=False):
        """Like a power cut: every process of the host ends. A small disk is always wiped."""
        if self.process:
            os.kill(self.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None
        if wipe:
            shutil.rmtree(self.folder / "disk")
            (self.folder / "disk").mkdir()

    def restart(self, wipe=False):
        self.stop(wipe)
        self.start()

    def close(self):
        self.stop()
        self._reservation.close()
        if self.relay:
            self.relay.close()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()

    def run(self, script):
        """The output of a shell script run on the host, in its home folder."""
        script = f"cd {shlex.quote(str(self.home))}; {script}"
        argv = ["nsenter", "-t", str(self.pid), "-m", "-p", "sh", "-c", script]
        return os.fsdecode(subprocess.run(argv, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL).stdout)

    def commands(self):
        """The command line of each process on the host."""
        lines = []
        for path in Path(f"/proc/{self.pid}/root/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                lines.append(os.fsdecode(path.read_bytes().replace(b"\0", b" ")).strip())
        return [line for line in lines if line]

    @property
    def known_hosts_line(self):
        return f"[127.0.0.1]:{self.port} {Path(f'{self.host_key}.pub').read_text()}"

    def node(self, **options):
        """An entry of `nodes`, or a `tunnel`."""
        return {"hostname": self.address, "username": "root", "sshKey": str(self.key), "checkHostKey": False, **options}

    def deployment(self, **config):
        """An entry of `deployments`."""
        login = self.node()
        return {"type": "ssh", "config": {"nodes": [login.pop("hostname")], **login, "retryDelay": 0, **config}}


class Relay:
    """Forwards a loopback port, as a network that can fail."""

    def __init__(self, target):
        self.delay = 0
        """Seconds added in each direction, for new connections."""
        self.accepting = True
        self.connections = 0
        self.sent = self.received = 0
        """Bytes to the host, and from it."""
        self.cut_at = None
        """Cut once, when this many bytes have crossed in all."""
        self._target = target
        self._sockets, self._frozen = [], set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                server = socket.socket()
                if not self.accepting or server.connect_ex(("127.0.0.1", self._target)):
                    client.close()
                    server.close()
                    continue
                self.connections += 1
                self._sockets += [client, server]
                for ends in ((client, server, "sent"), (server, client, "received")):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._forward, args=ends, daemon=True).start()

    def _forward(self, source, destination, counter):
        queue, delay, is_open = [], self.delay, True
        with suppress(OSError, ValueError):
            while (is_open or queue) and source.fileno() >= 0:
                wait = min(1, max(0, queue[0][0] - time.monotonic())) if queue else 1
                if select.select([source] if is_open else [], [], [], wait)[0]:
                    is_open = bool(data := source.recv(1 << 18))
                    queue.append((time.monotonic() + delay, data))
                if source in self._frozen:
                    return
                while queue and queue[0][0] <= time.monotonic():
                    destination.sendall(data := queue.pop(0)[1])
                    setattr(self, counter, getattr(self, counter) + len(data))
                    if self.cut_at and self.sent + self.received >= self.cut_at:
                        self.cut_at = None
                        self.cut()
        with suppress(OSError):
            destination.shutdown(socket.SHUT_RDWR)

    def cut(self):
        """End the present connections."""
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def freeze(self):
        """The present connections stay open, and carry nothing more."""
        self._frozen.update(self._sockets)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()
        for each in (self._listener, *self._sockets):
            each.close()
