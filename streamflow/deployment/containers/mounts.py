"""Which of the host's paths a job's container sees. They keep their names inside, so nothing needs translating."""

from __future__ import annotations

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from streamflow.core.command import Command, Staged
from streamflow.core.deployment import Attempt
from streamflow.core.values import Memo
from streamflow.deployment.containers.client import Client
from streamflow.deployment.quoting import quote

_MOST = 64
"""Inputs beyond this many are mounted by their folders: each mount costs time, and room on the command line."""
_SYSTEM = frozenset(("/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr"))
_IMAGES_OWN = _SYSTEM | {"/opt", "/var", "/usr/bin", "/usr/lib", "/usr/local", "/usr/share"}

_LIST_LINKS = r"""
links() {
  [ -e "$1" ] || return 0
  printf '%s\0\0' "$1"
  find "$1" -type l -exec sh -c 'for l; do printf "%s\0%s\0" "$l" "$(readlink "$l")"; done' sh {} + 2>/dev/null || :
}
"""


class Mount(NamedTuple):
    target: str
    source: str
    writable: bool = False

    def flag(self) -> str:
        """Docker, Podman and Apptainer all read this as a line of CSV, in which commas and colons are harmless."""
        source, target = (path.replace('"', '""') for path in (self.source, self.target))
        return f'--mount=type=bind,"src={source}","dst={target}"' + ("" if self.writable else ",readonly")


def _upwards(path: str) -> Iterator[str]:
    """A path and its ancestors, without the root."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def _within(path: str, folders: Collection[str]) -> bool:
    return any(ancestor in folders for ancestor in _upwards(path))


def _outermost(paths: Collection[str]) -> set[str]:
    return {path for path in paths if not _within(path.rpartition("/")[0], paths)}


def _few(paths: Iterable[str]) -> set[str]:
    """Paths that cover `paths`, and as little else as `_MOST` allows. The deepest and fullest folders merge first."""
    # Docker trims a mount's path, and sends it as JSON, which cannot hold every name.
    nameable = (next((up for up in _upwards(p) if up.isprintable() and up == up.rstrip()), p) for p in paths)
    kept = _outermost(set(nameable))
    depth = max((path.count("/") for path in kept), default=0)
    while len(kept) > _MOST and (depth := depth - 1):
        groups = defaultdict(list)
        for path in kept:
            if path.count("/") > depth:
                groups["/".join(path.split("/")[: depth + 1])].append(path)
        for folder, members in sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])):
            if len(kept) > _MOST and len(members) > 1 and folder not in _IMAGES_OWN:
                kept.difference_update(members)
                kept.add(folder)
    return kept


class Mounts:
    """Plans the mounts of the jobs on one filesystem."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._shared: Memo[set[str]] = Memo()
        self._links: dict[str, list[str] | None] = {}
        """Where the symbolic links at or beneath a path lead. None for a path that is missing."""

    async def plan(self, attempt: Attempt, outdir: str) -> tuple[Command, list[Mount]]:
        """The command as the host must stage it, and the mounts, parents first. The tool works in `outdir`."""
        command, mounts = _bring_home(attempt, outdir)
        readable = await self._sources(command.staging)
        for entries in attempt.shared:
            known = self._shared.get(entries, set)
            if not known:
                known |= _few({posixpath.dirname(entry.path) for entry in entries} | await self._sources(entries))
            readable |= known
        own = [
            *(Mount(path, path) for path in _few(path for path in readable if not _within(path, [attempt.folder]))),
            Mount(attempt.folder, attempt.folder),
            *(Mount(e.source, e.source, True) for e in command.staging if e.kind == "link" and e.writable),
            Mount(attempt.tmpdir, attempt.tmpdir, True),
            Mount(outdir, attempt.outdir, True),
        ]
        return command, sorted({mount.target: mount for mount in (*own, *mounts)}.values())

    async def _sources(self, entries: Sequence[Staged]) -> set[str]:
        """What the links among `entries` lead to, also by way of links inside a directory, which would dangle."""
        links = [entry for entry in entries if entry.kind == "link"]
        found = {entry.source for entry in links}
        ahead = {entry.source for entry in links if entry.folder is not False}
        while ahead:
            await self._look_into(ahead - self._links.keys())
            ahead = {path for path in ahead if self._links[path] is not None}
            found |= ahead
            targets = {target for path in ahead for target in self._links[path] or ()}
            # A link into the system, as a virtual environment has, means the image's file and not the host's.
            ahead = {
                path for path in targets if path != "/" and not _within(path, found) and not _within(path, _SYSTEM)
            }
        return found

    async def _look_into(self, paths: set[str]) -> None:
        if not paths:
            return
        listing = await self._client.script(_LIST_LINKS + "\n".join(f"links {quote(path)}" for path in paths))
        words = os.fsdecode(listing).split("\0")
        self._links.update(dict.fromkeys(paths))
        targets: list[str] = []
        for path, text in zip(words[::2], words[1::2], strict=False):
            if text:
                targets.append(posixpath.normpath(posixpath.join(posixpath.dirname(path), text)))
            else:
                self._links[path] = targets = []


def _bring_home(attempt: Attempt, outdir: str) -> tuple[Command, list[Mount]]:
    """Move what is to be staged at paths of the container's own into the attempt's folder, and mount it from there."""
    command = attempt.command
    strays = {e.path: e for e in command.staging if not _within(e.path, [attempt.folder, attempt.tmpdir])}
    home = f"{attempt.folder}/mounted"
    staging = [entry._replace(path=home + entry.path) if entry.path in strays else entry for entry in command.staging]
    mounts = [
        Mount(path, home + path, strays[path].kind != "link" or strays[path].writable) for path in _outermost(strays)
    ]
    # The host opens the standard input.
    stdin = command.stdin
    if stdin and _within(stdin, strays):
        stdin = home + stdin
    elif stdin and _within(stdin, [outdir]):
        stdin = attempt.outdir + stdin.removeprefix(outdir)
    return replace(command, staging=staging, stdin=stdin), mounts
