"""Sessions through the system's `ssh`, which can use a ControlMaster or Kerberos."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from streamflow.core.errors import ConfigError, LocationError
from streamflow.deployment.quoting import quote
from streamflow.deployment.shell.host import LocalHost, LoginHost
from streamflow.deployment.shell.process import Process
from streamflow.deployment.ssh.login import Login


def _command(login: Login, config: Mapping[str, Any], *more: str) -> list[str]:
    if login.password_file or login.passphrase_file:
        raise ConfigError(
            "`transport: openssh` cannot read a password or a passphrase from a file",
            hint="Use the agent or a ControlMaster, or leave `transport` out.",
        )
    options = {
        "BatchMode": "yes",
        # We use a master that is there, but do not become one: closing that session would close all the others.
        "ControlMaster": "no",
        "ClearAllForwardings": None if more else "yes",
        "RemoteCommand": "none",
        "ConnectTimeout": math.ceil(config["connectTimeout"]),
        "ServerAliveInterval": math.ceil(config["keepAliveInterval"]),
        "ServerAliveCountMax": config["keepAliveCountMax"],
    }
    if not login.check_host_key:
        options |= {"StrictHostKeyChecking": "no", "UserKnownHostsFile": "/dev/null", "LogLevel": "ERROR"}
    if login.tunnel:
        jump = quote(*_command(login.tunnel, config, "-W", "[\n]")).replace("%", "%%")
        options["ProxyCommand"] = jump.replace("[\n]", "[%h]:%p")
    argv = ["ssh", "-T", "-x", *(f"-o{name}={value}" for name, value in options.items() if value is not None), *more]
    for flag, value in (("-p", login.port), ("-l", login.username), ("-i", login.key)):
        argv += [flag, str(value)] if value else []
    return [*argv, "--", login.host]


class OpenSSHHost(LoginHost):
    def __init__(self, name: str, login: Login, config: Mapping[str, Any]) -> None:
        super().__init__(name, config["reconnectTimeout"])
        self._login = login
        self._argv = _command(login, config)

    async def login(self, line: str) -> Process:
        return await LocalHost().open([*self._argv, line])

    def explain(self, said: str) -> LocationError:
        if changed := re.search(r"Host key for (\S+) has changed", said):
            error = self._login.changed_key(changed[1])
        elif "Host key verification failed" in said:
            error = self._login.unknown_key()
        elif denied := re.search(r"Permission denied \(.*\)", said):
            error = self._login.refused(denied[0])
        else:
            return super().explain(said)
        return LocationError(f"cannot reach '{self.name}': {error.message}", hint=error.hint)
