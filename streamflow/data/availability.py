"""Making sure that artifacts still exist somewhere. This is where rollback begins."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Container, Sequence
from functools import partial

from streamflow.core.data import LOCAL, Node
from streamflow.core.errors import LocationError, TransferError
from streamflow.core.tasks import Background, Batcher, settle
from streamflow.data.artifacts import UNCHECKED, Artifact, Artifacts, Replica, Superseded
from streamflow.data.externals import Externals, lost
from streamflow.deployment.manager import Deployments

_PROBES = 10
_PROBE_GAP = 3
_LARGEST_PROBE = 8192


class Availability:
    def __init__(
        self, artifacts: Artifacts, externals: Externals, deployments: Deployments, background: Background
    ) -> None:
        self._artifacts = artifacts
        self._externals = externals
        self._deployments = deployments
        self._background = background
        self._scanners: dict[str, Batcher[str, Node | None]] = {}

    async def ensure(self, artifacts: Sequence[Artifact], epoch: int, *, waited: bool) -> None:
        """Return once each has a replica seen in `epoch` or since, running the producers of those that have none.

        What is unreachable counts as lost only if the caller has `waited` for it; else that is a LocationError.
        """
        for artifact in artifacts:
            _recheck(artifact.home, artifact.node)
        outages: dict[str, LocationError] = {}
        patience = _PROBES
        while missing := [artifact for artifact in artifacts if not self._exists(artifact, epoch)]:
            if probes := [(a, r) for a in missing if (r := _next_to_probe(self._unknown(a, epoch), outages))]:
                for start in range(0, len(probes), _LARGEST_PROBE):
                    batch = probes[start : start + _LARGEST_PROBE]
                    outages |= await self.probe([pair for pair in batch if pair[1].filesystem not in outages])
                continue
            away = {a: outages[unknown[0].filesystem] for a in missing if (unknown := self._unknown(a, epoch))}
            inputs = [artifact for artifact in missing if not artifact.producer]
            for artifact in inputs:
                if artifact not in away:
                    raise lost(artifact)
            if away and (not waited or (inputs and not patience)):
                raise next(iter(away.values()))
            if inputs:
                # They cannot be made again, and giving up at once would burn the job's retries in a tight loop.
                patience -= 1
                await asyncio.sleep(_PROBE_GAP)
            else:
                remakes = {artifact.producer: artifact for artifact in missing if artifact.producer}
                await settle([producer.remake(artifact) for producer, artifact in remakes.items()])
            outages.clear()

    async def have_returned(self, artifacts: Sequence[Artifact]) -> bool:
        """Whether artifacts that were given up as unreachable are all there again, now that their host may be back."""
        epoch = self._artifacts.epoch
        await self.probe([(artifact, replica) for artifact in artifacts for replica in self._unknown(artifact, epoch)])
        return all(self._exists(artifact, epoch) for artifact in artifacts)

    def _exists(self, artifact: Artifact, epoch: int) -> bool:
        if artifact.root.superseded:
            raise Superseded
        return any(replica.seen >= epoch for replica, _ in self._artifacts.replicas(artifact))

    def _unknown(self, artifact: Artifact, epoch: int) -> list[Replica]:
        return [
            replica for replica, _ in self._artifacts.replicas(artifact) if max(replica.seen, replica.missed) < epoch
        ]

    async def probe(self, probes: Sequence[tuple[Artifact, Replica]]) -> dict[str, LocationError]:
        """Look at each replica. Returns the filesystems that did not answer."""
        groups: dict[str, dict[Replica, Artifact]] = {}
        for artifact, replica in probes:
            groups.setdefault(replica.filesystem, {})[replica] = artifact
        errors = await settle(self._probe_on(name, group) for name, group in groups.items())
        return {name: error for name, error in zip(groups, errors, strict=True) if error}

    async def _probe_on(self, name: str, group: dict[Replica, Artifact]) -> LocationError | None:
        epoch = self._artifacts.epoch
        if name not in self._scanners:
            self._scanners[name] = Batcher(partial(self._scan, name), self._background)
        try:
            nodes = await self._scanners[name].ask([replica.path for replica in group])
        except LocationError as error:
            for replica in group:
                replica.seen = UNCHECKED
            return error
        for (replica, artifact), node in zip(group.items(), nodes, strict=True):
            if node and (node.stamp() == replica.stamp or await self._accept(artifact, replica, node)):
                replica.seen = epoch
            else:
                replica.seen, replica.missed = UNCHECKED, epoch
        return None

    async def _accept(self, artifact: Artifact, replica: Replica, node: Node) -> bool:
        """Whether a replica with a new stamp is as good as before. Tools do `touch` what they read, an index say."""
        if artifact.producer is None and replica is artifact.home:
            return await self._externals.accept(artifact, node)
        if node.size != artifact.node.size:
            return False
        (now,) = await self._scan(replica.filesystem, [replica.path], hashed=True)
        if now is None or now.digest() != artifact.digest:
            return False
        replica.stamp = now.stamp()
        return True

    async def _scan(self, name: str, paths: list[str], *, hashed: bool = False) -> list[Node | None]:
        filesystem = await self._deployments.filesystem(name)
        if filesystem is None:
            return [None] * len(paths)
        try:
            return await filesystem.scan(paths, hashed=hashed)
        except TransferError:
            # One unreadable tree must not make the rest of the batch look lost.
            if len(paths) == 1:
                return [None]
            half = len(paths) // 2
            return await self._scan(name, paths[:half]) + await self._scan(name, paths[half:])


def _next_to_probe(replicas: list[Replica], outages: Container[str]) -> Replica | None:
    """This machine's first: it answers at once, and then a host that is away need not be waited for."""
    reachable = (replica for replica in replicas if replica.filesystem not in outages)
    return min(reachable, key=lambda replica: replica.filesystem != LOCAL, default=None)


def _recheck(replica: Replica, node: Node) -> None:
    """A file on this machine costs one system call to check, so it is never taken on trust."""
    if replica.filesystem == LOCAL and replica.seen != UNCHECKED and node.children is None:
        try:
            status = os.stat(replica.path)
            intact = Node(status.st_size, mtime=status.st_mtime_ns).stamp() == replica.stamp
        except OSError:
            intact = False
        if not intact:
            replica.seen = UNCHECKED
