"""Bringing artifacts to a filesystem: each content once, and not at all where the disk is shared."""

from __future__ import annotations

import asyncio
import itertools
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from streamflow.core.data import LOCAL, Filesystem, Node, to_uri
from streamflow.core.errors import TransferError
from streamflow.core.tasks import Background, settle
from streamflow.data.artifacts import Artifact, Artifacts, Replica
from streamflow.data.availability import Availability
from streamflow.deployment.manager import Deployments
from streamflow.store.format import TransferRow
from streamflow.store.writer import Recorder


@dataclass(eq=False, slots=True)
class Transfer:
    source: str
    destination: str
    purpose: str
    files: int
    bytes: int
    moved: int = 0
    started: float = field(default_factory=time.time)

    def advance(self, count: int) -> None:
        self.moved += count


class Transfers:
    def __init__(
        self,
        artifacts: Artifacts,
        availability: Availability,
        deployments: Deployments,
        recorder: Recorder,
        background: Background,
        session: int,
    ) -> None:
        self.active: set[Transfer] = set()
        self.bytes_moved = 0
        self.seconds_spent = 0.0
        self._artifacts = artifacts
        self._availability = availability
        self._deployments = deployments
        self._recorder = recorder
        self._background = background
        self._folders = (f"data/{session}-{serial // 256}/{serial}" for serial in itertools.count())
        self._arriving: dict[tuple[str, str | None], asyncio.Task[None]] = {}
        self._unshared: set[tuple[str, str, str]] = set()

    async def bring(self, artifacts: Sequence[Artifact], to: Filesystem, run_folder: str, epoch: int) -> None:
        """Give each artifact, which has been ensured, a replica on `to`."""
        absent = [artifact for artifact in artifacts if not self._artifacts.path_on(artifact, to.name, epoch)]
        if not absent:
            return
        fresh = {a.digest: a for a in absent if (to.name, a.digest) not in self._arriving}
        if fresh:
            task = self._background.start(self._bring(list(fresh.values()), to, run_folder, epoch))
            self._arriving.update({(to.name, digest): task for digest in fresh})
        await settle(map(asyncio.shield, {self._arriving[to.name, artifact.digest] for artifact in absent}))
        # The transfer that was awaited may have begun before the latest failure, or have found a namesake's replica.
        await self.bring(absent, to, run_folder, epoch)

    async def _bring(self, artifacts: list[Artifact], to: Filesystem, run_folder: str, epoch: int) -> None:
        try:
            await self._availability.probe(
                [
                    (artifact, replica)
                    for artifact in artifacts
                    for replica, _ in self._artifacts.replicas(artifact)
                    if replica.filesystem == to.name and replica.missed < epoch
                ]
            )
            absent = [artifact for artifact in artifacts if not self._artifacts.path_on(artifact, to.name, epoch)]
            groups = await self.sources(absent, epoch)
            await settle(self._bring_from(source, paths, to, run_folder) for source, paths in groups.items())
        finally:
            for artifact in artifacts:
                del self._arriving[to.name, artifact.digest]

    async def sources(self, artifacts: Sequence[Artifact], epoch: int) -> dict[Filesystem, dict[Artifact, str]]:
        """A path to read each artifact from, by filesystem. This machine's is preferred: it is one hop nearer."""
        groups: dict[Filesystem, dict[Artifact, str]] = {}
        for artifact in artifacts:
            seen = [pair for pair in self._artifacts.replicas(artifact) if pair[0].seen >= epoch]
            if not seen:
                raise TransferError(f"{artifact.home.path} on {artifact.home.filesystem} has vanished")
            replica, inside = min(seen, key=lambda pair: pair[0].filesystem != LOCAL)
            filesystem = await self._deployments.filesystem(replica.filesystem)
            assert filesystem, "a replica was seen there"
            groups.setdefault(filesystem, {})[artifact] = replica.path + inside
        return groups

    async def _bring_from(self, source: Filesystem, paths: dict[Artifact, str], to: Filesystem, folder: str) -> None:
        epoch = self._artifacts.epoch
        visible = await self._visible(source, paths, to)
        folder = f"{folder}/{next(self._folders)}"
        # Files that were neighbours stay so, for tools that look for an index beside the real path.
        places: dict[str, int] = {}
        names = {
            artifact: f"{places.setdefault(os.path.dirname(path), len(places))}/{os.path.basename(path)}"
            for artifact, path in paths.items()
            if artifact not in visible
        }
        copies = await self.copy(source, [(a, paths[a], name) for a, name in names.items()], to, folder, "input")
        arrived = [(a, paths[a], node) for a, node in visible.items()]
        arrived += [(a, f"{folder}/{name}", node) for (a, name), node in zip(names.items(), copies, strict=True)]
        for artifact, path, node in arrived:
            assert artifact.digest
            self._artifacts.add_copy(artifact.digest, Replica(to_uri(path, to.name), node.stamp(), epoch))

    async def _visible(self, source: Filesystem, paths: dict[Artifact, str], to: Filesystem) -> dict[Artifact, Node]:
        """Those that `to` sees at the same path, because it mounts the same disk."""
        declared = tuple(f"{path.rstrip('/')}/" for path in to.shared_paths if source.shared_with == to.shared_with)
        mounts = {a: (source.name, to.name, self._mount(path)) for a, path in paths.items()}
        asked = [a for a in paths if paths[a].startswith(declared) or mounts[a] not in self._unshared]
        if not asked:
            return {}
        try:
            there = await to.scan([paths[artifact] for artifact in asked])
        except TransferError:
            there = [None] * len(asked)
        found = {artifact: node for artifact, node in zip(asked, there, strict=True) if node}
        here = await source.scan([paths[artifact] for artifact in found]) if found else []
        visible = {
            artifact: node
            for (artifact, node), original in zip(found.items(), here, strict=True)
            if original and _same_file(original, node, by_inode=not paths[artifact].startswith(declared))
        }
        self._unshared |= {mounts[a] for a in asked} - {mounts[a] for a in visible}
        return visible

    def _mount(self, path: str) -> str:
        """A folder above `path` that is surely on the same disk, so that one answer serves for all beneath it."""
        work, found, _ = path.partition(f"/{self._deployments.context.run_id}/")
        return work if found else os.path.dirname(path)

    async def copy(
        self, source: Filesystem, items: Sequence[tuple[Artifact, str, str]], to: Filesystem, folder: str, purpose: str
    ) -> list[Node]:
        """Copy each (artifact, its path on `source`, a name in `folder`). The folder appears only when complete."""
        if not items:
            return []
        from streamflow.deployment.transfer import copy

        expected = [artifact.node for artifact, _, _ in items]
        transfer = Transfer(source.name, to.name, purpose, len(items), sum(node.size for node in expected))
        self.active.add(transfer)
        try:
            nodes = await copy(
                source, [(path, name) for _, path, name in items], to, folder, expected, transfer.advance
            )
        finally:
            self.active.remove(transfer)
        ended = time.time()
        self.bytes_moved += transfer.bytes
        self.seconds_spent += ended - transfer.started
        uri = to_uri(folder, to.name)
        self._recorder.put(TransferRow(uri, source.name, purpose, len(items), transfer.bytes, transfer.started, ended))
        return nodes


def _same_file(one: Node, other: Node, *, by_inode: bool) -> bool:
    """Network filesystems show every client the same inode numbers; a look-alike copy has others."""

    def marks(node: Node) -> list[tuple[object, ...]]:
        return [
            (path, n.size, n.mtime // 10**9, by_inode and n.inode) if n.children is None else (path,)
            for path, n in node.walk()
        ]

    return marks(one) == marks(other)
