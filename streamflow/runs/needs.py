"""What the runs that are kept need of those that are cleaned.

A path is known by the run id in it and what follows, since one disk may be seen under several names and mount points.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping

from streamflow.core.data import LOCAL, from_uri
from streamflow.data.artifacts import load_node
from streamflow.runs.disks import Disk
from streamflow.store import catalog
from streamflow.store.format import CopyRow
from streamflow.store.reader import Record

Part = tuple[str, ...]
"""The names from a run's work folder down to something that is kept or removed as one."""

_RUN_FOLDER = re.compile(r"/(\d{8}-\d{6}-[0-9a-f]+)(?=/|$)")


def _part(inside: str, deeper: int = 0) -> Part:
    """An attempt's folder stays whole, with its logs: `1-0/7-align`, `local/1-0/7-align`. So does `data/1-0/7`."""
    names = inside.split("/")[1:]
    return tuple(names[: (2 if names and names[0][:1].isdigit() else 3) + deeper])


def ancestors(record: Record, records: Mapping[str, Record]) -> Iterator[Record]:
    while source := records.get(record.header.source or ""):
        yield (record := source)


class Needs:
    def __init__(self, records: Mapping[str, Record], kept: Iterable[Record], doomed: Iterable[str]) -> None:
        self.whole: dict[str, Record] = {}
        """The runs of which everything has to stay, each with a kept run that is the reason."""
        self.parts: dict[str, dict[Part, Record]] = {run_id: {} for run_id in doomed}
        self.digests: dict[str, Record] = {}
        """The content that kept runs know of a copy of, which may be a checkpoint."""
        self._trees: dict[str, dict[str, Record]] = {}
        """By filesystem, the directories whose links have to be followed."""
        keepers = {record: record for record in kept}
        for record in list(keepers):
            for source in catalog.reusable(record.header, records.get):
                self.whole.setdefault(source.header.id, record)
                keepers.setdefault(source, record)
        for record, reason in keepers.items():
            self._add_needs_of(record, reason)
        for record in records.values():  # Delivered outputs are the user's, whatever becomes of their run.
            self._keep(os.path.realpath(record.header.outdir), record)

    def _add_needs_of(self, record: Record, reason: Record) -> None:
        known: set[str | None] = set()
        for uri, digest in record.query("SELECT uri, digest FROM externals WHERE uri LIKE 'file:%'"):
            known.add(digest)
            name, path = from_uri(uri)
            self._add(name, os.path.realpath(path) if name == LOCAL else path, record, reason, tree=True)
        if not record.header.source:
            return
        for (result,) in record.query("SELECT result FROM jobs WHERE result IS NOT NULL AND status != 'superseded'"):
            for uri, dumped in json.loads(result)["made"].items():
                node = load_node(dumped)
                known.update(each.digest() for _, each in node.walk())
                self._add(*from_uri(uri), record, reason, tree=node.children is not None)
        # A fork inherits all the copies of its source, also of what it has no use for.
        for row in record.rows(CopyRow):
            if row.digest in known:
                self.digests.setdefault(row.digest, reason)
                self._add(*from_uri(row.uri), record, reason, tree=row.digest.endswith("d"))

    def _add(self, filesystem: str, path: str, owner: Record, reason: Record, *, tree: bool) -> None:
        if f"/{owner.header.id}/" not in path:
            self._keep(path, reason)
            if tree and _RUN_FOLDER.search(path):
                self._trees.setdefault(filesystem, {})[path] = reason

    def _keep(self, path: str, reason: Record) -> None:
        for match in _RUN_FOLDER.finditer(path):
            if (parts := self.parts.get(match[1])) is not None:
                parts.setdefault(_part(path[match.end() :]), reason)

    async def follow_links(self, disk: Disk) -> None:
        """A directory that a job made may link to the job's staged inputs, which link on to other jobs' outputs."""
        pending, seen = self._trees.get(disk.filesystem.name, {}), set[str]()
        while pending:
            by_reason: dict[Record, list[str]] = {}
            for path, reason in pending.items():
                by_reason.setdefault(reason, []).append(path)
            seen.update(pending)
            pending = {}
            for reason, paths in by_reason.items():
                for target in await disk.link_targets(paths):
                    self._keep(target, reason)
                    for match in _RUN_FOLDER.finditer(target):
                        # Any folder on the way to the target may be a link too.
                        tree = "/".join((target[: match.end()], *_part(target[match.end() :], deeper=1)))
                        if tree not in seen:
                            pending[tree] = reason
