"""Reading what earlier runners recorded, for a run that resumes or reuses their work."""

from __future__ import annotations

import json
from functools import partial

from streamflow.data.artifacts import Replica
from streamflow.engine.context import Context
from streamflow.engine.reuse import History, is_beneath
from streamflow.runs import status
from streamflow.runs.launch import Launch
from streamflow.store import catalog
from streamflow.store.format import AttemptRow, CopyRow, ExternalRow, FolderRow, JobRow, StepRow
from streamflow.store.reader import Record


def _lineage(launch: Launch) -> list[Record]:
    return list(catalog.reusable(launch.header, partial(catalog.by_id, launch.records))) if launch.records else []


def load_data(launch: Launch, context: Context) -> None:
    """Tell the data manager of the replicas, digests and filesystems that earlier runners knew."""
    earlier = _lineage(launch)[::-1]
    if launch.source and not earlier:  # A rerun reuses no job, but need not hash an untouched input again.
        context.data.externals.earlier = {row.uri: row for row in launch.source.rows(ExternalRow)}
    if continued := launch.resumed or (launch.source if launch.header.verb == "recover" else None):
        context.data.externals.continues_from = status.last_active(continued)
    for record in (*earlier, *filter(None, [launch.resumed])):
        context.data.externals.earlier |= {row.uri: row for row in record.rows(ExternalRow)}
        context.deployments.remember(record.rows(FolderRow), record.fact("undeployed", []))
        for row in record.rows(CopyRow):
            context.data.artifacts.add_copy(row.digest, Replica(row.uri, row.stamp))


def load_jobs(launch: Launch) -> History:
    history = History(forced=launch.definition.forced, across_environments=launch.definition.across_environments)
    if record := launch.resumed:
        history.own = {row.name: row for row in record.rows(JobRow, "status != 'superseded'")}
        for name, row in history.own.items():  # Retry counts carry over a crash, and over nothing else.
            if row.causes and (record.header.status != "interrupted" or row.status == "failed"):
                history.own[name] = row._replace(causes=None)
        history.attempt_counts = dict(record.query("SELECT job, max(number) FROM attempts GROUP BY job"))
        for attempt in record.rows(AttemptRow, "status != 'succeeded'"):
            if attempt.status == "abandoned":
                history.abandoned.append(attempt)
            elif attempt.number == history.attempt_counts[attempt.job]:
                history.attempts[attempt.job] = attempt
    claimed = {row.origin for row in history.own.values()}
    forced: list[str] = []  # What a nearer run forced is not taken from a farther one.
    for record in _lineage(launch):
        rows = record.rows(JobRow, "status != 'superseded'")
        history.source = {row.name: row for row in rows} | dict(history.source or {})
        steps = {row.path: json.loads(row.parts) for row in record.rows(StepRow, "parts != 'null'")}
        history.source_parts = steps | dict(history.source_parts)
        for row in rows:
            if row.result and row.origin not in claimed and not is_beneath(forced, row.name, row.step):
                claimed.add(row.origin)
                history.offered.setdefault(row.key, {}).setdefault(row.name, row)
        forced += record.definition()["forced"]
    return history
