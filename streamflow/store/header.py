"""What identifies a run, and whether its runner is still alive."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, field

HEARTBEAT_SECONDS = 10
_SILENCE_SECONDS = 60


@dataclass(slots=True)
class Header:
    id: str
    """Begins with the UTC time, so ids sort by age."""
    name: str
    workflow: str
    verb: str
    """run, rerun, recover or fork."""
    outdir: str
    source: str | None = None
    """The id of the run that it was made from."""
    labels: dict[str, str] = field(default_factory=dict)
    status: str = "running"
    """running, succeeded, failed, cancelled or interrupted."""
    started: float = field(default_factory=time.time)
    ended: float | None = None
    session: int = 1
    """Goes up with each resume."""
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Lease:
    """Who is writing the record. Locks cannot tell that on NFS or Lustre."""

    host: str
    pid: int
    since: float
    heartbeat: float

    @staticmethod
    def take() -> Lease:
        return Lease(os.uname().nodename, os.getpid(), time.time(), time.time())

    def is_alive(self) -> bool:
        beating = time.time() - self.heartbeat < _SILENCE_SECONDS
        if self.host != os.uname().nodename:
            return beating
        import psutil

        try:
            process = psutil.Process(self.pid)
            # A process younger than the lease has only inherited the pid, unless the clock was set in between.
            return process.status() != psutil.STATUS_ZOMBIE and (process.create_time() < self.since + 2 or beating)
        except psutil.Error:
            return False


def new_id() -> str:
    now = time.time()
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}-{int(now % 1 * 4096):03x}{os.urandom(3).hex()}"
