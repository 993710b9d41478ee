"""Artifacts: the files and directories that a run knows, each with a digest, a producer and replicas."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from streamflow.core.data import Node, from_uri, to_uri
from streamflow.store.format import CopyRow
from streamflow.store.writer import Recorder

UNCHECKED = -1


class Superseded(Exception):
    """The artifact's producer ran again and made other bytes, so nothing may be built on this version."""


class Producer(Protocol):
    def remake(self, lost: Artifact) -> Awaitable[None]:
        """Run again, once for however many callers."""


@dataclass(slots=True, eq=False)
class Replica:
    uri: str
    stamp: str
    seen: int = UNCHECKED
    """The latest epoch in which it was known to be intact."""
    missed: int = UNCHECKED
    """The latest epoch in which it was found missing or changed."""
    filesystem: str = field(init=False)

    def __post_init__(self) -> None:
        self.filesystem = sys.intern(from_uri(self.uri)[0])

    @property
    def path(self) -> str:
        return from_uri(self.uri)[1]


@dataclass(slots=True, eq=False)
class Artifact:
    location: str
    node: Node
    home: Replica
    digest: str | None = None
    """None for an external one that nothing has needed yet."""
    producer: Producer | None = None
    """None for an external one: a workflow input or a default."""
    parent: Artifact | None = None
    """The output directory that it lies in."""
    superseded: bool = False

    @property
    def root(self) -> Artifact:
        return self.parent or self

    @property
    def name(self) -> str:
        return self.home.path.rpartition("/")[2]


class Artifacts:
    """Finds artifacts by location, and further replicas by content."""

    def __init__(self, recorder: Recorder) -> None:
        self.epoch = 0
        """Goes up after each failure. A replica last seen in an earlier epoch is probed before it is used."""
        self._recorder = recorder
        self._by_location: dict[str, Artifact] = {}
        self._copies: dict[str, list[Replica]] = {}

    def __iter__(self) -> Iterator[Artifact]:
        return iter(self._by_location.values())

    def add(self, location: str, node: Node, producer: Producer | None, *, seen: bool = True) -> Artifact:
        home = Replica(location, node.stamp(), self.epoch if seen else UNCHECKED)
        return self.put(Artifact(location, node, home, node.digest() if producer else None, producer))

    def put(self, artifact: Artifact) -> Artifact:
        self._by_location[artifact.location] = artifact
        return artifact

    def get(self, location: str) -> Artifact | None:
        """The artifact known under that location, which may lie inside a directory that a job made."""
        if artifact := self._by_location.get(location):
            return artifact
        if not (parent := self.enclosing(location)):
            return None
        inside = suffix(parent.location, location)
        node = parent.node
        for name in inside.split("/")[1:]:
            if not node.children or name not in node.children:
                return None
            node = node.children[name]
        home = Replica(to_uri(parent.home.path + inside, parent.home.filesystem), node.stamp(), parent.home.seen)
        return self.put(Artifact(location, node, home, node.digest(), parent.producer, parent))

    def enclosing(self, location: str) -> Artifact | None:
        while (location := location.rpartition("/")[0]).count("/") > 2:
            if (artifact := self._by_location.get(location)) and artifact.producer:
                return artifact.root
        return None

    def replicas(self, artifact: Artifact) -> Iterator[tuple[Replica, str]]:
        """Each replica that holds the artifact, with the path from the replica down to it."""
        yield artifact.home, ""
        for replica in self._copies.get(artifact.digest or "", ()):
            yield replica, ""
        if artifact.parent:
            for replica in self._copies.get(artifact.parent.digest or "", ()):
                yield replica, suffix(artifact.parent.location, artifact.location)

    def path_on(self, artifact: Artifact, filesystem: str, epoch: int) -> str | None:
        """Where the artifact was seen on that filesystem, in `epoch` or since."""
        for replica, inside in self.replicas(artifact):
            if replica.filesystem == filesystem and replica.seen >= epoch:
                return replica.path + inside
        return None

    def add_copy(self, digest: str, replica: Replica) -> None:
        others = [other for other in self._copies.get(digest, ()) if other.uri != replica.uri]
        self._copies[digest] = [*others, replica]
        self._recorder.put(CopyRow(replica.uri, digest, replica.stamp))

    def update(self, artifact: Artifact, node: Node) -> None:
        """A tool changed the artifact where it lies, so its other replicas no longer hold it."""
        home = Replica(artifact.home.uri, node.stamp(), self.epoch)
        for copy in self._copies.get(artifact.digest or "", ()):
            copy.seen = UNCHECKED  # It may be the same file, as another host sees it.
        artifact.node, artifact.home, artifact.digest = node, home, node.digest()
        for inner in [other for other in self if other.parent is artifact]:
            del self._by_location[inner.location]


def suffix(outer: str, inner: str) -> str:
    """The path from one location down to another, with its leading slash."""
    return from_uri(inner)[1][len(from_uri(outer)[1]) :]


def dump_node(node: Node) -> list[Any]:
    """As JSON data, with what `digest` and `stamp` need."""
    if node.children is None:
        return [node.size, node.sha1, node.executable, node.mtime, node.inode]
    return [node.size, {name: dump_node(child) for name, child in node.children.items()}]


def load_node(data: list[Any]) -> Node:
    if len(data) == 2:
        return Node(data[0], children={name: load_node(child) for name, child in data[1].items()})
    return Node(data[0], data[1], data[2], data[3], inode=data[4])
