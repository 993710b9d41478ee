"""A host's files, through its shell."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Sequence
from itertools import pairwise

from streamflow.core.command import Staged
from streamflow.core.data import Filesystem, Node
from streamflow.core.deployment import Location
from streamflow.core.errors import TransferError
from streamflow.deployment.quoting import quote
from streamflow.deployment.shell import scripts
from streamflow.deployment.shell.host import Host, Lane, LocalHost
from streamflow.deployment.shell.listing import parse

_FEW = 100


def normal(path: str) -> str:
    return "/" + posixpath.normpath(path).lstrip("/")


def scan_script(paths: Sequence[str], hashed: bool = False) -> str:
    return scripts.for_each("sf_scan hashed" if hashed else "sf_scan", dict.fromkeys(map(normal, paths)))


def scanned(paths: Sequence[str], output: bytes) -> list[Node | None]:
    nodes = parse(output).nodes
    return [nodes.get(normal(path)) for path in paths]


def is_hashed(node: Node) -> bool:
    return all(each.sha1 or each.children is not None for _, each in node.walk())


class ShellFilesystem(Filesystem):
    def __init__(self, host: Host, transfer_host: Host | None = None) -> None:
        """`transfer_host` sees the same files, and carries the bulk of the data."""
        self.name = host.name
        self.host = host
        self.transfer_host = transfer_host or host

    async def make_folder(self, path: str) -> str:
        path = "." if path == "~" else path.removeprefix("~/")
        folder = quote(path) if path.startswith("/") else f'"$HOME"/{quote(path)}'
        script = f'umask 077; mkdir -p {folder} && cd -P {folder} && printf %s "$PWD"'
        return normal(os.fsdecode(await self.host.ask(f"create the folder {path}", script)))

    async def scan(self, paths: Sequence[str], *, hashed: bool = False) -> list[Node | None]:
        lane: Lane = "slow" if hashed else "quick"
        nodes = scanned(paths, await self.host.ask("read", scan_script(paths, hashed), lane))
        for path, node in zip(paths, nodes, strict=True):
            if hashed and node and not is_hashed(node):
                raise TransferError(f"cannot hash {path} on '{self.name}'")
        return nodes

    async def read(self, path: str, limit: int, offset: int = 0) -> bytes:
        file = quote(path)
        start = f"+{offset + 1}" if offset >= 0 else -offset
        script = f"sf_need {file}; [ -f {file} ] && [ -r {file} ] || sf_fail {file} is not a readable file\n"
        script += f"tail -c {start} {file} | head -c {limit}" if offset else f"head -c {limit} {file}"
        return await self.host.ask("read", script) if limit else b""

    async def stage(self, entries: Sequence[Staged]) -> None:
        slow = len(entries) > _FEW or any(entry.kind == "copy" for entry in entries)
        await self.host.ask("stage", "umask 077\n" + scripts.stage(entries), "slow" if slow else "quick")

    async def remove(self, paths: Sequence[str]) -> None:
        await self.host.ask("remove", scripts.for_each("sf_remove", map(normal, paths)), "slow")

    async def free_space(self, path: str) -> int:
        # The names of the device and the mount point may hold spaces, so count from the percentage.
        words = (await self.host.ask("measure free space", f"df -Pk {quote(path)}")).partition(b"\n")[2].split()
        for available, used in pairwise(words[3:]):
            if available.isdigit() and (used.endswith(b"%") or used == b"-"):
                return int(available) * 1024
        raise TransferError(f"cannot measure the free space of {path} on '{self.name}'")


def host_of(location: Location | None) -> Host:
    """The host through which a location's files are reached. For a queue, that is its login node."""
    filesystem = location and location.filesystem
    return filesystem.host if isinstance(filesystem, ShellFilesystem) else LocalHost()
