"""Descriptions of files, and the interfaces through which they are reached."""

from __future__ import annotations

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol
from urllib.parse import quote, unquote

if TYPE_CHECKING:
    from streamflow.core.command import Staged

LOCAL = "local"
"""The name of the runner's own filesystem, and of the deployment and location that unbound steps use."""


@dataclass(frozen=True, slots=True)
class DataLocation:
    """One complete copy of a file or directory."""

    location: str
    """The name of the filesystem that holds it: `local`, or the name of a remote location."""
    path: str
    digest: str
    """Identifies the content: equal digests mean equal bytes, and for a directory equal names too."""
    size: int
    """In bytes; for a directory, of all the files beneath it."""


@dataclass(slots=True)
class Node:
    """A file or a whole directory tree as found on some filesystem, with symbolic links followed."""

    size: int = 0
    """For a directory, the sum over its children."""
    sha1: str | None = None
    """Of a file's bytes, in hexadecimal, if it was hashed."""
    executable: bool = False
    mtime: int = 0
    """In nanoseconds, as precise as the host can tell; so is `ctime`."""
    ctime: int = 0
    inode: int = 0
    children: dict[str, Node] | None = None
    """None for a file."""

    def walk(self, path: str = "") -> Iterator[tuple[str, Node]]:
        """This node and all beneath it, in a fixed order, each with its path."""
        stack = [(path, self)]
        while stack:
            path, node = stack.pop()
            yield path, node
            if node.children:
                stack.extend((f"{path}/{name}", node.children[name]) for name in sorted(node.children, reverse=True))

    def digest(self) -> str:
        """Identifies the content of a hashed node."""
        if self.children is None:
            return f"{self.sha1}x" if self.executable else f"{self.sha1}"
        return _hash_lines(f"{path}\0{'' if n.children is not None else n.digest()}" for path, n in self.walk()) + "d"

    def stamp(self) -> str:
        """Changes when this copy is written to, and needs no reading of its bytes."""
        if self.children is None:
            return f"{self.size}:{self.mtime}"
        return _hash_lines(f"{path}\0{'' if n.children is not None else n.stamp()}" for path, n in self.walk())


def _hash_lines(lines: Iterator[str]) -> str:
    return hashlib.sha1(os.fsencode("\0".join(lines))).hexdigest()


def to_uri(path: str, filesystem: str = LOCAL) -> str:
    """The CWL `location` of an absolute path. A remote filesystem's name stands in the place of the host."""
    host = "" if filesystem == LOCAL else quote(filesystem, safe="")
    return f"file://{host}{quote(path, errors='surrogateescape')}"


def from_uri(location: str) -> tuple[str, str]:
    """The filesystem and path of a `file://` location."""
    host, _, path = location.removeprefix("file://").partition("/")
    return unquote(host) or LOCAL, "/" + unquote(path, errors="surrogateescape")


class Filesystem(ABC):
    """Holds replicas. Several locations may share one: a cluster has its login node's.

    Paths are absolute. A method raises LocationError if the host cannot be reached, and TransferError for any
    other failure. Each call costs one round trip however many paths it gets.
    """

    name: str
    """Stable from run to run, because records of replicas refer to it."""
    shared_paths: Sequence[str] = ()
    """Folders that the user declared to be the same on every node of this deployment."""
    shared_with: str | None = None
    """The deployment whose nodes share `shared_paths`."""

    @abstractmethod
    async def make_folder(self, path: str) -> str:
        """Create a folder and any missing parents, private to the user, and return its real path.

        Here alone `path` may start with `~` or be relative to the home folder.
        """

    @abstractmethod
    async def scan(self, paths: Sequence[str], *, hashed: bool = False) -> list[Node | None]:
        """Describe each path in full, or give None where it is missing. Dangling links in a tree are left out."""

    @abstractmethod
    async def read(self, path: str, limit: int, offset: int = 0) -> bytes:
        """Up to `limit` bytes from `offset`. A negative offset counts from the end."""

    @abstractmethod
    async def stage(self, entries: Sequence[Staged]) -> None:
        """Create the entries in order, and their parent folders, replacing links that are already there."""

    @abstractmethod
    async def remove(self, paths: Sequence[str]) -> None:
        """Delete trees, read-only ones too, without following links. A missing path is no error."""

    @abstractmethod
    async def free_space(self, path: str) -> int:
        """In bytes."""


class Files(Protocol):
    """How CWL logic looks at the files that values name, by `location`, wherever their bytes are."""

    async def stat(self, location: str) -> Node | None:
        """None if there is no such file. `sha1` is set only where it is already known."""

    async def read(self, location: str, limit: int) -> bytes:
        """The first `limit` bytes."""


class Produced(Protocol):
    """How CWL logic looks at what a finished job left, by absolute paths as the tool saw them."""

    async def names(self, path: str) -> list[str] | None:
        """The entries of a folder, or None if `path` is not a folder."""

    async def claim(self, path: str) -> tuple[str, Node] | None:
        """The `location` and description of an output, or None if it is missing.

        A path that is, or links to, a staged input gives that input's location. One that leads anywhere else
        outside the output folder raises ToolError.
        """

    async def read(self, path: str, limit: int) -> bytes:
        """The first `limit` bytes."""
