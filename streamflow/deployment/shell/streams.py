"""Files as one stream of bytes: their contents one after another, in an order that both ends know.

Only contents come from the source. Names and sizes are those of the nodes that the runner already has, so nothing
that a host sends can choose where a file is written.
"""

from __future__ import annotations

import os
import tarfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import NamedTuple

from streamflow.core.data import Node
from streamflow.core.errors import TransferError
from streamflow.deployment.local_files import BLOCK, create, write_all

COMPLETE = ".complete"
"""The last member of an archive. A `tar` whose input is cut between two members would not notice."""
_TAR_BLOCK = 512
_TAR_RECORD = 20 * _TAR_BLOCK


class Member(NamedTuple):
    source: str
    name: str
    node: Node


def read_files(members: Sequence[Member]) -> Generator[bytes]:
    pieces: list[bytes] = []
    held = 0
    for source, _, node in members:
        if node.children is not None:
            continue
        left = node.size
        with open(source, "rb", buffering=0) as file:
            while piece := file.read(min(left + 1, BLOCK)):
                if (left := left - len(piece)) < 0:
                    break
                pieces.append(piece)
                if (held := held + len(piece)) >= BLOCK:
                    yield b"".join(pieces)
                    pieces, held = [], 0
        if left:
            raise TransferError(f"{source} has changed: it no longer has {node.size} bytes")
    yield b"".join(pieces)


class Splitter(ABC):
    """Cuts the stream into its files."""

    def __init__(self, members: Sequence[Member]) -> None:
        self._members = iter(members)
        self._left = 0

    @abstractmethod
    def begin(self, member: Member) -> None: ...

    @abstractmethod
    def write(self, data: memoryview) -> None: ...

    @abstractmethod
    def end(self) -> None: ...

    def feed(self, block: bytes, stop: threading.Event) -> None:
        view = memoryview(block)
        while not stop.is_set():
            if self._left:
                self.write(piece := view[: self._left])
                view = view[len(piece) :]
                self._left -= len(piece)
                if self._left:
                    return
            elif member := next(self._members, None):
                self.begin(member)
                if member.node.children is None and member.node.size:
                    self._left = member.node.size
                    continue
            else:
                return
            self.end()


class FileWriter(Splitter):
    def __init__(self, members: Sequence[Member], folder: str) -> None:
        super().__init__(members)
        self._folder = folder
        self._descriptor = -1
        self._mtime = 0

    def begin(self, member: Member) -> None:
        path, self._mtime = f"{self._folder}/{member.name}", member.node.mtime
        if member.node.children is None:
            self._descriptor = create(path, 0o777 if member.node.executable else 0o666)
        else:
            os.makedirs(path, exist_ok=True)

    def write(self, data: memoryview) -> None:
        write_all(self._descriptor, data)

    def end(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            if self._mtime:
                with suppress(OSError):
                    os.utime(descriptor, ns=(time.time_ns(), self._mtime))
            os.close(descriptor)

    def abandon(self) -> None:
        with suppress(OSError):
            self.end()


def _header(name: str, node: Node) -> bytes:
    info = tarfile.TarInfo(f"./{name}")
    info.mode = 0o755 if node.executable or node.children is not None else 0o644
    info.mtime = max(0, node.mtime // 10**9) or int(time.time())
    if node.children is None:
        info.size = node.size
    else:
        info.type = tarfile.DIRTYPE
    return info.tobuf(tarfile.GNU_FORMAT)


def _padding(size: int, unit: int = _TAR_BLOCK) -> bytes:
    return bytes(-size % unit)


class TarWriter(Splitter):
    def __init__(self, members: Sequence[Member]) -> None:
        super().__init__(members)
        self._pieces: list[bytes | memoryview] = []
        self._size = 0
        self._taken = 0

    def begin(self, member: Member) -> None:
        self._pieces.append(_header(member.name, member.node))
        self._size = member.node.size if member.node.children is None else 0

    def write(self, data: memoryview) -> None:
        self._pieces.append(data)

    def end(self) -> None:
        self._pieces.append(_padding(self._size))

    def take(self) -> bytes:
        data, self._pieces = b"".join(self._pieces), []
        self._taken += len(data)
        return data

    def trailer(self) -> bytes:
        return _trailer(self._taken)


def _trailer(length: int) -> bytes:
    end = _header(COMPLETE, Node()) + bytes(2 * _TAR_BLOCK)
    return end + _padding(length + len(end), _TAR_RECORD)


def tar_length(members: Sequence[Member]) -> int:
    length = sum(len(_header(name, node)) for _, name, node in members)
    length += sum(node.size + len(_padding(node.size)) for *_, node in members if node.children is None)
    return length + len(_trailer(length))
