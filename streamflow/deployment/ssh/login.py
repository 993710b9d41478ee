"""Who connects where, as streamflow.yml says it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from streamflow.core.errors import ConfigError, LocationError

_ADDRESS = re.compile(r"(?:ssh://)?(?:(.+)@)?(?:\[([^\]]+)\]|([^\s:@-][^\s:@]*)|([0-9a-f:]+:[0-9a-f]*))(?::(\d{1,5}))?")


@dataclass(frozen=True, slots=True)
class Login:
    """None leaves a setting to `~/.ssh/config`."""

    host: str
    port: int | None = None
    username: str | None = None
    key: str | None = None
    passphrase_file: str | None = None
    password_file: str | None = None
    check_host_key: bool = True
    tunnel: Login | None = None

    @classmethod
    def of(cls, entry: str | Mapping[str, Any], inherited: Mapping[str, Any]) -> Login:
        own = {"hostname": entry} if isinstance(entry, str) else entry
        options = {**inherited, **own}
        address = _ADDRESS.fullmatch(own["hostname"])
        if not address or int(address[5] or 0) > 65535:
            raise ConfigError(f"'{own['hostname']}' is not a host", hint="Write `host` or `host:port`.")
        return cls(
            address[2] or address[3] or address[4],
            int(address[5]) if address[5] else None,
            address[1] or options.get("username"),
            options.get("sshKey"),
            options.get("sshKeyPassphraseFile"),
            options.get("passwordFile"),
            options.get("checkHostKey", True),
            cls.of(options["tunnel"], {**inherited, "tunnel": None}) if options.get("tunnel") else None,
        )

    def __str__(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    @property
    def command(self) -> str:
        """What the user would type to get there."""
        port = f" -p {self.port}" if self.port else ""
        jump = f" -J {self.tunnel}" if self.tunnel else ""
        return f"ssh{jump}{port} {f'{self.username}@' if self.username else ''}{self.host}"

    def unknown_key(self, detail: str = "") -> LocationError:
        return LocationError(
            f"the host key of {self} is not known{detail}",
            hint=f"Run `{self.command}` once, check the fingerprint and accept it; or set `checkHostKey: false`.",
        )

    def changed_key(self, entry: str, detail: str = "") -> LocationError:
        return LocationError(
            f"the host key of {self} has changed{detail}",
            hint="Someone may be posing as that host. If its administrator confirms the new key, run "
            f"`ssh-keygen -R '{entry}'`, then `{self.command}`.",
        )

    def refused(self, detail: str) -> LocationError:
        return LocationError(
            f"{self} refused the login: {detail}",
            hint=f"Check that `{self.command}` works, and `username`, `sshKey`, `sshKeyPassphraseFile` and "
            "`passwordFile`.",
        )
