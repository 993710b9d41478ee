"""The run's one view of its data, wherever the bytes are."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from streamflow.core.data import DataLocation, Node, to_uri
from streamflow.core.errors import InputError, RecoverableError
from streamflow.core.tasks import Background
from streamflow.core.values import entries
from streamflow.data.artifacts import UNCHECKED, Artifact, Artifacts, Replica
from streamflow.data.availability import Availability
from streamflow.data.externals import Externals
from streamflow.data.transfers import Transfers
from streamflow.deployment.manager import Deployments
from streamflow.store.writer import Recorder

T = TypeVar("T")

Retry = Callable[[RecoverableError], Awaitable[None]]
"""Returns if another try is allowed, and raises if not."""


async def _give_up(error: RecoverableError) -> None:
    raise error


class DataManager:
    """Implements `core.data.Files`."""

    def __init__(self, deployments: Deployments, recorder: Recorder, session: int = 1) -> None:
        self.deployments = deployments
        self.background = Background()
        self.artifacts = Artifacts(recorder)
        self.externals = Externals(self.artifacts, deployments, recorder, self.background)
        self.availability = Availability(self.artifacts, self.externals, deployments, self.background)
        self.transfers = Transfers(self.artifacts, self.availability, deployments, recorder, self.background, session)
        self.retry_policy: Callable[[str], Retry] = lambda name: _give_up
        """Gives a fresh budget of retries to a named use of data that belongs to no job."""

    async def stat(self, location: str) -> Node | None:
        if not (artifact := self.artifacts.get(location)):
            await self.externals.survey([location])
            artifact = self.artifacts.get(location)
        return artifact.node if artifact else None

    async def read(self, location: str, limit: int) -> bytes:
        wanted = await self.find([location])

        async def read(epoch: int) -> bytes:
            ((filesystem, paths),) = (await self.transfers.sources(wanted, epoch)).items()
            return await filesystem.read(paths[wanted[0]], limit)

        return await self.use(f"(reading {wanted[0].name})", wanted, read)

    async def find(self, locations: Sequence[str]) -> list[Artifact]:
        """The artifact at each location, with its digest."""
        found = [self.artifacts.get(location) for location in locations]
        if None in found:
            await self.externals.survey(locations)
            found = [self.artifacts.get(location) for location in locations]
            if None in found:
                raise InputError(f"{locations[found.index(None)].removeprefix('file://')} does not exist")
        artifacts = [artifact for artifact in found if artifact]
        if unknown := [artifact for artifact in artifacts if artifact.digest is None]:
            await self.externals.identify(unknown)
        return artifacts

    async def find_in(self, value: Any) -> list[Artifact]:
        return await self.find([entry["location"] for entry in entries(value) if "location" in entry])

    async def use(self, name: str, artifacts: Sequence[Artifact], action: Callable[[int], Awaitable[T]]) -> T:
        """Do `action(epoch)` once the artifacts exist, with the same recovery as a job gets."""
        retry, waited = self.retry_policy(name), False
        while True:
            epoch = self.artifacts.epoch
            try:
                await self.availability.ensure(artifacts, epoch, waited=waited)
                return await action(epoch)
            except RecoverableError as error:
                await retry(error)
                waited = True

    async def copy_here(self, data: DataLocation, folder: str) -> str:
        """See `RecoveryContext.copy`."""
        (artifact,) = await self.find([to_uri(data.path, data.location)])
        ((source, paths),) = (await self.transfers.sources([artifact], 0)).items()
        items = [(artifact, paths[artifact], artifact.name)]
        await self.transfers.copy(source, items, self.deployments.local, folder, "checkpoint")
        return f"{folder}/{artifact.name}"

    async def offer(self, data: DataLocation, path: str) -> bool:
        """See `RecoveryContext.offer`."""
        epoch = self.artifacts.epoch
        (node,) = await self.deployments.local.scan([path], hashed=True)
        if node is None or node.digest() != data.digest:
            return False
        self.artifacts.add_copy(data.digest, Replica(to_uri(path), node.stamp(), epoch))
        return True

    def bytes_held(self) -> dict[str, int]:
        """What this run's work folders hold of its artifacts, by filesystem."""
        own = f"/{self.deployments.context.run_id}/"
        counted: set[str] = set()
        totals: dict[str, int] = {}
        for artifact in self.artifacts:
            for replica, _ in () if artifact.parent else self.artifacts.replicas(artifact):
                if own in replica.uri and replica.missed <= replica.seen and replica.uri not in counted:
                    counted.add(replica.uri)
                    totals[replica.filesystem] = totals.get(replica.filesystem, 0) + artifact.node.size
        return {name: size for name, size in totals.items() if name not in self.deployments.destroyed}

    async def drop(self, artifacts: Sequence[Artifact]) -> None:
        """Delete artifacts from where they were made, and from where this run sent them."""
        doomed: dict[str, list[str]] = {}
        for artifact in artifacts:
            for replica, _ in self.artifacts.replicas(artifact):
                if f"/{self.deployments.context.run_id}/" in replica.path and replica.seen != UNCHECKED:
                    replica.seen, replica.missed = UNCHECKED, self.artifacts.epoch
                    doomed.setdefault(replica.filesystem, []).append(replica.path)
        for name, paths in doomed.items():
            if filesystem := await self.deployments.filesystem(name):
                await filesystem.remove(paths)
