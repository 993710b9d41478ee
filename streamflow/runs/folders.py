"""The work folders of a recorded run, and the local jobs that a dead runner left in them."""

from __future__ import annotations

import os

from streamflow.core.data import LOCAL, from_uri, to_uri
from streamflow.core.deployment import Location
from streamflow.engine.execution import MORTAL_JOBS
from streamflow.store.format import FolderRow
from streamflow.store.reader import Record


def work_folders(record: Record, local_workdir: str) -> list[FolderRow]:
    """Those that the run made, and owns all of."""
    run_id = record.header.id
    rows = {row.uri: row for row in record.rows(FolderRow, "purpose = 'work'") if row.uri.endswith(f"/{run_id}")}
    # A runner may have been killed before it recorded its folder, and a project may have been moved since.
    for workdir in (local_workdir, f"{record.folder}/../../work"):
        if os.path.isdir(folder := f"{os.path.realpath(workdir)}/{run_id}"):
            rows.setdefault(to_uri(folder), FolderRow(to_uri(folder), LOCAL, None, "work"))
    return list(rows.values())


async def end_local_jobs(record: Record, here: Location) -> None:
    """By folder, because a job on this machine starts before its record is written."""
    for row in work_folders(record, here.connector.context.local_workdir):
        filesystem, folder = from_uri(row.uri)
        if filesystem == LOCAL:
            await here.connector.sweep(f"{folder}/{MORTAL_JOBS}")
