"""Putting a run's outputs into the user's folder, whole or not at all, without destroying anything of theirs."""

from __future__ import annotations

import hashlib
import itertools
import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from streamflow.core.data import LOCAL, Node, to_uri
from streamflow.core.errors import StreamFlowError
from streamflow.core.tasks import settle
from streamflow.core.values import Entry, map_entries, with_secondaries
from streamflow.data.artifacts import Artifact
from streamflow.data.manager import DataManager

logger = logging.getLogger("streamflow")

_BATCH = 4096
"""Outputs copied at a time, so that a wide scatter's do not all need memory at once."""


class Delivery:
    """`fetch` gathers the outputs in a hidden folder; `commit` then only has to rename them."""

    def __init__(self, data: DataManager, outdir: str, records: str | None, *, disposable: bool) -> None:
        """`disposable` says that the work folder is about to be deleted, so its files can be taken, not copied."""
        self._data = data
        self._local = data.deployments.local
        self._outdir = outdir
        self._disposable = disposable
        self._hidden = f"{outdir}/.streamflow-{data.deployments.context.run_id}"
        self._batches = itertools.count()
        self._ledger = records and Path(records, "deliveries", hashlib.sha1(os.fsencode(outdir)).hexdigest())
        self._in_use = [os.path.realpath(p) for p in (records, data.deployments.context.local_workdir) if p]
        self._ready: dict[str, str] = {}
        """By name in the output folder, the folder in which it now waits."""
        self._stamps: dict[str, str] = {}

    async def fetch(self, outputs: dict[str, Any]) -> None:
        artifacts = await self._data.find_in(outputs)
        wanted = self._by_name(outputs)
        self._data.artifacts.epoch += 1  # Nothing is delivered on trust.
        try:
            await self._data.use("(delivery)", artifacts, lambda epoch: self._gather(wanted, epoch))
        except OSError as error:
            raise StreamFlowError(f"the outputs cannot be written to {self._outdir}: {error}") from error

    def _by_name(self, outputs: dict[str, Any]) -> dict[str, Entry]:
        names = _Names(self._outdir, self._in_use)
        map_entries(outputs, lambda entry: names.assign(entry)["basename"])
        return names.entries

    def describe(self, outputs: dict[str, Any]) -> dict[str, Any]:
        """The outputs as `commit` has left them."""
        names = _Names(self._outdir, self._in_use)
        described: dict[str, Any] = map_entries(outputs, lambda e: self._describe(names.assign(e), self._outdir))
        return described

    async def _gather(self, wanted: dict[str, Entry], epoch: int) -> None:
        await self.discard()
        os.makedirs(self._outdir, exist_ok=True)
        self._ready, self._stamps = {}, {}
        entries = iter(wanted.items())
        while batch := dict(itertools.islice(entries, _BATCH)):
            await self._gather_batch(batch, epoch)
            if self._ledger:
                names = [name for name in batch if name in self._ready]
                nodes = await self._local.scan([f"{self._ready[name]}/{name}" for name in names])
                self._stamps |= {name: node.stamp() for name, node in zip(names, nodes, strict=True) if node}

    async def _gather_batch(self, wanted: dict[str, Entry], epoch: int) -> None:
        built = f"{self._hidden}/built"
        copies: list[tuple[Artifact, str]] = []
        for name, entry in wanted.items():
            if "location" not in entry or not self._already_there(self._artifact(entry), name):
                self._ready[name] = built
                copies += self._build(entry, name)
        sources = await self._data.transfers.sources([artifact for artifact, _ in copies], epoch)
        folders = {source: f"{self._hidden}/{next(self._batches)}" for source in sources}
        await settle(
            self._data.transfers.copy(
                source, [(a, paths[a], name) for a, name in copies if a in paths], self._local, folder, "delivery"
            )
            for (source, paths), folder in zip(sources.items(), folders.values(), strict=True)
        )
        arrived = {artifact: folders[source] for source, paths in sources.items() for artifact in paths}
        for artifact, name in copies:
            if "/" in name:
                os.rename(f"{arrived[artifact]}/{name}", f"{built}/{name}")
            else:
                self._ready[name] = arrived[artifact]

    def _build(self, entry: Entry, name: str) -> Iterator[tuple[Artifact, str]]:
        """Make what can be made at once, and yield what has to be copied."""
        path = f"{self._hidden}/built/{name}"
        if "location" in entry:
            if not (self._disposable and self._take(self._artifact(entry), path)):
                yield self._artifact(entry), name
            return
        os.makedirs(path if entry["class"] == "Directory" else os.path.dirname(path), exist_ok=True)
        if entry["class"] == "File":
            Path(path).write_bytes(entry["contents"].encode())
        for inner in {_identity(inner): inner for inner in with_secondaries(entry.get("listing", []))}.values():
            yield from self._build(inner, f"{name}/{inner['basename']}")

    def _take(self, artifact: Artifact, path: str) -> bool:
        """Link to a file that nothing else has a name for."""
        home = artifact.home
        if artifact.producer and artifact.node.children is None and home.filesystem == LOCAL and home.seen >= 0:
            with suppress(OSError):  # It is on another disk.
                if os.path.realpath(home.path) == home.path and os.stat(home.path).st_nlink == 1:
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                    os.link(home.path, path)
                    return True
        return False

    def _artifact(self, entry: Entry) -> Artifact:
        artifact = self._data.artifacts.get(entry["location"])
        assert artifact, "`fetch` has found them all"
        return artifact

    def _already_there(self, artifact: Artifact, name: str) -> bool:
        """An input that passed straight through, and lives where it would be delivered."""
        if artifact.producer or artifact.home.filesystem != LOCAL:
            return False
        return os.path.realpath(artifact.home.path) == os.path.realpath(f"{self._outdir}/{name}")

    def _describe(self, entry: Entry, folder: str) -> Entry:
        path = f"{folder}/{entry['basename']}"
        if "location" in entry:
            found = _describe_node(self._artifact(entry).node, path)
        elif entry["class"] == "File":
            content = entry["contents"].encode()
            found = _describe_node(Node(len(content), hashlib.sha1(content).hexdigest()), path)
        else:
            listing = [self._describe(inner, path) for inner in entry.get("listing", [])]
            found = _describe_node(Node(children={}), path) | {"listing": listing}
        if "secondaryFiles" in entry:
            found["secondaryFiles"] = [self._describe(inner, folder) for inner in entry["secondaryFiles"]]
        return entry | found

    async def commit(self) -> None:
        delivered = json.loads(self._ledger.read_text()) if self._ledger and self._ledger.exists() else {}
        taken = [name for name in self._ready if os.path.lexists(f"{self._outdir}/{name}")]
        ours = [name for name in taken if name in delivered and not os.path.islink(f"{self._outdir}/{name}")]
        nodes = await self._local.scan([f"{self._outdir}/{name}" for name in ours])
        replaceable = {name for name, node in zip(ours, nodes, strict=True) if node and node.stamp() == delivered[name]}
        replaceable -= self._inputs() if replaceable else set()
        try:
            # No `await` from here on: a signal must not leave half of the outputs old and half new.
            for name in taken:
                if name in replaceable:
                    os.rename(f"{self._outdir}/{name}", f"{self._hidden}/old-{next(self._batches)}")
                else:
                    _move_aside(f"{self._outdir}/{name}", self._ready)
            for name, folder in self._ready.items():
                os.rename(f"{folder}/{name}", f"{self._outdir}/{name}")
            if self._ledger and self._ready:
                self._ledger.parent.mkdir(mode=0o700, exist_ok=True)
                draft = self._ledger.with_suffix(f".{self._data.deployments.context.run_id}")
                draft.write_text(json.dumps(delivered | self._stamps))
                draft.replace(self._ledger)
        except OSError as error:
            raise StreamFlowError(f"the outputs cannot be put into {self._outdir}: {error}") from error
        self._ready, self._stamps = {}, {}

    def _inputs(self) -> set[str]:
        """Names in the output folder that this run read. An earlier result that was fed back in must survive."""
        prefix = os.path.realpath(self._outdir) + "/"
        paths = (os.path.realpath(a.home.path) for a in self._data.artifacts if not a.producer)
        return {path.removeprefix(prefix).partition("/")[0] for path in paths if path.startswith(prefix)}

    async def discard(self) -> None:
        if os.path.exists(self._hidden):
            await self._local.remove([self._hidden])


