"""Getting a job's inputs to its location."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from streamflow.core.command import Staged
from streamflow.core.data import Filesystem, to_uri
from streamflow.core.errors import TransferError
from streamflow.core.values import Memo
from streamflow.cwl.staging import place
from streamflow.data.artifacts import Artifact, Replica
from streamflow.data.manager import DataManager
from streamflow.engine.identity import Port

_COMPLETE = ".complete"


class SharedFolder:
    """A large value, staged once on a filesystem for all the jobs that read it."""

    def __init__(self, value: Any, folder: str) -> None:
        self.folder = folder
        self.value, self.entries = place(value, folder)
        self.resolved: list[Staged] = []
        self.epoch = -1
        self.lock = asyncio.Lock()


class Stager:
    def __init__(self, data: DataManager, session: int) -> None:
        self._data = data
        self._shared: Memo[list[SharedFolder]] = Memo()
        self._folders = (f"shared/{session}-{serial // 256}/{serial}" for serial in itertools.count())

    async def ensure(self, ports: Mapping[str, Port], epoch: int, *, waited: bool) -> None:
        due = [port for port in ports.values() if port.artifacts and port.ensured < epoch]
        if due:
            await self._data.availability.ensure([a for port in due for a in port.artifacts], epoch, waited=waited)
        for port in due:
            port.ensured, port.bytes_held = (epoch if port.shared else -1), None

    def bytes_held(self, ports: Mapping[str, Port]) -> dict[str, int]:
        """How much of the input each filesystem has."""
        total: dict[str, int] = {}
        for port in ports.values():
            if port.bytes_held is None:
                port.bytes_held = {}
                for artifact in port.artifacts:
                    for name in {r.filesystem for r, _ in self._data.artifacts.replicas(artifact) if r.seen >= 0}:
                        port.bytes_held[name] = port.bytes_held.get(name, 0) + artifact.node.size
            for name, size in port.bytes_held.items():
                total[name] = total.get(name, 0) + size
        return total

    async def resolve(self, entries: Sequence[Staged], to: Filesystem, run_folder: str, epoch: int) -> list[Staged]:
        """The entries with paths on `to` as their sources, after bringing the files there."""
        locations = [entry.source for entry in entries if entry.kind in ("link", "copy")]
        if not locations:
            return list(entries)
        artifacts = await self._data.find(locations)
        # A file that only the tool names was not among the inputs. It has no producer, so no slot is waited for.
        if unseen := [artifact for artifact in artifacts if not artifact.producer and artifact.home.seen < epoch]:
            await self._data.availability.ensure(unseen, epoch, waited=False)
        await self._data.transfers.bring(artifacts, to, run_folder, epoch)
        found = iter(artifacts)
        resolved = []
        for entry in entries:
            if entry.kind in ("link", "copy"):
                artifact = next(found)
                if entry.writable and entry.kind == "link":
                    await self._make_own(artifact, to, run_folder, epoch)
                entry = entry._replace(
                    source=self._path(artifact, to, epoch), folder=artifact.node.children is not None
                )
            resolved.append(entry)
        return resolved

    def _path(self, artifact: Artifact, on: Filesystem, epoch: int) -> str:
        if not (path := self._data.artifacts.path_on(artifact, on.name, epoch)):
            raise TransferError(f"{artifact.name} has vanished from {on.name}")
        return path

    async def _make_own(self, artifact: Artifact, on: Filesystem, run_folder: str, epoch: int) -> None:
        """Before an update in place: no checkpoint, earlier run's file or namesake may be the one changed."""
        path = self._path(artifact, on, epoch)
        at_home = (on.name, path) == (artifact.home.filesystem, artifact.home.path)
        if not (at_home and (not artifact.producer or f"/{self._data.deployments.context.run_id}/" in path)):
            folder = f"{run_folder}/{next(self._folders)}"
            (node,) = await self._data.transfers.copy(on, [(artifact, path, artifact.name)], on, folder, "input")
            artifact.home = Replica(to_uri(f"{folder}/{artifact.name}", on.name), node.stamp(), epoch)

    async def share(self, value: Any, port: Port, on: Filesystem, run_folder: str, epoch: int) -> SharedFolder:
        def fresh() -> SharedFolder:
            return SharedFolder(value, f"{run_folder}/{next(self._folders)}")

        latest = self._shared.get(port, lambda: [fresh()], (on.name, run_folder))
        async with (shared := latest[0]).lock:
            if shared is latest[0] and shared.epoch < epoch and shared.entries:
                resolved = await self.resolve(shared.entries, on, run_folder, epoch)
                if resolved != shared.resolved or not (await on.scan([f"{shared.folder}/{_COMPLETE}"]))[0]:
                    if shared.resolved:  # Running jobs may be reading the old links, which must stay as they are.
                        latest[0] = fresh()
                    else:
                        shared.resolved, port.bytes_held = resolved, None
                        await on.stage([*resolved, Staged("text", f"{shared.folder}/{_COMPLETE}")])
                shared.epoch = epoch
        return shared if shared is latest[0] else await self.share(value, port, on, run_folder, epoch)


def guard(shared: SharedFolder, folder: str) -> Staged:
    """An entry that cannot be staged if the shared folder has gone, so that no job runs without its files."""
    return Staged("link", f"{folder}{_COMPLETE}", f"{shared.folder}/{_COMPLETE}", folder=False)
