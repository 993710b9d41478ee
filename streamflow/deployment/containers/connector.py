"""The base of deployments whose locations are long-lived containers, each with a filesystem of its own."""

from __future__ import annotations

import asyncio
import hashlib
import json
import logging
import os
import re
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from streamflow.core.deployment import Attempt, DeploymentContext, DeploymentSettings, Location, Outcome
from streamflow.core.errors import ConfigError, LocationError, RefusedError, suggest
from streamflow.core.tasks import settle
from streamflow.deployment.containers.client import Client, ClientError
from streamflow.deployment.shell.connector import ShellConnector
from streamflow.deployment.shell.filesystem import host_of
from streamflow.deployment.shell.host import PrefixHost
from streamflow.deployment.shell.process import Process
from streamflow.deployment.shell.session import ConnectionCut

logger = logging.getLogger("streamflow")

OWNER_LABEL = "streamflow-deployment"
"""On what we create, with `ContainerConnector.tag` as its value."""
KEEP_RUNNING = "A container has to keep running while it waits for jobs: see to its command and entry point."
_ENTRY_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.5, 2, 2, 4, 4)


class NeverStartedError(RefusedError):
    """Unlike a container that was lost, one that has never run would fail in the same way on every retry."""

    exit_code = LocationError.exit_code


class Container(NamedTuple):
    id: str
    enter: Sequence[str]
    """The command that runs its arguments inside."""
    hostname: str
    service: str | None = None
    cores: float | None = None
    memory: int | None = None


class ContainerHost(PrefixHost):
    def __init__(self, name: str, connector: ContainerConnector, container: Container) -> None:
        super().__init__(name, host_of(connector.inner), container.enter)
        self.connector = connector
        self.container = container
        self.given_up: str | None = None
        """Why it must not be used any more, even if it still answers."""

    async def open(self, argv: Sequence[str]) -> Process:
        if self.given_up:
            raise LocationError(f"'{self.name}' is lost: {self.given_up}")
        return await super().open(argv)

    async def why_gone(self) -> str | None:
        try:
            return self.given_up or await self.connector.why_gone(self.container)
        except ClientError:
            return None  # The container may be well, and only out of reach.

    async def check(self) -> None:
        if reason := await self.why_gone():
            if not (self.connector.restarts_at_once and self.connector.manages):
                raise LocationError(f"'{self.name}' is lost: {reason}")
            logger.warning("Starting '%s' again: %s", self.name, reason)
            await self.connector.restore(self)

    def explain(self, said: str) -> LocationError:
        if "executable file not found" in said:
            hint = "Use an image that has `sh`, or name another container in the binding's `service`."
            return LocationError(f"'{self.name}' has no shell", hint=hint)
        return super().explain(said)


def required(settings: DeploymentSettings, option: str) -> Any:
    if option not in settings.config:
        kind = "an external deployment" if settings.external else "a deployment that is not external"
        raise ConfigError(
            f"'{settings.name}' lacks `{option}`, which {kind} needs", settings.source, "Add it to `config`."
        )
    return settings.config[option]


def config_folder(settings: DeploymentSettings) -> str | None:
    return os.path.dirname(os.path.abspath(settings.source.file)) if settings.source else None


