"""Which of the host's paths a job's container sees. They keep their names inside, so nothing needs translating."""

from __future__ import annotations

import asyncio
import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from streamflow.core.command import Command, Staged
from streamflow.core.data import Filesystem
from streamflow.core.deployment import Attempt
from streamflow.core.errors import RefusedError
from streamflow.core.values import Memo
from streamflow.deployment.containers.client import Client
from streamflow.deployment.quoting import quote

_MOST = 64
"""Inputs beyond this many are mounted by their folders: each mount costs time, and room on the command line."""
_SYSTEM = frozenset(("/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr"))
_IMAGES_OWN = _SYSTEM | {"/opt", "/var", "/usr/bin", "/usr/lib", "/usr/local", "/usr/share"}

_PRINT_REAL = r"""
real() {
  if [ -d "$1" ]; then cd -P "$1" && printf %s "$PWD"
  elif [ -h "$1" ]; then readlink -fn "$1"
  else cd -P "${1%/*}/" && printf %s "${PWD%/}/${1##*/}"
  fi 2>/dev/null
  printf '\0'
}
"""
_LIST_LINKS = r"""
links() {
  [ -e "$1" ] || return 0
  printf '%s\0\0' "$1"
  [ ! -h "$1" ] || printf '%s\0%s\0' "$1" "$(readlink "$1")"
  find -H "$1" -type l -exec sh -c 'for l; do printf "%s\0%s\0" "$l" "$(readlink "$l")"; done' sh {} + 2>/dev/null || :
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


_Astray = dict[str, Mount]
"""Links that lead elsewhere in a container, with the mount that puts the right file there."""


def upwards(path: str) -> Iterator[str]:
    """A path and its ancestors, without the root."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def within(path: str, folders: Collection[str]) -> bool:
    return any(ancestor in folders for ancestor in upwards(path))


def outermost(paths: Collection[str]) -> set[str]:
    return {path for path in paths if not within(path.rpartition("/")[0], paths)}


def _few(paths: Iterable[str]) -> set[str]:
    """Paths that cover `paths`, and as little else as `_MOST` allows. The deepest and fullest folders merge first."""
    # Docker trims a mount's path, and sends it as JSON, which cannot hold every name.
    nameable = (next((up for up in upwards(p) if up.isprintable() and up == up.rstrip()), p) for p in paths)
    kept = outermost(set(nameable))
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


def _add_detours(planned: dict[str, Mount], astray: _Astray) -> None:
    for link, detour in astray.items():
        home = next((up for up in upwards(link) if up in planned), link)
        # The engine follows a link that is itself mounted, and within one mount all is as on the host.
        if home == link or within(detour.target, [home]) or planned.get(detour.target) == detour:
            continue
        if within(detour.target, planned) or any(within(path, [detour.target]) for path in planned):
            raise RefusedError(
                f"in a container, the link {link} would lead to {detour.target} and not to {detour.source}",
                hint="Make the link absolute.",
            )
        planned[detour.target] = detour


