"""Waiting for local processes, and finding and ending all that a job started."""

from __future__ import annotations

import asyncio
import os
import resource
import signal
import threading
import time
from collections.abc import Callable, Collection, Container, Iterable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

GRACE = 2.0
"""Seconds that a process gets to end by itself: after SIGTERM, or after its tool ended, as `>(gzip)` must."""
_RECENT_PIDS = 4096
_RECENT_SECONDS = 5


def on_exit(pid: int, callback: Callable[[int, resource.struct_rusage], None]) -> None:
    """Reap a child when it ends, then call back on the running loop with its exit code and usage."""
    loop = asyncio.get_running_loop()

    def reap() -> tuple[int, resource.struct_rusage]:
        _, status, usage = os.wait4(pid, 0)
        return os.waitstatus_to_exitcode(status), usage

    def ready() -> None:
        loop.remove_reader(descriptor)
        os.close(descriptor)
        callback(*reap())

    def wait() -> None:
        result = reap()
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(callback, *result)

    try:
        descriptor = os.pidfd_open(pid)
    except (AttributeError, OSError):  # macOS, and Linux before 5.3.
        threading.Thread(target=wait, daemon=True).start()
    else:
        loop.add_reader(descriptor, ready)


@cache
def _loadavg() -> int | None:
    with suppress(OSError):
        return os.open("/proc/loadavg", os.O_RDONLY)
    return None


def suspects(pid: int, seconds: float, other_jobs: Container[int]) -> list[int]:
    """The processes that a finished job may have left. Nearly always none, which is found in microseconds.

    Linux hands out pids in order and tells the latest, so a short job can only have made the processes and sessions
    since its own. Elsewhere, a short job is cleared by its empty process group.
    """
    if seconds < _RECENT_SECONDS:
        if (loadavg := _loadavg()) is None:
            try:
                os.killpg(pid, 0)
            except OSError:
                return []
        elif pid <= (latest := int(os.pread(loadavg, 128, 0).split()[-1])) < pid + _RECENT_PIDS:
            recent = range(pid + 1, latest + 1)
            return [each for each in recent if (session := _session(each)) >= pid and session not in other_jobs]
    import psutil

    return [each for each in psutil.pids() if (session := _session(each)) and session not in other_jobs]


def _session(pid: int) -> int:
    try:
        return os.getsid(pid)
    except OSError:
        return 0


def _marked(process: Process, folder: str) -> bool:
    """Whether a job beneath `folder` started this process. Someone who only looks around in there is spared."""
    environment = process.environ()
    marks = [environment.get("TMPDIR", ""), environment.get("HOME") or process.cwd()]
    for stream in (1, 2):
        with suppress(OSError):
            if (path := os.readlink(f"/proc/{process.pid}/fd/{stream}")).endswith(("/stdout.log", "/stderr.log")):
                marks.append(path)
    return any(mark.startswith(f"{folder}/") for mark in marks) and process.terminal() is None


def _members(folder: str, sessions: set[int], pids: Iterable[int]) -> list[Process]:
    """The live processes in `sessions`, which grows by those that a marked process or a descendant is in."""
    import psutil

    known = []
    for pid in pids:
        with suppress(psutil.Error, OSError):
            process, session = psutil.Process(pid), os.getsid(pid)
            if session not in (0, os.getsid(0)) and process.status() != psutil.STATUS_ZOMBIE:
                known.append((process, session, process.ppid()))
                if session not in sessions and _marked(process, folder):
                    sessions.add(session)
    while True:
        members = {process.pid: process for process, session, _ in known if session in sessions}
        more = {session for _, session, parent in known if parent in members} - sessions
        if not more:
            return list(members.values())
        sessions |= more


def end_processes(folder: str, session: int | None = None, left: Collection[int] | None = None) -> None:
    """End the jobs beneath `folder`, and block until they are gone.

    `left` gives the suspects of a tool that has ended: they are not asked to stop, but may finish their writing.
    """
    import psutil

    sessions = {session} if session else set()
    members = _members(folder, sessions, psutil.pids() if left is None else left)
    start = time.monotonic()
    if left is None:
        _signal(members, signal.SIGTERM)
    pause = 0.005
    # A process stuck on a dead network disk cannot be ended, and must not hold up the run.
    while members and (waited := time.monotonic() - start) < 3 * GRACE:
        if waited >= GRACE:
            _signal(members, signal.SIGKILL)
        time.sleep(pause := min(2 * pause, 0.2))
        members = _members(folder, sessions, psutil.pids())


def _signal(processes: Iterable[Process], number: int) -> None:
    import psutil

    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
