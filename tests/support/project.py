"""Driving the installed commands as a user does."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.services.engines import hide_engines

BIN = Path(sys.executable).parent
REPOSITORY = Path(__file__).resolve().parents[2]


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def outputs(self):
        return json.loads(self.stdout)

    def text(self, port):
        """The content of a File output, or of each in an array."""
        value = self.outputs[port]
        if isinstance(value, list):
            return [Path(item["path"]).read_text() for item in value]
        return Path(value["path"]).read_text()


class Running:
    """A command in the background."""

    def __init__(self, argv, cwd, env, logs):
        self.stdout, self.stderr = logs.with_suffix(".out"), logs.with_suffix(".err")
        with self.stdout.open("wb") as stdout, self.stderr.open("wb") as stderr:
            self.process = subprocess.Popen(
                argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
            )

    def signal(self, number):
        self.process.send_signal(number)

    def finish(self, code=0, timeout=120):
        """Wait for the end. The exit code must be `code` (None allows any), and there must be no traceback."""
        try:
            self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"still running after {timeout} s:\n{self.stderr.read_text()}") from None
        result = Result(self.process.returncode, self.stdout.read_text(), self.stderr.read_text(errors="replace"))
        assert code is None or result.code == code, f"exit code {result.code}:\n{result.stderr}"
        for sign in ("Traceback (most recent call last)", "never retrieved", "never awaited", "Task was destroyed"):
            assert sign not in result.stderr, result.stderr
        return result


class Project:
    def __init__(self, path):
        self.path = path
        self.env = dict(os.environ)
        self._started = []
        path.mkdir(parents=True)
        # An engine that happens to be installed would try to pull the images that tools name.
        self.env["PATH"] = f"{hide_engines(path.parent / f'{path.name}-bin')}:{self.env['PATH']}"

    def __truediv__(self, name):
        return self.path / name

    def write(self, name, content):
        """Write text (dedented), bytes, or data (as JSON, which is also YAML)."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif isinstance(content, str):
            path.write_text(textwrap.dedent(content).lstrip("\n"))
        else:
            path.write_text(json.dumps(content, indent=1))
        return path

    def configure(self, workflow, inputs=None, bindings=(), docker=None, **sections):
        """Write main.cwl, inputs.yml and a streamflow.yml with the given top-level sections."""
        self.write("main.cwl", workflow)
        self.write("inputs.yml", inputs or {})
        config = {"file": "main.cwl", "settings": "inputs.yml", **({"docker": docker} if docker else {})}
        main = {"type": "cwl", "config": config, "bindings": list(bindings)}
        self.write("streamflow.yml", {"version": "v1.0", "workflows": {"main": main}, **sections})

    def start(self, *arguments, program="streamflow", cwd=None):
        logs = self.path.parent / f"{self.path.name}-command-{len(self._started)}"
        self._started.append(Running([BIN / program, *map(str, arguments)], cwd or self.path, self.env, logs))
        return self._started[-1]

    def streamflow(self, *arguments, code=0, cwd=None, timeout=120):
        return self.start(*arguments, cwd=cwd).finish(code, timeout)

    def cwl_runner(self, *arguments, code=0, cwd=None, timeout=120):
        return self.start(*arguments, program="cwl-runner", cwd=cwd).finish(code, timeout)

    def status(self, run="last"):
        return self.streamflow("status", "--json", "--all", run).outputs

    def jobs(self, run="last"):
        return {job["name"]: job for job in self.status(run)["jobs"]}

    def close(self):
        for running in self._started:
            running.process.terminate()
            try:
                running.process.wait(10)
            except subprocess.TimeoutExpired:
                running.process.kill()
                running.process.wait()


def wait_until(condition, timeout=60):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not true after {timeout} s"
        time.sleep(0.02)
    return value


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
