"""Places where a process can be opened."""

from __future__ import annotations

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Literal, TypeVar

from streamflow.core.data import LOCAL
from streamflow.core.errors import LocationError, TransferError
from streamflow.deployment.quoting import quote
from streamflow.deployment.shell.process import LocalProcess, Process
from streamflow.deployment.shell.session import ConnectionCut, Result, Shell, prelude

logger = logging.getLogger("streamflow")

T = TypeVar("T")
Lane = Literal["quick", "slow", "upload", "download", "kill"]

_LANES: dict[Lane, int] = {"quick": 2, "slow": 2, "upload": 2, "download": 2, "kill": 1}
"""How many shells each kind of work may hold, so that no kind waits for another. With the channel of the jobs, that
makes the ten sessions that OpenSSH allows by default."""
_LOGIN_SECONDS = 120
_LONGEST_PAUSE = 10
_MOST_CUTS = 20


class Host(ABC):
    keeps_environment = False
    """Tools get the environment of the host's processes, as they should in a container."""
    keeps_shells = True

    def __init__(self, name: str, patience: float = 600) -> None:
        self.name = name
        self.patience = patience
        """Seconds to keep reconnecting."""
        self._lanes = {lane: asyncio.Semaphore(width) for lane, width in _LANES.items()}
        self._idle: list[Shell] = []
        self._shells: set[Shell] = set()
        self._down_since: float | None = None
        self._mending: asyncio.Task[LocationError | None] | None = None

    @abstractmethod
    async def open(self, argv: Sequence[str]) -> Process:
        """Try once to start a process there. Raises ConnectionCut, or LocationError if trying again cannot help."""

    async def check(self) -> None:  # noqa: B027
        """Called before each try to reconnect. Raise LocationError if the host is known to be gone."""

    def explain(self, said: str) -> LocationError:
        """The error for a shell that ended unasked, having said this."""
        return ConnectionCut(self, said)

    async def new_shell(self) -> Shell:
        """One for the caller alone."""
        shell = Shell(self, await self.open(["sh"]))
        self._shells = {each for each in self._shells if not each.process.ended} | {shell}
        try:
            shell.send(f"{prelude(shell.boundary)}sf_mark\n")
            async with asyncio.timeout(_LOGIN_SECONDS):
                await shell.skip()
        except BaseException as error:
            shell.process.close()
            if isinstance(error, TimeoutError):
                raise ConnectionCut(self, f"its shell did not answer within {_LOGIN_SECONDS} s") from None
            raise
        self._down_since = None
        return shell

    @asynccontextmanager
    async def shell(self, lane: Lane) -> AsyncIterator[Shell]:
        """Borrow a shell. It is used again only if the block ends well, having read all that it asked for."""
        async with self._lanes[lane]:
            self._idle = [shell for shell in self._idle if not shell.process.ended]
            shell = self._idle.pop() if self._idle else await self.new_shell()
            shell.process.idle = False
            try:
                yield shell
            except BaseException:
                shell.process.close()
                raise
            if self.keeps_shells:
                shell.process.idle = True
                self._idle.append(shell)
            else:
                shell.process.close()

    async def run_each(self, scripts: Sequence[str], lane: Lane = "quick") -> list[Result]:
        """Run scripts in turn, each in a subshell, in one round trip. Use the `slow` lane for what may take minutes."""
        async with self.shell(lane) as shell:
            for script in scripts:
                shell.request(script)
            return [await shell.answer() for _ in scripts]

    async def run(self, script: str, lane: Lane = "quick") -> Result:
        return (await self.run_each([script], lane))[0]

    async def ask(self, action: str, script: str, lane: Lane = "quick") -> bytes:
        """The output of a script that is safe to repeat. If it fails, a TransferError says "cannot `action`"."""
        return self.output(action, await persist(lambda: self.run(script, lane)))

    def output(self, action: str, result: Result) -> bytes:
        if result.code:
            # The first lines name the cause, and the last ones only give up.
            said = "; ".join(result.stderr.splitlines()[:3]) or f"exit code {result.code}"
            raise TransferError(f"cannot {action} on '{self.name}': {said}")
        return result.output

    async def revive(self) -> None:
        """Try once to get a shell."""
        self.close_idle()
        await self.check()
        await self.run("")

    async def reconnect(self, cut: ConnectionCut) -> None:
        """Return when the host answers again. Raises LocationError once it has been away for `patience`."""
        if self._mending is None or self._mending.done():
            self._mending = asyncio.create_task(self._mend(cut))
        if error := await asyncio.shield(self._mending):
            raise LocationError(error.message, error.source, error.hint)

    async def _mend(self, cut: ConnectionCut) -> LocationError | None:
        clock = asyncio.get_running_loop().time
        pause = 0.0
        if self._down_since is None:
            self._down_since = clock()
        elif clock() >= self._down_since + self.patience:
            return cut
        deadline = self._down_since + self.patience
        while True:
            try:
                await self.revive()
            except ConnectionCut as again:
                if clock() >= deadline:
                    return LocationError(f"cannot reach '{self.name}' for {self.patience:g} s: {again.reason}")
                if not pause:
                    logger.warning("Lost '%s' (%s); reconnecting for up to %g s", self.name, cut.reason, self.patience)
            except LocationError as error:
                return error
            else:
                self._down_since = None
                return None
            pause = min(max(0.1, 1.5 * pause), _LONGEST_PAUSE)
            await asyncio.sleep(min(pause, deadline - clock()))

    def close_idle(self) -> None:
        while self._idle:
            self._idle.pop().process.close()

    def reset(self) -> None:
        """Hang up on every shell, as when the host has been replaced. The next use opens new ones."""
        while self._shells:
            self._shells.pop().process.close()

    async def close(self) -> None:
        if self._mending:
            self._mending.cancel()
            await asyncio.wait([self._mending])
        self.reset()


