"""A shell that stays open, and answers one script after another."""

from __future__ import annotations

import os
import re
from collections.abc import AsyncIterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from streamflow.core.errors import LocationError
from streamflow.deployment.quoting import quote
from streamflow.deployment.shell.process import Process

if TYPE_CHECKING:
    from streamflow.deployment.shell.host import Host

_NOISE_KEPT = 500


class ConnectionCut(LocationError):
    """The host did not answer, and may do so on another try. What was sent may or may not have run."""

    def __init__(self, host: Host, reason: str) -> None:
        super().__init__(f"cannot reach '{host.name}': {reason}")
        self.host = host
        self.reason = reason


class Result(NamedTuple):
    code: int
    output: bytes
    stderr: str

    @property
    def stdout(self) -> str:
        return os.fsdecode(self.output)


@cache
def _library(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as file:
        return re.sub(r"(?m)^ *(#.*\n|\n)?", "", file.read())


def prelude(boundary: str) -> str:
    # Some shells read their input a byte at a time, so the text is sent once.
    text = f'sf_boundary={boundary} sf_job_text={quote(_library("job.sh"))}\neval "$sf_job_text"\n'
    return text + _library("host.sh")


class Shell:
    """Its output is a series of parts, each ended by a random boundary.

    Every answer begins with a part to `skip`, so a login script's noise does no harm, even if it comes late.
    """

    def __init__(self, host: Host, process: Process) -> None:
        self.host = host
        self.process = process
        self.boundary = os.urandom(16).hex()
        self.unread = b""

    def send(self, text: str) -> None:
        self.process.write(os.fsencode(text))

    def request(self, script: str, *, reads_input: bool = False) -> None:
        """The script is one command, so a cut in mid-text runs none of it."""
        # After a failure, input that the script did not read would be taken for commands.
        self.send(f"sf_request() {{ :\n{script}\n}}; sf_answer {'|| exit' if reads_input else '</dev/null'}\n")

    async def _read(self, noise: bytes = b"") -> bytes:
        if data := await self.process.read():
            return data
        # An account that is locked, or limited to SFTP, says so on its output.
        said = (self.process.errors or noise).decode(errors="replace").strip().splitlines()
        raise self.host.explain("\n  ".join(said[-4:]) or "the connection was closed")

    async def skip(self) -> None:
        boundary = self.boundary.encode()
        while boundary not in self.unread:
            self.unread = self.unread[-_NOISE_KEPT:] + await self._read(self.unread[-_NOISE_KEPT:])
        self.unread = self.unread.partition(boundary)[2]

    async def stream(self) -> AsyncIterator[bytes]:
        """The next part, as it arrives."""
        boundary = self.boundary.encode()
        while (end := self.unread.find(boundary)) < 0:
            if len(self.unread) > len(boundary):
                block, self.unread = self.unread[: -len(boundary)], self.unread[-len(boundary) :]
                yield block
            self.unread += await self._read()
        block, self.unread = self.unread[:end], self.unread[end + len(boundary) :]
        yield block

    async def part(self) -> bytes:
        return b"".join([block async for block in self.stream()])

    async def answer(self) -> Result:
        await self.skip()
        return await self.result()

    async def result(self) -> Result:
        """The rest of an answer that has begun."""
        output = await self.part()
        code, _, errors = (await self.part()).partition(b" ")
        return Result(int(code), output, errors.decode(errors="replace"))