class Mounts:
    """Plans the mounts of the jobs on one filesystem."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._shared: Memo[tuple[list[Mount], _Astray]] = Memo()
        self._sharing = asyncio.Lock()
        self._real: dict[str, str] = {}
        self._links: dict[str, dict[str, str] | None] = {}
        """The symbolic links at or beneath a path, and where their texts lead. None for a path that is missing."""

    async def plan(self, attempt: Attempt, outdir: str) -> tuple[Command, list[Mount]]:
        """The command as the host must stage it, and all mounts but that of `outdir`, in which the tool works."""
        command, mounts = _bring_home(attempt, outdir)
        links = [entry for entry in command.staging if entry.kind == "link"]
        # A few files are each mounted by themselves, and the engine then follows their links.
        if attempt.shared or len(links) > _MOST or any(entry.folder is not False for entry in links):
            command.staging = await self._direct(command.staging)
        astray: _Astray = {}
        readable = await self._sources(command.staging, astray)
        shared: list[Mount] = []
        for entries in filter(None, attempt.shared):
            its_mounts, its_astray = await self._share(entries, attempt.location.filesystem)
            shared += its_mounts
            astray |= its_astray
        twins = [mount for mount in shared if mount.source != mount.target]
        readable |= {mount.target for mount in shared}
        covered = {attempt.folder, *(mount.target for mount in twins)}
        own = [
            *(Mount(path, path) for path in _few(path for path in readable if not within(path, covered))),
            Mount(attempt.folder, attempt.folder),
            *(Mount(e.source, e.source, True) for e in command.staging if e.kind == "link" and e.writable),
            Mount(attempt.tmpdir, attempt.tmpdir, True),
        ]
        planned = {mount.target: mount for mount in (*own, *twins, *mounts)}
        _add_detours(planned, astray)
        return command, list(planned.values())

    async def _share(self, entries: Sequence[Staged], filesystem: Filesystem) -> tuple[list[Mount], _Astray]:
        """The mounts for a value that was staged once for many jobs."""
        async with self._sharing:
            known, astray = self._shared.get(entries, lambda: ([], {}))
            if not known:
                folder = twin = posixpath.commonpath([posixpath.dirname(entry.path) for entry in entries])
                if (direct := await self._direct(entries)) != list(entries):
                    # Other jobs are reading those links, so containers get a folder of their own in its place.
                    twin = f"{folder}.{os.urandom(4).hex()}"
                    await filesystem.stage([e._replace(path=twin + e.path.removeprefix(folder)) for e in direct])
                sources = await self._sources(direct, astray)
                known += [Mount(folder, twin), *(Mount(path, path) for path in _few(sources))]
        return known, astray

    async def _direct(self, entries: Sequence[Staged]) -> list[Staged]:
        """With links to real paths. In a mounted folder a symbolic link may dangle, and `..` is another folder."""
        await self._resolve({entry.source for entry in entries if entry.kind == "link"})
        return [e._replace(source=self._real[e.source]) if e.kind == "link" else e for e in entries]

    async def _resolve(self, paths: set[str]) -> None:
        if new := list(paths - self._real.keys()):
            listing = await self._client.script(_PRINT_REAL + "\n".join(f"real {quote(path)}" for path in new))
            found = os.fsdecode(listing).split("\0")
            self._real |= {path: real or path for path, real in zip(new, found, strict=False)}

    async def _sources(self, entries: Sequence[Staged], astray: _Astray) -> set[str]:
        """What the links among `entries` lead to, also by way of links inside a directory, which would dangle."""
        links = [entry for entry in entries if entry.kind == "link"]
        found = {entry.source for entry in links}
        ahead = {entry.source for entry in links if entry.folder is not False}
        while ahead:
            await self._look_into(ahead - self._links.keys())
            ahead = {path for path in ahead if self._links[path] is not None}
            found |= ahead
            targets = {target for path in ahead for target in await self._targets(path, astray)}
            await self._resolve(targets)
            targets |= {self._real[path] for path in targets}
            # A link into the system, as a virtual environment has, means the image's file and not the host's.
            ahead = {path for path in targets if path != "/" and not within(path, found) and not within(path, _SYSTEM)}
        return found

    async def _targets(self, path: str, astray: _Astray) -> Iterable[str]:
        """Mounted by a name that has a link in it, a folder has other parents than on the host, so `..` differs."""
        links, real = dict(self._links[path] or {}), self._real
        if real.get(path, path) != path:
            await self._resolve({*links, *links.values()})
            moved = {link: Mount(target, real[link]) for link, target in links.items() if real[link] != real[target]}
            await self._look_into({real[link] for link in moved} - self._links.keys())
            for link, detour in moved.items():
                links[link] = detour.source
                if self._links[detour.source] is not None and not within(detour.target, _SYSTEM):
                    astray[link] = detour
        return links.values()

    async def _look_into(self, paths: set[str]) -> None:
        if not paths:
            return
        listing = await self._client.script(_LIST_LINKS + "\n".join(f"links {quote(path)}" for path in paths))
        words = os.fsdecode(listing).split("\0")
        self._links.update(dict.fromkeys(paths))
        targets: dict[str, str] = {}
        for path, text in zip(words[::2], words[1::2], strict=False):
            if text:
                targets[path] = posixpath.normpath(posixpath.join(posixpath.dirname(path), text))
            else:
                self._links[path] = targets = {}


def _bring_home(attempt: Attempt, outdir: str) -> tuple[Command, list[Mount]]:
    """Move what is to be staged at paths of the container's own into the attempt's folder, and mount it from there."""
    command = attempt.command
    strays = {e.path: e for e in command.staging if not within(e.path, [attempt.folder, attempt.tmpdir])}
    home = f"{attempt.folder}/mounted"
    staging = [entry._replace(path=home + entry.path) if entry.path in strays else entry for entry in command.staging]
    mounts = [
        Mount(path, home + path, strays[path].kind != "link" or strays[path].writable) for path in outermost(strays)
    ]
    # The host opens the standard input.
    stdin = command.stdin
    if stdin and within(stdin, strays):
        stdin = home + stdin
    elif stdin and within(stdin, [outdir]):
        stdin = attempt.outdir + stdin.removeprefix(outdir)
    return replace(command, staging=staging, stdin=stdin), mounts
