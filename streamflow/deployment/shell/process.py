"""A process on some host, as streams of bytes."""

from __future__ import annotations

import asyncio
import fcntl
import os
import signal
import subprocess
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from streamflow.deployment.processes import on_exit

BUFFER = 2 << 20
_ERRORS_KEPT = 2000


class Process(ABC):
    """A transport implements the abstract methods, and calls the others as things arrive."""

    def __init__(self) -> None:
        self.errors = b""
        """The end of its standard error."""
        self.ended = False
        self.idle = False
        """Nobody is using it, so a transport that is short of sessions may close it."""
        self._blocks: list[bytes] = []
        self._buffered = 0
        self._readable = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()

    @abstractmethod
    def write(self, data: bytes) -> None:
        """Does nothing once the process has ended."""

    @abstractmethod
    def write_eof(self) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Hang up, without waiting."""

    @abstractmethod
    def throttle(self, paused: bool) -> None: ...

    def received(self, data: bytes) -> None:
        if self._buffered < BUFFER <= self._buffered + len(data):
            self.throttle(True)
        self._blocks.append(data)
        self._buffered += len(data)
        self._readable.set()

    def received_error(self, data: bytes) -> None:
        self.errors = (self.errors + data)[-_ERRORS_KEPT:]

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def finish(self) -> None:
        self.ended = True
        self._readable.set()
        self._writable.set()

    async def read(self) -> bytes:
        """All that has arrived. Empty only at the end."""
        while not self._blocks and not self.ended:
            self._readable.clear()
            await self._readable.wait()
        if self._buffered >= BUFFER and not self.ended:
            # First, to take all that the transport held back. asyncssh asks the host for more as soon as any of it
            # is taken, so what was left would pile up.
            self.throttle(False)
        data, self._blocks, self._buffered = b"".join(self._blocks), [], 0
        return data

    def unread(self, data: bytes) -> None:
        if data:
            self._blocks.insert(0, data)

    async def drain(self) -> None:
        if not self.ended:
            await self._writable.wait()


class LocalProcess(Process):
    """In a session of its own, so that Ctrl-C reaches the runner alone and it can still end its jobs."""

    def __init__(self, argv: Sequence[str]) -> None:
        super().__init__()
        self._loop = asyncio.get_running_loop()
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(argv, 0, None, pipe, pipe, pipe, start_new_session=True)
        assert self._child.stdin and self._child.stdout and self._child.stderr
        self._stdin, self._stdout, self._stderr = self._child.stdin, self._child.stdout, self._child.stderr
        self._unsent: deque[memoryview] = deque()
        self._last = False
        for stream in (self._stdin, self._stdout, self._stderr):
            os.set_blocking(stream.fileno(), False)
        for stream in (self._stdin, self._stdout):
            with suppress(AttributeError, OSError):  # Only Linux can widen a pipe, and only within a quota.
                fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, BUFFER // 2)
        self._loop.add_reader(self._stderr, self._read_errors)
        self.throttle(False)
        on_exit(self._child.pid, lambda code, _: setattr(self._child, "returncode", code))

    def _read(self) -> None:
        if data := self._stdout.read(BUFFER):
            self.received(data)
        elif data is not None:
            self._read_errors()
            self.close()

    def _read_errors(self) -> None:
        if data := self._stderr.read(1 << 16):
            self.received_error(data)
        elif data is not None:
            self._loop.remove_reader(self._stderr)

    def _send(self) -> None:
        try:
            block = self._unsent.popleft()
            if rest := block[self._stdin.write(block) or 0 :]:
                self._unsent.appendleft(rest)
        except BrokenPipeError:
            self._unsent.clear()
        if len(self._unsent) <= 1:
            self.resume_writing()
        if not self._unsent:
            self._loop.remove_writer(self._stdin)
            if self._last:
                self._stdin.close()

    def write(self, data: bytes) -> None:
        if not self._stdin.closed:
            self._unsent.append(memoryview(data))
            self._loop.add_writer(self._stdin, self._send)
            if len(self._unsent) > 1:
                self.pause_writing()

    def write_eof(self) -> None:
        self._last = True
        self.write(b"")

    def throttle(self, paused: bool) -> None:
        if paused:
            self._loop.remove_reader(self._stdout)
        else:
            self._loop.add_reader(self._stdout, self._read)

    def close(self) -> None:
        if self.ended:
            return
        self.finish()
        for stream in (self._stdin, self._stdout, self._stderr):
            if not stream.closed:
                self._loop.remove_reader(stream)
                self._loop.remove_writer(stream)
                stream.close()
        if self._child.returncode is None:
            with suppress(OSError):
                os.killpg(self._child.pid, signal.SIGTERM)
