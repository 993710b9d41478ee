"""The cores and memory that a process may really use."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress

MIB = 1 << 20
CGROUPS = "/proc/self/cgroup"

_LIMITS = {
    "": ("cpu.max", "memory.max"),
    "cpu": ("cpu.cfs_quota_us", "cpu.cfs_period_us"),
    "memory": ("memory.limit_in_bytes",),
}
"""By controller. Version 2 of control groups names none."""


def limit_files(cgroups: str) -> Iterator[str]:
    """The files that may limit a process, given its `CGROUPS`: those of its own groups, and of all above them."""
    for line in cgroups.splitlines():
        _, controllers, path = line.split(":", 2)
        parts = path.rstrip("/").split("/")
        for controller in controllers.split(","):
            for depth in range(len(parts), 0, -1):
                folder = f"/sys/fs/cgroup/{controllers}{'/'.join(parts[:depth])}"
                yield from (f"{folder}/{name}" for name in _LIMITS.get(controller, ()))


def limited(cores: float, memory: int, cgroups: str, read: Callable[[str], str]) -> tuple[float, int]:
    """What is left of a machine's cores and bytes of memory, the latter in MiB. `read` gives "" for a missing file."""
    for path in limit_files(cgroups):
        words = read(path).split()
        if path.endswith("quota_us"):
            words += read(path.removesuffix("quota_us") + "period_us").split()
        if not words or not words[0].isdigit():
            continue
        if len(words) == 2:
            cores = min(cores, int(words[0]) / int(words[1]))
        elif not path.endswith("_us"):
            memory = min(memory, int(words[0]))
    # Under a quota of half a core, a job that asks for one still runs, only slowly.
    return max(cores, 1), memory // MIB


def _read(path: str) -> str:
    with suppress(OSError), open(path) as file:
        return file.read()
    return ""


def local_capacity() -> tuple[float, int]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return limited(cores, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), _read(CGROUPS), _read)