class ContainerConnector(ShellConnector):
    contained = True
    created_nothing = True
    restarts_at_once = True
    """A dead container keeps its files. Starting it before anyone looks for them keeps them from counting as lost."""
    workdir = "/tmp/streamflow"
    """Many images have no home folder that can be written to."""

    def __init__(self, settings: DeploymentSettings, context: DeploymentContext, inner: Location | None) -> None:
        super().__init__(settings, context, inner)
        self.volatile = not settings.external
        self.manages = not settings.external and not context.visiting
        self.config = settings.config
        self.client = Client(inner, folder=config_folder(settings))
        digest = hashlib.sha256(f"{context.run_id}/{settings.name}".encode()).hexdigest()[:10]
        self.tag = f"streamflow-{re.sub('[^a-z0-9]+', '-', settings.name.lower())[:12].strip('-') or 'x'}-{digest}"
        """Names this deployment of this run. It is short, since charts build names of limited length on it."""
        self._seats_file = Path(context.local_workdir, f"{self.tag}.json")
        self.members: dict[str, ContainerHost] = {}
        self._located: dict[str, Location] = {}
        self._offers: dict[str | None, list[Location]] = {}
        self._offering = asyncio.Lock()
        self.turn = asyncio.Lock()

    @abstractmethod
    async def deploy(self) -> None:
        """Create what is missing and start what has stopped, leaving alone what runs.

        Clears `created_nothing` before it creates anything.
        """

    @abstractmethod
    async def undeploy(self) -> None:
        """Remove what any runner of this run created, and nothing else."""

    @abstractmethod
    async def containers(self) -> Sequence[Container]:
        """Wait until they are ready, and give them in an order that does not vary."""

    @abstractmethod
    async def why_gone(self, container: Container) -> str | None:
        """None if it runs."""

    @contextmanager
    def _explaining(self, action: str) -> Iterator[None]:
        try:
            yield
        except ClientError as error:
            message = f"cannot {action} '{self.settings.name}': {error.message}"
            raise LocationError(message, self.settings.source, error.hint) from None

    @contextmanager
    def _first_contact(self) -> Iterator[None]:
        try:
            yield
        except LocationError as error:
            if self.context.visiting:
                raise
            raise NeverStartedError(error.message, error.source or self.settings.source, error.hint) from None

    async def start(self) -> None:
        with self._first_contact():
            await self._bring_up()

    async def _bring_up(self) -> Collection[str]:
        """Returns the names of the locations that have a container now."""
        with self._explaining("deploy"):
            if self.manages:
                await self.deploy()
            found = self._seat(await self.containers())
            if not found:
                hint = "An external deployment has to be started before the run." if self.settings.external else None
                raise ClientError("it has no running container", hint=hint)
        for name, container in found.items():
            host = self.members.setdefault(name, ContainerHost(name, self, container))
            host.given_up = None
            if host.container != container:
                host.container, host.prefix = container, container.enter
                host.reset()
        for location in (location for offer in self._offers.values() for location in offer):
            location.hostname = self.members[location.name].container.hostname
        return found

    def _seat(self, containers: Sequence[Container]) -> dict[str, Container]:
        """Give each container a location's name. A replacement takes the name that was left vacant.

        The record lets a resumed run find its data in the same container.
        """
        if len(containers) == 1 and containers[0].service is None:
            return {self.settings.name: containers[0]}
        found, seats = {container.id: container for container in containers}, dict[str, str]()
        with suppress(OSError, ValueError):
            seats = json.loads(self._seats_file.read_bytes())
        seats |= {name: host.container.id for name, host in self.members.items()}
        seats = {seat: key for seat, key in seats.items() if key in found}
        for key in [key for key in found if key not in seats.values()]:
            names = (f"{self.settings.name}/{found[key].service}-{number}" for number in range(1, len(found) + 1))
            seats[next(name for name in names if name not in seats)] = key
        if not self.context.visiting:
            with suppress(OSError):
                self._seats_file.parent.mkdir(0o700, parents=True, exist_ok=True)
                self._seats_file.write_text(json.dumps(seats))
        return {seat: found[key] for seat, key in sorted(seats.items())}

    async def run(self, attempt: Attempt) -> Outcome:
        if memory := self.members[attempt.location.name].container.memory:
            meaning = f"it was killed, most likely because its container ran out of memory, at a limit of {memory} MiB"
            attempt.command.exit_meanings = {137: meaning}
        return await super().run(attempt)

    async def kill(self, attempt: Attempt) -> None:
        try:
            await super().kill(attempt)
        except LocationError:
            if not await self.why_gone(self.members[attempt.location.name].container):
                raise

    async def restore(self, host: ContainerHost) -> None:
        async with self.turn:
            if (reason := await host.why_gone()) and host.name not in await self._bring_up():
                raise LocationError(f"'{host.name}' is lost, and nothing replaces it: {reason}")

    async def revive(self, location: Location) -> None:
        await self.restore(self.members[location.name])
        await super().revive(location)

    async def stop(self, *, undeploy: bool) -> None:
        await super().stop(undeploy=undeploy)
        if undeploy and not self.context.visiting:
            self._seats_file.unlink(missing_ok=True)
        if undeploy and self.manages:
            with self._explaining("remove"):
                await self.undeploy()

    async def locations(self, service: str | None) -> Sequence[Location]:
        if service not in self._offers:
            async with self._offering:  # Each caller would open a connection of its own.
                if service not in self._offers:
                    self._offers[service] = await self._offer(service)
        return self._offers[service]

    async def _offer(self, service: str | None) -> list[Location]:
        hosts = [host for host in self.members.values() if service is None or host.container.service in (None, service)]
        if service and not hosts:
            hint = suggest(service, (host.container.service or "" for host in self.members.values()))
            raise ConfigError(f"'{self.settings.name}' has no service '{service}'", self.settings.source, hint)
        with self._first_contact():
            return [replace(location, service=service) for location in await settle(map(self._location, hosts))]

    async def _location(self, host: ContainerHost) -> Location:
        """Found only when a step is bound there: a database beside the workers may not even have a shell."""
        if host.name not in self._located:
            location = await self._enter(host)
            assert location.cores and location.memory
            # A job that is given less than a core is slow, but it does run.
            location.cores = max(1, min(location.cores, host.container.cores or location.cores))
            location.memory = min(location.memory, host.container.memory or location.memory)
            self._located[host.name] = location
        return self._located[host.name]

    async def _enter(self, host: ContainerHost) -> Location:
        """It may have ended since it was found ready, and a cluster takes seconds to say so."""
        restored = False
        for pause in _ENTRY_PAUSES:
            try:
                return await self.locate(host, host.container.hostname, self.workdir)
            except LocationError as error:
                if reason := await host.why_gone():
                    if restored:
                        raise LocationError(f"'{host.name}' does not keep running: {reason}") from None
                    await self.restore(host)
                    restored = True
                elif not isinstance(error, ConnectionCut):
                    raise
            await asyncio.sleep(pause)
        return await self.locate(host, host.container.hostname, self.workdir)
