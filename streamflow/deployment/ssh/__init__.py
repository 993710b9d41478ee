"""Hosts reached over SSH."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from streamflow.core.deployment import DeploymentContext, DeploymentSettings, Location
from streamflow.core.errors import ConfigError, LocationError
from streamflow.deployment.shell.connector import ShellConnector
from streamflow.deployment.shell.filesystem import ShellFilesystem
from streamflow.deployment.shell.host import Host
from streamflow.deployment.shell.session import ConnectionCut
from streamflow.deployment.ssh.login import Login


class SSHConnector(ShellConnector):
    def __init__(self, settings: DeploymentSettings, context: DeploymentContext, inner: Location | None) -> None:
        super().__init__(settings, context, inner)
        self._locations: dict[str | None, list[Location]] = {}

    async def start(self) -> None:
        name, config = self.settings.name, self.settings.config
        try:
            logins = list(dict.fromkeys(Login.of(node, config) for node in config["nodes"]))
            names = [name] if len(logins) == 1 else [f"{name}/{login}" for login in logins]
            if len(set(names)) < len(names):
                raise ConfigError("a host is listed twice in `nodes`", hint="Give each login a deployment of its own.")
            hosts = [self._host(*pair) for pair in zip(names, logins, strict=True)]
            mover = config.get("dataTransferConnection")
            mover = mover and self._host(f"{name} (data transfer)", Login.of(mover, config))
        except ConfigError as error:
            error.source = self.settings.source
            raise
        contacts = (self._contact(host, login, mover) for host, login in zip(hosts, logins, strict=True))
        results = await asyncio.gather(*contacts, return_exceptions=True)
        self._locations[None] = reached = [result for result in results if isinstance(result, Location)]
        for result in results:
            tolerated = isinstance(result, LocationError) and self.context.visiting and reached
            if isinstance(result, BaseException) and not tolerated:
                raise result

    def _host(self, name: str, login: Login) -> Host:
        # Importing asyncssh takes longer than a small run does.
        if self.settings.config["transport"] == "openssh":
            from streamflow.deployment.ssh.openssh import OpenSSHHost

            self.hosts.append(OpenSSHHost(name, login, self.settings.config))
        else:
            from streamflow.deployment.ssh.link import AsyncSSHHost

            self.hosts.append(AsyncSSHHost(name, login, self.settings.config))
        return self.hosts[-1]

    async def _contact(self, host: Host, login: Login, mover: Host | None) -> Location:
        config = self.settings.config
        tries = 1
        while True:
            try:
                location = await self.locate(host, login.host)
                if mover:
                    await mover.run("")
                break
            except ConnectionCut as cut:
                if tries >= config["retries"]:
                    hint = f"Tried {tries} time{'s' * (tries > 1)}. Check that `{login.command}` works."
                    raise LocationError(cut.message, self.settings.source, hint) from cut
            tries += 1
            await asyncio.sleep(config["retryDelay"])
        location.filesystem = ShellFilesystem(host, mover)
        location.filesystem.shared_paths = config.get("sharedPaths", ())
        location.filesystem.shared_with = self.settings.name
        if (tmpdir := config.get("tmpdir")) and not self.context.visiting:
            location.tmpdir = await location.filesystem.make_folder(tmpdir)
        return location

    async def locations(self, service: str | None) -> Sequence[Location]:
        if service not in self._locations:
            self._locations[service] = [replace(location, service=service) for location in self._locations[None]]
        return self._locations[service]

    def template(self, service: str | None) -> str | None:
        config = self.settings.config
        template: str | None = (config["services"].get(service) or config).get("template")
        return template
