"""Finding the places where runs hold files: work folders, half-finished deliveries and checkpoints."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from streamflow.core.data import LOCAL, from_uri
from streamflow.core.deployment import Target
from streamflow.core.errors import StreamFlowError, TransferError
from streamflow.core.tasks import settle
from streamflow.deployment.manager import deploys
from streamflow.recovery.checkpoint_manager import HOLDS
from streamflow.runs import status
from streamflow.runs.disks import Disk
from streamflow.runs.folders import work_folders
from streamflow.runs.visits import Visits
from streamflow.store.format import FolderRow
from streamflow.store.reader import Record

_CHECKPOINT = re.compile(r"(.*)/([0-9a-f]{2})/(\2[0-9a-f]{38}[xd]?)/[^/]+", re.DOTALL)


@dataclass(eq=False, slots=True)
class Holding:
    """What one run has in one place."""

    record: Record
    location: str
    folder: str
    disk: Disk | None = None
    """None if it is out of reach, or goes with a deployment."""
    is_checkpoints: bool = False
    doomed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    kept_for: dict[str, None] = field(default_factory=dict)
    """The names of the runs that need `kept`."""
    doomed_bytes: int = 0
    kept_bytes: int = 0
    exists: bool = False
    error: StreamFlowError | None = None


async def find(records: Sequence[Record], visits: Visits) -> list[Holding]:
    disks: dict[object, Disk] = {visits.local: Disk(visits.local)}

    async def reach(record: Record, row: FolderRow) -> Holding:
        holding = Holding(record, *from_uri(row.uri))
        try:
            target = Target(row.deployment, row.service)
            if not _goes_with_deployment(holding, visits) and (
                filesystem := await visits.filesystem(record, target, holding.location)
            ):
                holding.disk = disks.setdefault(filesystem, Disk(filesystem))
        except StreamFlowError as error:
            holding.error = error
        return holding

    holdings = await settle(
        reach(record, row) for record in records for row in work_folders(record, visits.settings(record).local_workdir)
    )
    for record in records:
        here, header = disks[visits.local], record.header
        if os.path.lexists(delivery := f"{header.outdir}/.streamflow-{header.id}"):
            holdings.append(Holding(record, LOCAL, delivery, here))
        holdings += (Holding(record, LOCAL, folder, here, True) for folder in _checkpoint_folders(record, visits))
    return sorted(holdings, key=lambda holding: holding.record.header.id)


def _goes_with_deployment(holding: Holding, visits: Visits) -> bool:
    """It lies in a container of the run's own, which either is gone or is removed whole."""
    if holding.location == LOCAL or holding.record.header.status == "running":
        return False
    settings = visits.settings(holding.record).deployments.get(holding.location.partition("/")[0])
    if settings and deploys(settings):
        holding.exists = holding.record.header.status == "interrupted" and not status.cleaned(holding.record)
        return True
    return False


def _checkpoint_folders(record: Record, visits: Visits) -> list[str]:
    manager = visits.settings(record).checkpoint_manager
    if not manager:
        return []
    folders = {manager.config.get("checkpoint_dir")} - {None}
    if not folders:  # The default depends on the TMPDIR that the runner had.
        copies = (from_uri(uri)[1] for (uri,) in record.query("SELECT uri FROM copies WHERE uri LIKE 'file:///%'"))
        folders = {match[1] for path in copies if (match := _CHECKPOINT.fullmatch(path))}
    return [os.path.realpath(str(f)) for f in folders if os.path.exists(f"{f}/{HOLDS}/{record.header.id}")]


def held_digests(folder: str, run_id: str) -> set[str]:
    try:
        return set(re.findall(r"^[0-9a-f]{40}[xd]?$", Path(folder, HOLDS, run_id).read_text(), re.MULTILINE))
    except FileNotFoundError:
        return set()
    except (OSError, ValueError) as error:
        raise TransferError(f"cannot tell which checkpoints in {folder} are in use: {error}") from None


def held_checkpoints(holding: Holding) -> dict[str, list[str]]:
    """The paths by digest, with the copies that a dead runner left half made."""
    digests = held_digests(holding.folder, holding.record.header.id)
    paths = {digest: [f"{holding.folder}/{digest[:2]}/{digest}"] for digest in digests}
    for shard in {digest[:2] for digest in digests} if holding.record.header.status != "succeeded" else ():
        for partial in Path(holding.folder, shard).glob("*.part"):
            paths.get(partial.name.partition(".")[0], []).append(str(partial))
    return paths
