"""The containers of a Docker Compose project."""

from __future__ import annotations

import json
from collections.abc import Sequence

from streamflow.deployment.containers.client import Client, ClientError
from streamflow.deployment.containers.connector import OWNER_LABEL, Container
from streamflow.deployment.containers.docker import Details, DockerBased
from streamflow.deployment.options import flags

_DAEMON = ("host", "tls", "tlscacert", "tlscert", "tlskey", "tlsverify")
_PROJECT = ("files", "projectName", "projectDirectory", "compatibility")
_EXCEPTIONS = {"files": "--file", "removeVolumes": "--volumes"}


class ComposeConnector(DockerBased):
    _found: Client | None = None

    def _flags(self, *names: str) -> list[str]:
        return flags({name: self.config[name] for name in names if name in self.config}, _EXCEPTIONS)

    @property
    def docker(self) -> Client:
        return self.client.given("docker", *self._flags(*_DAEMON))

    async def _compose(self) -> Client:
        if not self._found:
            plugin, alone = self.docker.given("compose"), self.client.given("docker-compose", *self._flags(*_DAEMON))
            self._found = (plugin if await plugin.ask("version") else alone).given(*self._flags(*_PROJECT)).slow
        return self._found

    async def _ids(self) -> list[str]:
        return (await (await self._compose())("ps", "--all", "--quiet")).split()

    def _is_own(self, details: Details) -> bool:
        return bool(details["Config"]["Labels"].get(OWNER_LABEL) == self.tag)

    async def deploy(self) -> None:
        if others := [
            each["Name"].lstrip("/") for each in await self.inspect(await self._ids()) if not self._is_own(each)
        ]:
            hint = "Set `external: true` to use them, or another `projectName` to have containers of your own."
            raise ClientError(
                f"the project has containers that this run did not create: {', '.join(others)}", hint=hint
            )
        compose = await self._compose()
        labelled = {
            name: {"labels": {OWNER_LABEL: self.tag}} for name in (await compose("config", "--services")).split()
        }
        arguments = ("--file=-", "up", "--detach", "--no-recreate", *self._flags("build", "noBuild"))
        self.created_nothing = False
        await compose(*arguments, stdin=json.dumps({"services": labelled}))

    async def containers(self) -> Sequence[Container]:
        found = []
        for details in sorted(await self.settled(await self._ids()), key=lambda each: each["Name"]):
            labels, state = details["Config"]["Labels"], details["State"]
            # A service that has done its work, such as filling a volume, is no location.
            if labels["com.docker.compose.oneoff"] != "True" and (state["Running"] or state["ExitCode"]):
                found.append(await self.container(details, labels["com.docker.compose.service"]))
        return found

    async def undeploy(self) -> None:
        found = await self.inspect(await self._ids())
        own = [details["Id"] for details in found if self._is_own(details)]
        if (own or not self.created_nothing) and len(own) == len(found):
            await (await self._compose())("down", *self._flags("timeout", "removeVolumes"))
        elif own:
            await self.docker("rm", "--force", *own)
