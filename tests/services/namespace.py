"""Network, mount and process namespaces for the daemons of one service, with loopback as the only interface."""

import os
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path


class Namespace:
    """A service as a context manager. A subclass starts its daemons in `boot`; they all end with the namespace.

    Clients need only `env`, whose PATH leads to stand-ins that enter the namespace.
    """

    programs = ()
    """What must be installed, besides util-linux and iproute2."""

    def __init__(self):
        # Not under pytest's folder: the path of a socket may have only 107 bytes.
        self.folder = Path(tempfile.mkdtemp(prefix=f"sf-{type(self).__name__.lower()}-"))
        (self.folder / "bin").mkdir()
        self.env = {"PATH": f"{self.folder}/bin:{os.environ['PATH']}"}
        self._processes = []

    def __enter__(self):
        try:
            self._open()
            self.boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _open(self):
        # The first process reaps orphans, and ends, with all the others, when we do and its input closes.
        first = "ip link set lo up && mount -t tmpfs tmpfs /run && echo ready && read _"
        unshare = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
        holder = subprocess.Popen([*unshare, "bash", "-c", first], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._processes.append(holder)
        assert holder.stdout.readline() == b"ready\n"
        self.network = ["nsenter", f"--target={holder.pid}", "--net"]
        self.enter = [*self.network, "--mount", "--uts", f"--pid=/proc/{holder.pid}/ns/pid_for_children"]

    def boot(self):
        raise NotImplementedError

    def shell(self, script):
        """Run a script inside."""
        return self.call(*self.enter, "sh", "-ec", script)

    def daemon(self, *argv):
        with (self.folder / f"{argv[0]}.log").open("ab") as log:
            command = [*self.enter, *map(str, argv)]
            environment = {**os.environ, **self.env, "PATH": os.environ["PATH"], "HOME": str(self.folder)}
            self._processes.append(
                subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
            )

    def stand_in(self, program, prefix):
        path = self.folder / "bin" / program
        path.write_text(f'#!/bin/sh\nexec {shlex.join([*prefix, shutil.which(program)])} "$@"\n')
        path.chmod(0o755)

    def call(self, *argv, check=True):
        """Run a client, and return what it printed, or None if it failed and `check` is off."""
        result = subprocess.run(
            list(map(str, argv)), env=os.environ | self.env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert result.returncode == 0 or not check, f"{argv}: {result.stderr}"
        return result.stdout if result.returncode == 0 else None

    def wait_for(self, *argv):
        """Wait until a client succeeds."""
        deadline = time.monotonic() + 120
        while self.call(*argv, check=False) is None:
            if time.monotonic() > deadline:
                logs = [f"{log.name}:\n{log.read_text()[-1500:]}" for log in self.folder.glob("*.log")]
                raise AssertionError("\n".join([f"{argv} never succeeded", *logs]))
            time.sleep(0.05)
