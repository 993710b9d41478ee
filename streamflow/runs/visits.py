"""Reaching the locations of recorded runs, through the streamflow.yml that each recorded, without deploying."""

from __future__ import annotations

import asyncio
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Self

from streamflow.config.settings import Settings
from streamflow.core.data import LOCAL, Filesystem
from streamflow.core.deployment import DeploymentContext, DeploymentSettings, Location, Target
from streamflow.core.errors import LocationError
from streamflow.core.tasks import Background
from streamflow.deployment.local_files import LocalFilesystem
from streamflow.deployment.manager import Deployments, deploys
from streamflow.runs import snapshot, status
from streamflow.store.format import SourceRow
from streamflow.store.reader import Record
from streamflow.store.writer import Recorder

_IMPATIENCE = {"retries": 1, "reconnectTimeout": 10}
"""Someone is waiting at the terminal, and can try again."""


def chain(deployments: Mapping[str, DeploymentSettings], target: Target) -> Iterator[Target]:
    """The target and all that it wraps, the innermost first."""
    if (settings := deployments.get(target.deployment)) and settings.wraps:
        yield from chain(deployments, settings.wraps)
    yield target


class Visits:
    """Runs with the same settings share their connections, and a host that does not answer is tried once."""

    def __init__(self) -> None:
        self.local = LocalFilesystem()
        self._settings: dict[Hashable, Settings] = {}
        self._deployments: dict[Hashable, Deployments] = {}
        self._background = Background()
        self._locations: dict[Hashable, asyncio.Task[Sequence[Location]]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._background.cancel()
        for deployments in self._deployments.values():
            await deployments.stop(undeploy=False)

    def settings(self, record: Record) -> Settings:
        if record not in self._settings:
            rows, file = record.rows(SourceRow, "kind = 'config'"), record.definition()["config"]
            if (key := (file, *rows)) not in self._settings:
                self._settings[key] = snapshot.settings_of(record, file, snapshot.sources_of(record, rows))
            self._settings[record] = self._settings[key]
        return self._settings[record]

    def deployments(self, record: Record, target: Target, *, own: bool = False) -> Deployments:
        """Through which to reach `target`. With `own`, they know which run they serve."""
        settings = self.settings(record)
        links = (settings.deployments.get(link.deployment) for link in chain(settings.deployments, target))
        own = own or any(deploys(link) for link in links if link)
        if (key := (id(settings), own and record.header.id)) not in self._deployments:
            hurried = {
                name: replace(each, config={**each.config, **_IMPATIENCE}) if each.type == "ssh" else each
                for name, each in settings.deployments.items()
            }
            context = DeploymentContext(record.header.id, settings.local_workdir, visiting=True)
            self._deployments[key] = Deployments(hurried, context, Recorder())
        return self._deployments[key]

    async def locations(self, record: Record, target: Target, *, own: bool = False) -> Sequence[Location]:
        deployments, target = self.deployments(record, target, own=own), Target(target.deployment, target.service)
        if (key := (deployments, target)) not in self._locations:
            self._locations[key] = self._background.start(deployments.locations(target))
        return await asyncio.shield(self._locations[key])

    async def filesystem(self, record: Record, target: Target, name: str) -> Filesystem | None:
        """None if it went with the run's deployment. A cluster's files are reached without asking its queue."""
        if name == LOCAL:
            return self.local
        owner = self.settings(record).deployments.get(name.partition("/")[0])
        if owner and deploys(owner) and (name in record.fact("undeployed", []) or status.cleaned(record)):
            return None
        for link in chain(self.settings(record).deployments, target):
            for location in await self.locations(record, link):
                if location.filesystem.name == name:
                    return location.filesystem
        raise LocationError(f"cannot reach '{name}'")
