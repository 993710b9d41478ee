"""Long-lived Docker containers."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from streamflow.deployment.containers.client import Client, ClientError
from streamflow.deployment.containers.connector import (
    KEEP_RUNNING,
    OWNER_LABEL,
    Container,
    ContainerConnector,
    required,
)
from streamflow.deployment.containers.oci import run_flags
from streamflow.deployment.containers.single import SingleConnector, image_of
from streamflow.deployment.quoting import quote

Details = Mapping[str, Any]
"""What `docker inspect` says of a container."""


class DockerBased(ContainerConnector):
    @property
    def docker(self) -> Client:
        return self.client.given(self.config.get("program", "docker"))

    async def inspect(self, ids: Sequence[str]) -> list[Details]:
        found: list[Details] = await self.docker.json("container", "inspect", "--", *ids) if ids else []
        return found

    async def settled(self, ids: Sequence[str]) -> list[Details]:
        """Wait for the first verdict of each health check, which the engine gives in bounded time."""
        while True:
            found = await self.inspect(ids)
            if all(_health(each) != "starting" for each in found) or not self.config.get("wait", True):
                return found
            await asyncio.sleep(0.25)

    async def container(self, details: Details, service: str | None = None) -> Container:
        unhealthy = _health(details) == "unhealthy" and self.config.get("wait", True)
        if reason := _ending(details) or (unhealthy and "its health check fails"):
            log = await self.client.script(f"{quote(*self.docker.argv, 'logs', '--tail=5', details['Id'])} 2>&1 || :")
            said = "".join(f"\n  {line}" for line in log.decode(errors="replace").splitlines())
            raise ClientError(
                f"{details['Name'].lstrip('/')}: {reason}{said}", hint=None if unhealthy else KEEP_RUNNING
            )
        limits = details["HostConfig"]
        enter = [*self.docker.argv, "exec", "--interactive", details["Id"]]
        cores, memory = limits.get("NanoCpus", 0) / 1e9, limits.get("Memory", 0) >> 20
        return Container(details["Id"], enter, details["Config"]["Hostname"], service, cores, memory)

    async def why_gone(self, container: Container) -> str | None:
        if not await self.docker("ps", "--all", "--quiet", f"--filter=id={container.id}"):
            return "the container was removed"
        return _ending((await self.inspect([container.id]))[0])


def _health(details: Details) -> str | None:
    state = details["State"]
    return (state.get("Health") or {}).get("Status") if state["Running"] else None


def _ending(details: Details) -> str | None:
    state = details["State"]
    if state["Running"] and not state.get("Restarting"):
        return None
    return "the container ran out of memory" if state["OOMKilled"] else f"the container exited with {state['ExitCode']}"


class DockerConnector(SingleConnector, DockerBased):
    async def _own(self) -> list[str]:
        return (await self.docker("ps", "--all", "--quiet", f"--filter=label={OWNER_LABEL}={self.tag}")).split()

    async def deploy(self) -> None:
        if own := await self._own():
            await self.docker("start", *own)
            return
        # Its input stays open, so that an image whose command is a shell waits. Its data outlives a crash: no `--rm`.
        options = {"init": True, **self.config, "detach": True, "interactive": True, "name": self.tag}
        arguments = [
            f"--label={OWNER_LABEL}={self.tag}",
            "--",
            image_of(self.settings),
            *self.config.get("command", ()),
        ]
        self.created_nothing = False
        await self.docker.slow("run", *run_flags(options), *arguments)

    async def containers(self) -> Sequence[Container]:
        (details,) = await self.settled(
            [required(self.settings, "containerId") if self.settings.external else self.tag]
        )
        return [await self.container(details)]

    async def undeploy(self) -> None:
        if own := await self._own():
            await self.docker("rm", "--force", "--volumes", *own)
