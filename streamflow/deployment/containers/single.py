"""Deployments of one image: a long-lived container or, around a queue, a container inside each batch job."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from streamflow.core.command import Image, Resources
from streamflow.core.deployment import Attempt, Connector, DeploymentContext, DeploymentSettings, Location, Outcome
from streamflow.core.plugins import PluginSettings
from streamflow.deployment.containers.connector import ContainerConnector, config_folder, required
from streamflow.deployment.containers.runtime import Engine, is_queue
from streamflow.deployment.containers.wrapping import Containers


class SingleConnector(ContainerConnector):
    """One container, unless it wraps a queue, whose nodes are ours only for the length of a job."""

    def __new__(cls, settings: DeploymentSettings, context: DeploymentContext, inner: Location | None) -> Any:
        return QueuedConnector(settings, context, inner) if inner and is_queue(inner) else super().__new__(cls)


def image_of(settings: DeploymentSettings) -> str:
    """For Apptainer, a file or folder beside streamflow.yml comes before any other meaning of the name."""
    image: str = required(settings, "image")
    beside = os.path.join(config_folder(settings) or "", image)
    return beside if settings.type == "singularity" and os.path.exists(beside) else image


class QueuedConnector(Connector):
    contained = True
    _engine: Engine

    def __init__(self, settings: DeploymentSettings, context: DeploymentContext, inner: Location) -> None:
        super().__init__(settings, context, inner)
        self._queue = inner
        self._offers: dict[str | None, list[Location]] = {}
        self._behind: dict[Location, Location] = {}

    async def start(self) -> None:
        image = Image(True, pull=image_of(self.settings))
        choice = PluginSettings(self.settings.type, self.settings.config)
        engine = await Containers(self.context).engine_for(self._queue, image, choice)
        assert engine
        self._engine = engine

    async def stop(self, *, undeploy: bool) -> None:
        pass

    async def locations(self, service: str | None) -> Sequence[Location]:
        if service not in self._offers:
            queues = await self._queue.connector.locations(service or self._queue.service)
            # They keep the queue's name, and so count against its one limit of jobs.
            own = {replace(queue, connector=self, service=service): queue for queue in queues}
            self._behind |= own
            self._offers.setdefault(service, list(own))
        return self._offers[service]

    def _on_queue(self, attempt: Attempt) -> Attempt:
        return replace(attempt, location=self._behind[attempt.location])

    async def run(self, attempt: Attempt) -> Outcome:
        attempt.command = await self._engine.wrap(attempt)
        return await self._queue.connector.run(self._on_queue(attempt))

    async def adopt(self, attempt: Attempt) -> Outcome:
        return await self._queue.connector.adopt(self._on_queue(attempt))

    async def kill(self, attempt: Attempt) -> None:
        await self._queue.connector.kill(self._on_queue(attempt))

    async def revive(self, location: Location) -> None:
        await self._queue.connector.revive(self._behind[location])

    def granted(self, location: Location, resources: Resources) -> Resources:
        return self._queue.connector.granted(self._behind[location], resources)
