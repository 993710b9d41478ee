"""Small asyncio patterns that several packages need."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


async def settle(awaitables: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but lets all finish before raising the first error, so that none is left running unseen."""
    pending = list(awaitables)
    if len(pending) == 1:
        return [await pending[0]]
    results: list[T] = []
    for result in await asyncio.gather(*pending, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


class Background:
    """Owns tasks that several waiters share: cancelling a waiter leaves them running, and `cancel` ends them all."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Its waiters report it; if they have all gone, nobody needs to know.

    async def wait(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def cancel(self) -> None:
        while self._tasks:
            for task in self._tasks:
                if not task.cancelling():  # A second cancellation would interrupt its cleaning up.
                    task.cancel()
            await asyncio.wait(self._tasks)


class Batcher(Generic[T, R]):
    """Serves concurrent requests with few calls: all that arrive while one call is out go into the next."""

    def __init__(self, serve: Callable[[list[T]], Awaitable[Sequence[R]]], background: Background) -> None:
        self._serve = serve
        self._background = background
        self._turn = asyncio.Lock()
        self._next: tuple[list[T], asyncio.Task[Sequence[R]]] | None = None

    async def ask(self, items: Sequence[T]) -> Sequence[R]:
        if self._next is None:
            batch: list[T] = []
            self._next = batch, self._background.start(self._call(batch))
        batch, call = self._next
        start = len(batch)
        batch.extend(items)
        return (await asyncio.shield(call))[start : start + len(items)]

    async def _call(self, batch: list[T]) -> Sequence[R]:
        async with self._turn:
            self._next = None
            return await self._serve(batch)