class _Names:
    """Gives each output a name of its own, which depends only on the order of the outputs."""

    def __init__(self, outdir: str, in_use: list[str]) -> None:
        self.entries: dict[str, Entry] = {}
        outdir = os.path.realpath(outdir).rstrip("/") + "/"
        # A folder that holds the run's own records or work cannot be moved aside.
        self._taken = {_folded(p.removeprefix(outdir).partition("/")[0]) for p in in_use if p.startswith(outdir)}
        self._numbers: dict[str, int] = {}
        self._given: dict[tuple[str, str], int] = {}

    def assign(self, entry: Entry) -> Entry:
        """The entry renamed. Its secondary files get the same number, so that their patterns still match."""
        group = list(with_secondaries([entry]))
        number = self._given.get(_identity(entry)) or self._numbers.get(entry["basename"], 1)
        while not all(self._is_free(member, number) for member in group):
            number += 1
        self._numbers[entry["basename"]] = max(number, self._numbers.get(entry["basename"], 1))
        return self._rename(entry, number)

    def _is_free(self, entry: Entry, number: int) -> bool:
        name = _numbered(entry["basename"], number)
        return _folded(name) not in self._taken or self._given.get(_identity(entry)) == number

    def _rename(self, entry: Entry, number: int) -> Entry:
        while not self._is_free(entry, number):  # Two secondary files of one primary have the same name.
            number += 1
        name = _numbered(entry["basename"], number)
        self._taken.add(_folded(name))
        self._given[_identity(entry)] = number
        entry = _without_clashes(entry)
        self.entries[name], renamed = entry, entry | {"basename": name}
        if "secondaryFiles" in entry:
            renamed["secondaryFiles"] = [self._rename(inner, number) for inner in entry["secondaryFiles"]]
        return renamed


