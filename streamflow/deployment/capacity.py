"""The cores and memory that this process may really use."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

MIB = 1 << 20


def _read(path: str) -> str:
    with suppress(OSError), open(path) as file:
        return file.read()
    return ""


def _cgroups(controller: str, root: str) -> Iterator[str]:
    """Our control group and those above it, since each can set a limit, in versions 1 and 2."""
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            parts = path.rstrip("/").split("/")
            for depth in range(len(parts), 0, -1):
                yield f"{root}/sys/fs/cgroup/{controllers}{'/'.join(parts[:depth])}"


def available_cores(root: str = "") -> float:
    cores: float = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _cgroups("cpu", root):
        limit = _read(f"{group}/cpu.max") or _read(f"{group}/cpu.cfs_quota_us") + _read(f"{group}/cpu.cfs_period_us")
        match limit.split():
            case [quota, period] if quota.isdigit():
                cores = min(cores, int(quota) / int(period))
    # Under a quota of half a core, a job that asks for one still runs, only slowly.
    return max(cores, 1)


def available_memory(root: str = "") -> int:
    """In MiB."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for group in _cgroups("memory", root):
        limit = (_read(f"{group}/memory.max") or _read(f"{group}/memory.limit_in_bytes")).strip()
        if limit.isdigit():
            memory = min(memory, int(limit))
    return memory // MIB
