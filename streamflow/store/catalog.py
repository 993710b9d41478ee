"""Finding runs in a folder of records."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator

from streamflow.core.errors import UsageError, suggest
from streamflow.store.format import DATABASE
from streamflow.store.header import Header
from streamflow.store.reader import Record

logger = logging.getLogger("streamflow")


def ids(records: str) -> list[str]:
    """Newest first."""
    names = os.listdir(records) if os.path.isdir(records) else []
    return sorted((name for name in names if os.path.exists(os.path.join(records, name, DATABASE))), reverse=True)


def all_runs(records: str) -> Iterator[Record]:
    """Newest first. One damaged record does not hide the others."""
    for run_id in ids(records):
        try:
            yield Record(os.path.join(records, run_id))
        except UsageError as error:
            logger.warning("%s", error)


def by_id(records: str, run_id: str) -> Record | None:
    folder = os.path.join(records, run_id)
    return Record(folder) if "/" not in run_id and os.path.exists(os.path.join(folder, DATABASE)) else None


def reusable(header: Header, look_up: Callable[[str], Record | None]) -> Iterator[Record]:
    """The runs whose results a run may yet reuse, nearest first.

    A source that did not succeed never took over all that its own source could give, so that one counts too.
    """
    while header.verb != "rerun" and header.status != "succeeded" and header.source:
        if not (source := look_up(header.source)):
            return
        yield source
        header = source.header


def find(records: str, reference: str) -> Record:
    """The run with that id, the latest with that name, or for `last` the latest of all."""
    if record := by_id(records, reference):
        return record
    known: list[str] = []
    for record in all_runs(records):
        if reference in ("last", record.header.name):
            return record
        known += record.header.name, record.header.id
    if not known:
        raise UsageError(f"no run is recorded in {records}", hint="Name the run's streamflow.yml with --file.")
    raise UsageError(f"there is no run '{reference}' in {records}", hint=suggest(reference, known))
