"""The files that define a run, kept in its record so that it can be replayed after they were edited or deleted."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from streamflow.config import loading as config
from streamflow.config.settings import Settings
from streamflow.core.data import from_uri, to_uri
from streamflow.core.sources import Sources
from streamflow.cwl.identity import embedded
from streamflow.cwl.model import Process
from streamflow.store.format import SourceRow
from streamflow.store.reader import Record

_LARGEST = 16 * 2**20
"""A default or staged file or folder beyond this size is data, not code: it is checked like an input instead."""
_MOST_FILES = 1000


def parsed(sources: Sources, kind: str) -> Iterator[SourceRow]:
    for name, content in sources.files.items():
        yield SourceRow(to_uri(name) if name.startswith("/") else name, content, kind)


def sources_of(record: Record, rows: Sequence[SourceRow]) -> Sources:
    # Of every kind, since a file that is both included and staged has only one row.
    kept = (row for row in rows if row.kind != "folder")
    files = {from_uri(row.name)[1] if row.name.startswith("file:") else row.name: row.content for row in kept}
    # From a project that was moved, `../tool.cwl` has another path.
    home = record.moves.home
    outside = [name for name in files if name.startswith("/") and not name.startswith(f"{home}/")]
    aliases = {
        os.path.normpath(f"{home}/{os.path.relpath(name, old)}"): files[name]
        for old in record.moves.left
        for name in outside
    }
    return Sources(aliases | files)


def attachments(process: Process) -> list[SourceRow]:
    """The scripts and other small files that the documents name."""
    rows: list[SourceRow] = []
    for location in {entry["location"] for entry in embedded(process) if "location" in entry}:
        if location.startswith("file:///"):
            with suppress(OSError):  # A default that is missing matters only if it is used.
                rows += _read(from_uri(location)[1])
    return rows


def _read(top: str) -> list[SourceRow]:
    rows, size, paths = [], 0, [top]
    while paths:
        path = paths.pop()
        if os.path.isdir(path):
            rows.append(SourceRow(to_uri(path), b"", "folder"))
            paths += (os.path.join(path, name) for name in os.listdir(path))
        elif os.path.isfile(path) and (size := size + os.path.getsize(path)) <= _LARGEST:
            kind = "program" if os.stat(path).st_mode & 0o100 else "file"
            rows.append(SourceRow(to_uri(path), Path(path).read_bytes(), kind))
        if size > _LARGEST or len(rows) + len(paths) > _MOST_FILES:
            return []
    return rows


def outdated(recorded: Sequence[SourceRow], process: Process) -> bool:
    return set(attachments(process)) != set(recorded)


def restore(rows: Sequence[SourceRow], folder: str) -> Mapping[str, str]:
    """Write the recorded attachments beneath `folder`. Returns the path that now stands for each location."""
    paths = {row.name: folder + from_uri(row.name)[1] for row in rows}
    for row in rows:
        path = Path(paths[row.name])
        (path if row.kind == "folder" else path.parent).mkdir(parents=True, exist_ok=True)
        if row.kind != "folder":
            path.write_bytes(row.content)
            path.chmod(0o755 if row.kind == "program" else 0o644)
    return paths


def settings_of(record: Record, file: str | None, sources: Sources) -> Settings:
    """Those of the streamflow.yml that a run recorded, or of its project's folder if it had none."""
    return config.load(file, sources) if file else config.defaults(os.path.normpath(f"{record.folder}/../../.."))
