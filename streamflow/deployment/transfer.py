"""Copying between any two filesystems, so that a copy either is complete or does not exist."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence

from streamflow.core.data import Filesystem, Node
from streamflow.core.errors import TransferError
from streamflow.deployment.local_files import (
    NEVER,
    SMALL_BYTES,
    SMALL_COUNT,
    copy_tree,
    describe,
    failure,
    in_thread,
    make_private,
    remove_tree,
)

Items = Sequence[tuple[str, str]]


async def copy(
    source: Filesystem, items: Items, destination: Filesystem, folder: str, expected: Sequence[Node]
) -> list[Node]:
    """Copy each (absolute source path, path relative to `folder`), and return the unhashed nodes of the copies.

    `folder` must not exist. It appears once every copy has the names and sizes of its node in `expected`; failure
    and cancellation leave nothing. Links are followed, and the copies are writable.
    """
    partial = f"{folder}.{os.urandom(4).hex()}.part"

    def work(stop: threading.Event) -> list[Node]:
        try:
            make_private(partial)
            for (path, name), node in zip(items, expected, strict=True):
                copy_tree(path, f"{partial}/{name}", node, stop)
            nodes = verify(items, expected, [describe(f"{partial}/{name}", False, stop) for _, name in items])
            os.rename(partial, folder)
        except BaseException as error:
            remove_tree(partial)
            if isinstance(error, OSError):
                raise failure("copy", error) from error
            raise
        return nodes

    small = len(items) <= SMALL_COUNT and sum(node.size for node in expected) <= SMALL_BYTES
    return work(NEVER) if small and not any(node.children for node in expected) else await in_thread(work)


def verify(items: Items, expected: Sequence[Node], copies: Sequence[Node | None]) -> list[Node]:
    for (path, _), node, found in zip(items, expected, copies, strict=True):
        wanted, got = _sizes(node, path), _sizes(found, path) if found else {}
        if wanted != got:
            name = min(name for name, _ in wanted.items() ^ got.items())
            raise TransferError(
                f"the copy of {name} is {got.get(name, 'missing')}, but should be {wanted.get(name, 'absent')}"
            )
    return [found for found in copies if found]


def _sizes(node: Node, path: str) -> dict[str, str]:
    return {name: f"{each.size} bytes" if each.children is None else "a folder" for name, each in node.walk(path)}
