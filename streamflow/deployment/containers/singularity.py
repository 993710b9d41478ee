"""A long-lived Apptainer or Singularity instance."""

from __future__ import annotations

from collections.abc import Sequence

from streamflow.core.command import Image
from streamflow.deployment.containers.apptainer import Apptainer, start_flags
from streamflow.deployment.containers.client import ClientError
from streamflow.deployment.containers.connector import Container, required
from streamflow.deployment.containers.mounts import Mount
from streamflow.deployment.containers.runtime import here
from streamflow.deployment.containers.single import SingleConnector, image_of

_FOR_EACH_PROCESS = ("addCaps", "dropCaps", "env", "envFile", "keepPrivs", "noEval", "noPrivs", "noUmask", "security")
"""The options that a process which joins an instance does not inherit from it."""


class SingularityConnector(SingleConnector):
    _runtime: Apptainer | None = None

    @property
    def _name(self) -> str:
        name: str = required(self.settings, "instanceName") if self.settings.external else self.tag
        return name

    async def _apptainer(self) -> Apptainer:
        if not self._runtime:
            self._runtime = await Apptainer.find(self.inner or await here(self.context), self.config, self.context)
        return self._runtime

    async def _runs(self) -> bool:
        listing = await (await self._apptainer()).client.json("instance", "list", "--json", self._name)
        return bool(listing["instances"])

    async def deploy(self) -> None:
        apptainer = await self._apptainer()
        # An image cannot be written to, so the work folder is the host's, and outlives the instance.
        wanted, link = self.settings.workdir, self.inner
        while link and not wanted:
            wanted, link = link.connector.settings.workdir, link.connector.inner
        self.workdir = await apptainer.location.filesystem.make_folder(wanted or apptainer.location.workdir)
        self.volatile = False
        if not await self._runs():
            image = await apptainer.obtain(Image(True, pull=image_of(self.settings)))
            options = [*start_flags(self.config), Mount(self.workdir, self.workdir, True).flag()]
            start = self.client.slow.given(*apptainer.client.argv, "--quiet", "instance", "start")
            self.created_nothing = False
            await start(*options, image, self._name, *self.config.get("command", ()))

    async def containers(self) -> Sequence[Container]:
        if not await self._runs():
            raise ClientError(f"no instance '{self._name}' is running")
        apptainer = await self._apptainer()
        options = start_flags({name: self.config[name] for name in _FOR_EACH_PROCESS if name in self.config})
        enter = [*apptainer.client.argv, "--silent", "exec", "--cleanenv", *options, f"instance://{self._name}"]
        if self.settings.external:
            self.workdir = f"/tmp/streamflow-{apptainer.user.partition(':')[0]}"  # As a rule, /tmp is the host's.
        return [Container(self._name, enter, apptainer.location.hostname)]

    async def why_gone(self, container: Container) -> str | None:
        return None if await self._runs() else "the instance has ended"

    async def undeploy(self) -> None:
        if await self._runs():
            await (await self._apptainer()).client("instance", "stop", "--force", self._name)
