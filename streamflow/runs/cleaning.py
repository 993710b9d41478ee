"""Measuring and freeing what runs hold in work folders and checkpoints."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from streamflow.core.errors import StreamFlowError, TransferError, UsageError
from streamflow.core.tasks import settle
from streamflow.recovery.checkpoint_manager import HOLDS
from streamflow.runs import status
from streamflow.runs.disks import Disk
from streamflow.runs.holdings import Holding, find, held_checkpoints, held_digests
from streamflow.runs.needs import Needs, Part, ancestors
from streamflow.runs.stopping import end_leftovers
from streamflow.runs.visits import Visits
from streamflow.store import catalog
from streamflow.store.format import FolderRow
from streamflow.store.reader import Record


@dataclass(slots=True)
class Report:
    holdings: list[Holding] = field(default_factory=list)
    errors: list[StreamFlowError] = field(default_factory=list)
    """Besides those of the holdings."""
    emptied: list[Record] = field(default_factory=list)
    """The chosen runs of which only the record is left."""


def read_all(folder: str) -> dict[str, Record]:
    return {record.header.id: record for record in catalog.all_runs(folder)}


def older_than(records: Mapping[str, Record], seconds: float) -> list[Record]:
    before = time.time() - seconds
    return [r for r in records.values() if r.header.status != "running" and status.last_active(r) <= before]


async def survey(records: Mapping[str, Record]) -> Report:
    """All that the runs hold, as if it were to be freed."""
    async with Visits() as visits:
        holdings = await find([r for r in records.values() if status.cleaned(r) != "fully"], visits)
        for holding in holdings:
            held = held_checkpoints(holding) if holding.is_checkpoints else None
            holding.doomed = [holding.folder] if held is None else [path for paths in held.values() for path in paths]
        await _measure(holdings)
    return Report(holdings)


async def clean(records: Mapping[str, Record], chosen: Sequence[Record], *, dry_run: bool, forget: bool) -> Report:
    """Free what the chosen runs hold, and what was kept of cleaned ancestors for their sake alone."""
    report = Report()
    if not chosen:
        return report
    states = {run_id: status.cleaned(record) for run_id, record in records.items()}
    doomed = {record.header.id: record for record in chosen}
    for record in chosen:
        if record.header.status == "running":
            hint = f"Wait for it, or stop it with: streamflow cancel {record.header.id}"
            raise UsageError(f"run {record.header.name} is still alive", hint=hint)
        # Its folders name its ancestors even where a forgotten one has broken the chain.
        earlier = [os.path.basename(row.uri) for row in record.rows(FolderRow)]
        earlier += (each.header.id for each in ancestors(record, records))
        doomed |= {name: records[name] for name in earlier if states.get(name) == "partly"}
    # A run can only need what was there before it ended.
    oldest = min(record.header.started for record in doomed.values())
    later = (name for name, record in records.items() if (record.header.ended or oldest) >= oldest)
    kept = [records[name] for name in later if name not in doomed and not states[name]]
    at_work = [record for name, record in sorted(doomed.items()) if states[name] != "fully"]
    for record in at_work:
        record.refuse_if_copy(f"Clean it there. To forget it here, delete {record.folder}")
    async with Visits() as visits:
        report.holdings = holdings = await find(at_work, visits)
        _refuse_changes(records, doomed)
        troubled = set()
        for record in () if dry_run else at_work:
            for error, spared in (await end_leftovers(record, visits)).items():
                report.errors.append(error)
                troubled.add(record)
                # A job's folder holds what is needed to end it at the next try.
                _fail([h for h in holdings if any(row.folder.startswith(f"{h.folder}/") for row in spared)], error)
        needs = Needs(records, kept, doomed)
        await settle(_follow_links(disk, group, needs) for disk, group in _by_disk(holdings).items())
        await settle(_divide_folders(disk, group, needs) for disk, group in _by_disk(holdings).items())
        _divide_checkpoints([holding for holding in holdings if holding.is_checkpoints], needs)
        await _measure(holdings)
        if not dry_run:
            _refuse_changes(records, doomed)
            await settle(_remove(disk, group) for disk, group in _by_disk(holdings).items())
        troubled.update(holding.record for holding in holdings if holding.error or holding.kept)
        troubled.update(record for name, record in doomed.items() if name in needs.whole)
        report.emptied = [record for record in chosen if record not in troubled]
        if not dry_run:
            _note(holdings, at_work, troubled)
            await visits.local.remove([record.folder for record in report.emptied if forget])
    return report


def _refuse_changes(records: Mapping[str, Record], doomed: Mapping[str, Record]) -> None:
    """Connecting and measuring take time, in which a run may be resumed or forked."""
    folder = os.path.dirname(next(iter(doomed.values())).folder)
    for run_id in catalog.ids(folder):
        if run_id in records and run_id not in doomed:
            continue
        try:
            header = Record(f"{folder}/{run_id}").header
        except UsageError as error:
            if run_id < min(doomed):
                continue
            error.hint = "It may need what is to be cleaned, so nothing was removed. If it is of no use, delete it."
            raise
        before = records.get(run_id)
        if header.session != before.header.session if before else header.source:
            raise UsageError(f"run {header.name} has just been started, so nothing was removed", hint="Try again.")


def _divide_checkpoints(holdings: list[Holding], needs: Needs) -> None:
    for folder in {holding.folder for holding in holdings}:
        here = [holding for holding in holdings if holding.folder == folder]
        leaving = {holding.record.header.id for holding in here} - needs.whole.keys()
        # What another run has a hold on is that run's to keep, and needs no hold of ours.
        elsewhere = {
            d for run_id in set(os.listdir(f"{folder}/{HOLDS}")) - leaving for d in held_digests(folder, run_id)
        }
        for holding in here:
            whole = needs.whole.get(holding.record.header.id)
            for digest, paths in held_checkpoints(holding).items():
                if reason := whole or needs.digests.get(digest):
                    holding.kept += paths
                    holding.kept_for[reason.header.name] = None
                elif digest not in elsewhere:
                    holding.doomed += paths


def _by_disk(holdings: list[Holding]) -> dict[Disk, list[Holding]]:
    groups: dict[Disk, list[Holding]] = {}
    for holding in holdings:
        if holding.disk and not holding.error:
            groups.setdefault(holding.disk, []).append(holding)
    return groups


def _fail(holdings: list[Holding], error: StreamFlowError) -> None:
    for holding in holdings:
        holding.error, holding.doomed_bytes = error, 0


async def _follow_links(disk: Disk, holdings: list[Holding], needs: Needs) -> None:
    try:
        if disk.has_shell:
            await needs.follow_links(disk)
    except StreamFlowError as error:
        _fail(holdings, error)


async def _divide_folders(disk: Disk, holdings: list[Holding], needs: Needs) -> None:
    try:
        for holding in holdings:
            run_id = holding.record.header.id
            if holding.is_checkpoints:
                continue
            parts = needs.parts[run_id] if holding.folder.endswith(f"/{run_id}") else {}
            if holding.folder.endswith(f"/{run_id}") and (whole := needs.whole.get(run_id)):
                parts = {(): whole}
            holding.kept_for = dict.fromkeys(reason.header.name for reason in parts.values())
            if not parts:
                holding.doomed = [holding.folder]
            elif () in parts or not disk.has_shell:
                holding.kept = [holding.folder]
            else:
                await _divide(disk, holding, list(parts))
    except StreamFlowError as error:
        _fail(holdings, error)


async def _divide(disk: Disk, holding: Holding, parts: list[Part]) -> None:
    """All that is neither one of the parts nor a folder on the way to one is doomed."""
    kept = {"/".join((holding.folder, *part)) for part in parts}
    ways = {"/".join((holding.folder, *part[:length])) for part in parts for length in range(len(part))}
    found = [holding.folder]
    while found:
        entries, found = await disk.entries(found), []
        for path in entries:
            (holding.kept if path in kept else found if path in ways else holding.doomed).append(path)
    if not holding.kept:
        holding.doomed = [holding.folder]


async def _measure(holdings: list[Holding]) -> None:
    async def measure(disk: Disk, group: list[Holding]) -> None:
        try:
            sizes = await disk.usage(list(dict.fromkeys(path for each in group for path in (*each.doomed, *each.kept))))
        except StreamFlowError as error:
            _fail(group, error)
            return
        for holding in group:
            holding.exists = any(path in sizes for path in (*holding.doomed, *holding.kept))
            holding.kept_bytes = sum(sizes.get(path, 0) for path in holding.kept)
            # A checkpoint that several runs hold counts for the oldest.
            holding.doomed_bytes = sum(sizes.pop(path, 0) for path in holding.doomed)

    await settle(measure(disk, group) for disk, group in _by_disk(holdings).items())


async def _remove(disk: Disk, holdings: list[Holding]) -> None:
    for holding in holdings:
        try:
            await disk.filesystem.remove(holding.doomed)
        except TransferError as error:
            _fail([holding], error)
        except StreamFlowError as error:
            _fail(holdings[holdings.index(holding) :], error)
            return


def _note(holdings: list[Holding], records: list[Record], unfinished: set[Record]) -> None:
    try:
        for holding in holdings:
            if holding.is_checkpoints and not holding.error:
                holds = Path(holding.folder, HOLDS, holding.record.header.id)
                if holding.kept:
                    draft = holds.with_suffix(".new")
                    draft.write_text("".join(f"{os.path.basename(path)}\n" for path in holding.kept))
                    draft.replace(holds)
                else:
                    holds.unlink(missing_ok=True)
        for record in records:
            status.mark_cleaned(record, fully=record not in unfinished)
    except OSError as error:
        raise UsageError(f"the cleaning cannot be recorded: {error}") from None
