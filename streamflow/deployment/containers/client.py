"""Driving a command-line client, such as `docker` or `kubectl`, on the host of a location."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from streamflow.core.deployment import Location
from streamflow.core.errors import LocationError
from streamflow.deployment.quoting import quote
from streamflow.deployment.shell.filesystem import host_of
from streamflow.deployment.shell.host import Lane, persist

_LINES_SHOWN = 6
_NOT_FOUND = 127


class ClientError(LocationError):
    """The host answered, and the client failed. The message is what it said, and never its arguments."""


@dataclass(frozen=True, slots=True)
class Client:
    location: Location | None
    """None for this machine."""
    argv: Sequence[str] = ()
    folder: str | None = None
    """Where relative paths start, if the host has that folder."""
    lane: Lane = "quick"

    @property
    def slow(self) -> Client:
        """For what may take minutes, and must not hold up the host's other work."""
        return replace(self, lane="slow")

    def given(self, *arguments: str) -> Client:
        return replace(self, argv=[*self.argv, *arguments])

    async def script(self, text: str) -> bytes:
        if self.folder:
            text = f"cd {quote(self.folder)} 2>/dev/null\n{text}"
        result = await persist(lambda: host_of(self.location).run(text, self.lane))
        if result.code == _NOT_FOUND and (missing := re.search(r"(\S+): (command )?not found$", result.stderr)):
            host = f"'{self.location.name}'" if self.location else "this machine"
            raise ClientError(f"{missing[1]} was not found on {host}", hint="Install it, or put it on PATH.")
        if result.code:
            said = result.stderr.strip().splitlines()[-_LINES_SHOWN:]
            raise ClientError("\n  ".join(said) or f"exit code {result.code}")
        return result.output

    async def __call__(self, *arguments: str, stdin: str | None = None) -> str:
        line = quote(*self.argv, *arguments)
        return os.fsdecode(await self.script(line if stdin is None else f"printf %s {quote(stdin)} | {line}")).strip()

    async def ask(self, *arguments: str) -> str | None:
        """None if the client fails."""
        try:
            return await self(*arguments)
        except ClientError:
            return None

    async def json(self, *arguments: str, stdin: str | None = None) -> Any:
        return json.loads(await self(*arguments, stdin=stdin) or "null")
