"""Copying between any two filesystems, so that a copy either is complete or does not exist."""

from __future__ import annotations

import os
import threading
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from streamflow.core.data import LOCAL, Filesystem, Node
from streamflow.core.errors import StreamFlowError, TransferError
from streamflow.deployment.local_files import (
    NEVER,
    SMALL_BYTES,
    SMALL_COUNT,
    Report,
    copy_tree,
    describe,
    failure,
    in_thread,
    make_private,
    remove_tree,
    unreported,
)

T = TypeVar("T")
Items = Sequence[tuple[str, str]]


class Copy:
    """What is to be copied where, and the steps that are the same wherever that is."""

    def __init__(self, items: Items, folder: str, expected: Sequence[Node]) -> None:
        self.items = items
        self.folder = folder
        self.expected = expected
        self.partial = f"{folder}.{os.urandom(4).hex()}.part"
        self.size = sum(node.size for node in expected)
        self._small = len(items) <= SMALL_COUNT and self.size <= SMALL_BYTES and not any(n.children for n in expected)

    async def do(self, work: Callable[[threading.Event], T]) -> T:
        try:
            return work(NEVER) if self._small else await in_thread(work)
        except OSError as error:
            raise failure(f"copy {self.label}", error) from error

    @property
    def label(self) -> str:
        return ", ".join(path for path, _ in self.items[:1]) + (" and others" if len(self.items) > 1 else "")

    def verify(self, found: Sequence[Node | None], where: str) -> list[Node]:
        """Compare names and sizes."""
        for (path, _), node, other in zip(self.items, self.expected, found, strict=True):
            wanted, got = _sizes(node, path), _sizes(other, path) if other else {}
            if wanted != got:
                name = min(name for name, _ in wanted.items() ^ got.items())
                raise TransferError(
                    f"{name} is {got.get(name, 'missing')} {where}, but should be {wanted.get(name, 'absent')}"
                )
        return [node for node in found if node]

    @asynccontextmanager
    async def arriving_here(self) -> AsyncGenerator[list[Node]]:
        """The block fills `partial` on this machine. After it, the list holds the nodes of the copies."""
        nodes: list[Node] = []
        renamed = False

        def commit(stop: threading.Event) -> None:
            nonlocal renamed
            nodes.extend(
                self.verify([describe(f"{self.partial}/{n}", False, stop) for _, n in self.items], "as copied")
            )
            os.rename(self.partial, self.folder)
            renamed = True

        try:
            try:
                make_private(self.partial)
            except OSError as error:
                raise failure(f"copy {self.label}", error) from error
            yield nodes
            await self.do(commit)
        except BaseException:
            with suppress(StreamFlowError):
                await self.do(lambda _: remove_tree(self.folder if renamed else self.partial))
            raise


def _sizes(node: Node, path: str) -> dict[str, str]:
    return {name: f"{each.size} bytes" if each.children is None else "a folder" for name, each in node.walk(path)}


async def copy(
    source: Filesystem,
    items: Items,
    destination: Filesystem,
    folder: str,
    expected: Sequence[Node],
    report: Report = unreported,
) -> list[Node]:
    """Copy each (absolute source path, path relative to `folder`), and return the unhashed nodes of the copies.

    `folder` must not exist. It appears once every copy has the names and sizes of its node in `expected`; failure
    and cancellation leave nothing. Links are followed, and the copies are writable. `report` is told, in any thread,
    of each further count of bytes that has moved, and of a negative one when a copy starts over.
    """
    if not source.name == destination.name == LOCAL:
        from streamflow.deployment.shell.transfer import copy_remotely

        return await copy_remotely(source, items, destination, folder, expected, report)
    job = Copy(items, folder, expected)

    def work(stop: threading.Event) -> None:
        for (path, name), node in zip(items, expected, strict=True):
            copy_tree(path, f"{job.partial}/{name}", node, stop, report)

    async with job.arriving_here() as nodes:
        await job.do(work)
    return nodes
