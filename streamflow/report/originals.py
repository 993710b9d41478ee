"""Finding, on this machine, the very bytes that a run read or made."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from streamflow.core.data import LOCAL, Node, from_uri
from streamflow.core.values import Entry, with_secondaries
from streamflow.data.artifacts import load_node
from streamflow.report.archive import Content, chunks
from streamflow.store.format import CopyRow, ExternalRow, JobRow
from streamflow.store.reader import Record

_PAGE = 5000


class Unavailable(Exception):
    """Says why something cannot be packed."""


def jobs_of(record: Record) -> Iterator[JobRow]:
    """A page at a time, so that a large run is never in memory whole."""
    last = ""
    while page := record.rows(JobRow, "name > ? ORDER BY name LIMIT ?", last, _PAGE):
        yield from page
        last = page[-1].name


def fingerprint(node: Node) -> str:
    """Like its digest, but blind to modes, which the description of a delivered output lacks."""
    if node.children is None:
        return str(node.sha1)
    return hashlib.sha1(json.dumps([(path, each.sha1) for path, each in node.walk()]).encode()).hexdigest()


class Originals:
    def __init__(self, record: Record, secrets: Sequence[str]) -> None:
        self._record = record
        self._secrets = [os.fsencode(secret) for secret in secrets]
        self._externals = {row.uri: row for row in record.rows(ExternalRow)}
        self._folders = {place: node for place, node in self._trees() if node.children is not None}
        self._at_hand: dict[str, Content] = {}
        """By SHA-1, what the record itself holds."""
        self.fingerprints = {
            inner.digest(): fingerprint(inner)
            for node in self._folders.values()
            for _, inner in node.walk()
            if inner.children is not None
        }
        """Of directories, by digest."""

    def _trees(self) -> Iterator[tuple[str, Node]]:
        for row in self._externals.values():
            if row.node:
                yield row.uri, load_node(json.loads(row.node))
        for job in jobs_of(self._record):
            for location, node in json.loads(job.result)["made"].items() if job.result else ():
                yield location, load_node(node)

    def hold(self, content: bytes) -> Node:
        self._at_hand[sha1 := hashlib.sha1(content).hexdigest()] = content
        return Node(len(content), sha1)

    def digest_of_external(self, location: str) -> str | None:
        return row.digest if (row := self._externals.get(location)) else None

    def node_of(self, entry: Entry) -> Node | None:
        """What a File or Directory held at the time, if that was recorded."""
        location = entry.get("location", "")
        literal = (
            self.hold(entry["contents"].encode(errors="replace")) if "contents" in entry and not location else None
        )
        if "checksum" in entry:
            return Node(entry.get("size", 0), entry["checksum"].removeprefix("sha1$"))
        # Only a delivered output has a `path`. It may lie where an input lay, so it goes by its own description.
        if location and "path" not in entry:
            row = self._externals.get(location)
            return load_node(json.loads(row.node)) if row and row.node else self._inside_folder(location)
        if "listing" not in entry or "digest" in entry:
            return literal
        found = {inner["basename"]: self.node_of(inner) for inner in with_secondaries(entry["listing"])}
        children = {name: node for name, node in found.items() if node}
        return Node(sum(node.size for node in children.values()), children=children) if children == found else None

    def _inside_folder(self, location: str) -> Node | None:
        if not location or location in self._folders:
            return self._folders.get(location)
        outer = self._inside_folder(location.rpartition("/")[0])
        return (outer.children or {}).get(os.path.basename(from_uri(location)[1])) if outer else None

    def contents(self, node: Node, location: str) -> dict[str, Content]:
        """For each file of `node`, which was at `location`, something that has its bytes now. Raises Unavailable."""
        found = {}
        for inside, each in node.walk():
            if any(secret in os.fsencode(inside) for secret in self._secrets):
                raise Unavailable("it holds a secret")
            if each.sha1:
                intact = (c for c in self._candidates(each.sha1, location, inside) if self._matches(c, each))
                if (content := next(intact, None)) is None:
                    raise Unavailable("it has changed, or is not on this machine")
                found[inside] = content
        return found

    def _candidates(self, sha1: str, location: str, inside: str) -> Iterator[Content]:
        if path := _local(location):
            yield path + inside
        if sha1 in self._at_hand:
            yield self._at_hand[sha1]
        yield from self._replicas.get(sha1, ())

    @cached_property
    def _replicas(self) -> dict[str, list[str]]:
        """By SHA-1, every path here at which the run left a file: in work folders and checkpoints too."""
        copies: dict[str, list[str]] = {}
        for row in self._record.rows(CopyRow):
            copies.setdefault(row.digest, []).append(row.uri)
        paths: dict[str, list[str]] = {}
        for location, node in self._trees():
            for path in filter(None, map(_local, [location, *copies.pop(node.digest(), ())])):
                for inner, each in node.walk(path):
                    paths.setdefault(str(each.sha1), []).append(inner)
        return paths

    def _matches(self, content: Content, node: Node) -> bool:
        digest, tail, leaks = hashlib.sha1(), b"", False
        with suppress(OSError):
            if isinstance(content, str) and not (os.path.isfile(content) and os.path.getsize(content) == node.size):
                return False
            for chunk in chunks(content):
                digest.update(chunk)
                for secret in self._secrets:
                    leaks |= secret in tail + chunk
                tail = chunk[-max(map(len, self._secrets), default=1) :]
            if leaks and digest.hexdigest() == node.sha1:
                raise Unavailable("it holds a secret")
            return digest.hexdigest() == node.sha1
        return False


def _local(location: str) -> str | None:
    filesystem, path = from_uri(location)
    return path if location.startswith("file://") and filesystem == LOCAL else None