async def persist(operation: Callable[[], Awaitable[T]]) -> T:
    """Start an operation over each time that its connection is cut and mended."""
    for _ in range(_MOST_CUTS):
        try:
            return await operation()
        except ConnectionCut as cut:
            await cut.host.reconnect(cut)
    return await operation()


class LocalHost(Host):
    """This machine, with the runner's environment. It keeps nothing open, so it needs no closing."""

    keeps_shells = False

    def __init__(self) -> None:
        super().__init__(LOCAL, patience=0)

    async def open(self, argv: Sequence[str]) -> Process:
        try:
            return LocalProcess(argv)
        except OSError as error:
            raise LocationError(f"cannot run '{argv[0]}': {error.strerror}") from error


class PrefixHost(Host):
    """What a command on another host enters, such as `docker exec -i NAME`. `prefix` may be changed at any time."""

    keeps_environment = True

    def __init__(self, name: str, inner: Host, prefix: Sequence[str] = ()) -> None:
        super().__init__(name, inner.patience or 600)
        self.inner = inner
        self.prefix = prefix

    async def open(self, argv: Sequence[str]) -> Process:
        return await self.inner.open([*self.prefix, *argv])


class LoginHost(Host):
    """One that takes a line for a login shell of any kind. Only `exec sh` means the same to all of them."""

    @abstractmethod
    async def login(self, line: str) -> Process: ...

    async def open(self, argv: Sequence[str]) -> Process:
        shell = Shell(self, await self.login("exec sh"))
        if list(argv) != ["sh"]:
            # The shell reads ahead, so nothing more may be sent until it has taken this line.
            shell.send(f"{{ printf {shell.boundary}; exec {quote(*argv)}; }}\n")
            try:
                await shell.skip()
            except BaseException:
                shell.process.close()
                raise
            shell.process.unread(shell.unread)
        return shell.process
