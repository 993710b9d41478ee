"""Timing one command, from the start of its process to its end."""

import os
import re
import select
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Measurement:
    seconds: float
    peak_memory: int
    """Of the runner's own process, in bytes."""
    exit_code: int | None
    """None if it was stopped at the time limit."""
    stdout: Path
    stderr: Path


def measure(argv, folder, env, timeout):
    stdout, stderr = folder / "stdout", folder / "stderr"
    os.sync()  # So that no command pays for what the one before it wrote.
    with stdout.open("wb") as out, stderr.open("wb") as err:
        start = time.perf_counter()
        process = subprocess.Popen(
            argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True
        )
    handle, peak, ended = os.pidfd_open(process.pid), 0, False
    try:
        while not ended and time.perf_counter() - start < timeout:
            peak = _peak_memory(process.pid) or peak
            ended = bool(select.select([handle], [], [], 0.02)[0])
        seconds = time.perf_counter() - start
    finally:
        if not ended:
            # As Ctrl-C would, so that it can end its remote jobs.
            os.killpg(process.pid, signal.SIGINT)
            select.select([handle], [], [], 15)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        os.close(handle)
        process.wait()
    return Measurement(seconds, peak, process.returncode if ended else None, stdout, stderr)


def _peak_memory(pid):
    # Not `ru_maxrss`, which also counts this process as it was at the fork, and the largest job.
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return found and int(found[1]) * 1024