def _without_clashes(entry: Entry) -> Entry:
    """A directory that an expression put together may hold several files of one name."""
    if "location" in entry or "listing" not in entry:
        return entry
    names = _Names("/", [])
    # CWL has directories of one name in a listing merged.
    listing = [(names.assign if inner["class"] == "File" else _without_clashes)(inner) for inner in entry["listing"]]
    return entry | {"listing": listing}


def _identity(entry: Entry) -> tuple[str, str]:
    return entry.get("location") or f"_:{id(entry)}", entry["basename"]


def _folded(name: str) -> str:
    return name.casefold() if sys.platform == "darwin" else name


def _numbered(name: str, number: int) -> str:
    """`reads.fq.gz` becomes `reads_2.fq.gz`."""
    stem, dot, extensions = name[1:].partition(".")
    return name if number == 1 else f"{name[0]}{stem}_{number}{dot}{extensions}"


def _describe_node(node: Node, path: str) -> Entry:
    name = os.path.basename(path)
    entry: Entry = {"class": "File", "location": to_uri(path), "path": path, "basename": name}
    if node.children is not None:
        listing = [_describe_node(node.children[inner], f"{path}/{inner}") for inner in sorted(node.children)]
        return entry | {"class": "Directory", "listing": listing}
    entry["nameroot"], entry["nameext"] = os.path.splitext(name)
    return entry | {"size": node.size} | ({"checksum": f"sha1${node.sha1}"} if node.sha1 else {})


def _move_aside(path: str, coming: dict[str, str]) -> None:
    candidates = (f"{path}.~{number}~" for number in itertools.count(1))
    aside = next(c for c in candidates if not os.path.lexists(c) and os.path.basename(c) not in coming)
    os.rename(path, aside)
    logger.warning("%s was in the way of an output, and is now %s", path, os.path.basename(aside))
