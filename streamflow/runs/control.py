"""Stopping and watching a run from outside its event loop."""

from __future__ import annotations

import asyncio
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from streamflow.data.transfers import Transfers
    from streamflow.engine.tally import Tally
    from streamflow.store.header import Header

T = TypeVar("T")


class Progress(NamedTuple):
    """A live run. Its parts are read-only, and only safe to read from the run's own event loop."""

    header: Header
    record: str | None
    tally: Tally
    transfers: Transfers


Watcher = Callable[[Progress], Coroutine[Any, Any, None]]


class Control:
    def __init__(self, watch: Watcher | None = None) -> None:
        self.watch = watch
        """Started when the run has been accepted and recorded, and cancelled when it ends."""
        self.request: str | None = None
        """The status that the run has been asked to end in: `cancelled` or `interrupted`."""
        self.signal: int | None = None
        self._listener: Callable[[], object] | None = None

    def stop(self, status: str) -> None:
        """From any thread, or a signal handler. Only the first request counts."""
        if self.request is None:
            self.request = status
            if listener := self._listener:
                with suppress(RuntimeError):  # The loop has just closed.
                    listener()

    @contextmanager
    def listening(self, listener: Callable[[], object]) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        self._listener = lambda: loop.call_soon_threadsafe(listener)
        if self.request:
            self._listener()
        try:
            yield
        finally:
            self._listener = None

    def drive(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` to its end, whether or not this thread already has an event loop, as a notebook's has."""
        with self._catching_signals():
            try:
                asyncio.get_running_loop()
            except RuntimeError:
                pass
            else:
                from concurrent.futures import ThreadPoolExecutor

                with ThreadPoolExecutor(1) as thread:
                    return thread.submit(asyncio.run, work).result()
            return asyncio.run(work)

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        def caught(number: int, frame: object) -> None:
            self.signal = self.signal or number
            self.stop("cancelled" if number == signal.SIGINT else "interrupted")

        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` means it.
            numbers.append(signal.SIGHUP)
        in_main = threading.current_thread() is threading.main_thread()
        earlier = {number: signal.signal(number, caught) for number in numbers if in_main}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
