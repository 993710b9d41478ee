"""Reading what a host says about its files.

A record is some fields, two slashes, an absolute path and a newline. No name holds a slash, so three in a row always
start a path, whatever else the names hold.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from streamflow.core.data import Node
from streamflow.core.errors import TransferError

_STATUS = re.compile(r"(.)..(.)[^,]*,(\d{1,20}),(-?\d{1,20})\.?(\d*),(-?\d{1,20})\.?(\d*),(\d{1,20})", re.ASCII)
_HASH = re.compile(r"(\\?)([0-9a-f]{40}) [ *]?")
_CONTENTS = re.compile(r"contents ((?:[0-9a-f]{2})*+)")
_UNESCAPED = {"n": "\n", "r": "\r"}


def records(output: bytes) -> Iterator[tuple[str, str]]:
    fields, *pieces = os.fsdecode(output).split("///")
    for piece in pieces:
        path, newline, following = piece.rpartition("\n")
        if not newline:
            return
        yield fields, f"/{path}"
        fields = following


def _nanoseconds(seconds: str, fraction: str) -> int:
    return int(seconds) * 10**9 + int(fraction[:9].ljust(9, "0"))


@dataclass(slots=True)
class Listing:
    nodes: dict[str, Node] = field(default_factory=dict)
    """Files and folders by path, linked into trees."""
    others: set[str] = field(default_factory=set)
    """Links, pipes and so on."""
    pruned: set[str] = field(default_factory=set)
    """Folders that were not entered."""
    contents: dict[str, bytes] = field(default_factory=dict)


def parse(output: bytes) -> Listing:
    """Raises TransferError for anything else than a listing. No name in the result leads out of its folder."""
    listing = Listing()
    hashes = {}
    for fields, path in records(output):
        if status := _STATUS.fullmatch(fields):
            if "\0" in path or not {"", ".", ".."}.isdisjoint(path.split("/")[1:]):
                raise TransferError(f"the host listed the impossible path {path[:200]!r}")
            times = _nanoseconds(status[4], status[5]), _nanoseconds(status[6], status[7]), int(status[8])
            if status[1] == "-":
                listing.nodes[path] = Node(int(status[3]), None, status[2] in "xs", *times)
            elif status[1] == "d":
                listing.nodes[path] = Node(0, None, False, *times, {})
            else:
                listing.others.add(path)
        elif found := _HASH.fullmatch(fields):
            hashes[re.sub(r"\\(.)", lambda m: _UNESCAPED.get(m[1], m[1]), path) if found[1] else path] = found[2]
        elif found := _CONTENTS.fullmatch(fields):
            listing.contents[path] = bytes.fromhex(found[1])
        elif fields == "pruned":
            listing.pruned.add(path)
        else:
            raise TransferError(f"the host's list of files cannot be read: {fields[:200]!r}")
    # Longest first, so that a folder's size is whole before it is added to its parent's.
    for path in sorted(listing.nodes, key=len, reverse=True):
        node = listing.nodes[path]
        if node.children is None:
            node.sha1 = hashes.get(path)
        folder, _, name = path.rpartition("/")
        if (parent := listing.nodes.get(folder)) and parent.children is not None:
            parent.children[name] = node
            parent.size += node.size
    return listing
