"""Files that the run reads but did not make: finding them, and identifying their content."""

from __future__ import annotations

import asyncio
import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from streamflow.core.data import LOCAL, Filesystem, Node, from_uri, to_uri
from streamflow.core.errors import InputError, TransferError
from streamflow.core.tasks import Background, settle
from streamflow.data.artifacts import Artifact, Artifacts, Replica, dump_node, load_node
from streamflow.deployment.manager import Deployments
from streamflow.store.format import ExternalRow
from streamflow.store.writer import Recorder

HASH_LIMIT = 2**30
"""Anything larger is known by its path, size and times, so that a reference database never delays the first job."""


class Externals:
    def __init__(
        self, artifacts: Artifacts, deployments: Deployments, recorder: Recorder, background: Background
    ) -> None:
        self.earlier: dict[str, ExternalRow] = {}
        """What earlier runs found. An untouched file is not hashed again."""
        self.continues_from = 0.0
        """If this run continues the earlier one, when that was last active."""
        self.restored: dict[str, str] = {}
        """Locations that are served from a copy in the snapshot, with its path."""
        self._artifacts = artifacts
        self._deployments = deployments
        self._recorder = recorder
        self._background = background
        self._hashing: dict[Artifact, asyncio.Task[None]] = {}
        self._downloads: dict[str, asyncio.Task[str | None]] = {}

    async def survey(self, locations: Iterable[str]) -> None:
        """Look up those that are not yet known, with one call to each filesystem."""
        wanted: dict[str, dict[str, str]] = {}
        for location in locations:
            if self._artifacts.get(location) or self._artifacts.enclosing(location):
                continue
            if place := await self._place(location):
                wanted.setdefault(place[0], {})[location] = place[1]
        for name, paths in wanted.items():
            nodes = await (await self._filesystem(name)).scan(list(paths.values()))
            for (location, path), node in zip(paths.items(), nodes, strict=True):
                if node and not self._artifacts.get(location):
                    self._add(location, node, Replica(to_uri(path, name), node.stamp(), self._artifacts.epoch))

    def _add(self, location: str, node: Node, home: Replica) -> None:
        artifact = self._artifacts.put(Artifact(location, node, home))
        stamp, earlier = _strict_stamp(node), self.earlier.get(location)
        if node.size > HASH_LIMIT and location.startswith("file:"):
            artifact.digest = hashlib.sha1(f"{location}\0{stamp}".encode()).hexdigest() + "s"
        elif earlier and earlier.stamp == stamp and earlier.node:
            artifact.node, artifact.digest = load_node(json.loads(earlier.node)), earlier.digest
        elif earlier and earlier.node and _grew(load_node(json.loads(earlier.node)), node, self.continues_from):
            # `accept` would have let the earlier runner go on. The row stays, so that a fork still sees the change.
            artifact.digest = earlier.digest
            self._recorder.put(earlier)
            return
        self._record(artifact, stamp)

    def _record(self, artifact: Artifact, stamp: str) -> None:
        hashed = artifact.digest and not artifact.digest.endswith("s")
        node = json.dumps(dump_node(artifact.node)) if hashed else None
        self._recorder.put(ExternalRow(artifact.location, stamp, artifact.digest, node))

    async def _place(self, location: str) -> tuple[str, str] | None:
        if location.startswith(("http://", "https://")):
            if location not in self._downloads:
                self._downloads[location] = self._background.start(self._download(location))
            path = await asyncio.shield(self._downloads[location])
            return (LOCAL, path) if path else None
        if not location.startswith("file://"):
            raise InputError(f"cannot read {location}", hint="A location is a path, or a file, http or https URL.")
        return (LOCAL, self.restored[location]) if location in self.restored else from_uri(location)

    async def _filesystem(self, name: str) -> Filesystem:
        filesystem = await self._deployments.filesystem(name)
        if filesystem is None:
            raise InputError(f"an input is on '{name}', which is not a location of this run")
        return filesystem

    async def _download(self, url: str) -> str | None:
        from streamflow.data.download import download

        folder = f"{await self._deployments.local_folder()}/downloads/{hashlib.sha1(url.encode()).hexdigest()}"
        path = f"{folder}/{os.path.basename(unquote(urlsplit(url).path)).lstrip('.') or 'index'}"
        return path if os.path.exists(path) or await download(url, path) else None

    async def identify(self, artifacts: Sequence[Artifact]) -> None:
        """Give each a digest. Hashing happens where the data is, and once."""
        fresh: dict[str, list[Artifact]] = {}
        for artifact in dict.fromkeys(artifacts):
            if artifact.digest is None and artifact not in self._hashing:
                fresh.setdefault(artifact.home.filesystem, []).append(artifact)
        for name, group in fresh.items():
            self._hashing.update(dict.fromkeys(group, self._background.start(self._hash(name, group))))
        await settle(map(asyncio.shield, {self._hashing[a] for a in artifacts if a in self._hashing}))

    async def _hash(self, name: str, artifacts: list[Artifact]) -> None:
        try:
            nodes = await (await self._filesystem(name)).scan([a.home.path for a in artifacts], hashed=True)
        except TransferError as error:
            raise InputError(f"an input cannot be read: {error.message}") from error
        finally:
            for artifact in artifacts:
                del self._hashing[artifact]
        for artifact, node in zip(artifacts, nodes, strict=True):
            if node is None or (node.children is None and node.size != artifact.node.size):
                raise lost(artifact)
            artifact.node, artifact.digest, artifact.home.stamp = node, node.digest(), node.stamp()
            self._record(artifact, _strict_stamp(node))

    async def accept(self, artifact: Artifact, node: Node) -> bool:
        """Whether an input whose stamp has changed during the run can still stand for what earlier jobs read."""
        # Tools do write beside what they read, an index say, so a directory only has to be there.
        if node.children is None:
            if artifact.node.sha1 is None or node.size != artifact.node.size:
                return False
            (now,) = await (await self._filesystem(artifact.home.filesystem)).scan([artifact.home.path], hashed=True)
            if now is None or now.sha1 != artifact.node.sha1:
                return False
        else:
            artifact.node = node
        artifact.home.stamp = node.stamp()
        return True

    async def edited(self, artifacts: Iterable[Artifact | None]) -> Artifact | None:
        """An input file on this machine whose content is no longer what its digest says."""
        files = [a for a in artifacts if a and not a.producer and a.node.children is None]
        files = [artifact for artifact in files if artifact.home.filesystem == LOCAL]
        with suppress(TransferError):
            nodes = await self._deployments.local.scan([artifact.home.path for artifact in files]) if files else []
            for artifact, node in zip(files, nodes, strict=True):
                # One that is merely gone was read as it was, or not at all.
                if node and node.stamp() != artifact.home.stamp and not await self.accept(artifact, node):
                    return artifact
        return None

    async def changed(self, locations: Iterable[str]) -> list[str]:
        """Those of `locations` whose content is no longer what the earlier run found."""
        found = [self._artifacts.get(location) for location in locations if location in self.earlier]
        doubted = [a for a in found if a and a.digest is None and self.earlier[a.location].digest]
        await self.identify(doubted)
        # One that the earlier run never read has no digest, and none of its results depends on it.
        return [a.location for a in found if a and self.earlier[a.location].digest not in (None, a.digest)]


def lost(artifact: Artifact) -> InputError:
    where = "" if artifact.home.filesystem == LOCAL else f" on {artifact.home.filesystem}"
    return InputError(
        f"the input {artifact.home.path}{where} was changed or removed during the run",
        hint="Put it back and resume, or fork the run to use it as it is now.",
    )


def _grew(before: Node, now: Node, until: float) -> bool:
    """Whether a directory has only gained entries, and none after `until`."""
    if before.children is None or not until:
        return False
    found = dict(now.walk())
    files = ((node, found.get(path)) for path, node in before.walk() if node.children is None)
    kept = all(same and same.stamp() == node.stamp() for node, same in files)
    return kept and all(node.ctime <= until * 1e9 for node in found.values())


def _strict_stamp(node: Node) -> str:
    """With ctime, which no tool that preserves times (`cp -p`, `rsync`, `tar`) can set."""
    lines = (f"{path}\0{n.size}:{n.mtime}:{n.ctime}" if n.children is None else path for path, n in node.walk())
    return hashlib.sha1(os.fsencode("\0".join(lines))).hexdigest()
