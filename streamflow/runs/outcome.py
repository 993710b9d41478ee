"""The run object that the API returns."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from streamflow.store.reader import Record

LIVE = ("waiting", "queued", "running")


class JobSummary(NamedTuple):
    name: str
    """`/align/3`: also an action that can be forced."""
    step: str
    status: str
    """succeeded, reused, failed, cancelled, waiting, queued, running, interrupted, or in a dry run planned."""
    attempts: int
    """How many times this run started it."""
    location: str | None
    reason: str | None
    """Why no result of the source run was reused."""


class StepSummary(NamedTuple):
    path: str
    counts: Mapping[str, int]
    """Its jobs by status. In a dry run, `blocked` counts the calls that depend on results not yet known."""


@dataclass(kw_only=True)
class Run:
    id: str
    name: str
    status: str
    """running, succeeded, failed, cancelled, interrupted, or after a dry run planned."""
    outdir: str
    outputs: Mapping[str, Any] | None = None
    """CWL values by name, once it has succeeded. Each File and Directory has its `path` in `outdir`."""
    error: str | None = None
    exit_code: int = 0
    """What the command exits with."""
    source: str | None = None
    """The id of the run that it was made from."""
    labels: Mapping[str, str] = field(default_factory=dict)
    steps: Sequence[StepSummary] = ()
    seconds_saved: float = 0
    """How long the reused jobs once took, added up."""
    reused_elsewise: Sequence[str] = ()
    """The steps with reused jobs that ran under another image, template or `--env` than they would now."""
    finished_outputs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """After a failure: where the files of each output that was already made are kept."""
    bytes_left: Mapping[str, int] = field(default_factory=dict)
    """What it leaves in its work folders, by filesystem."""
    record: str | None = None
    """The folder of its record, if it has one."""
    _jobs: Callable[[], Sequence[JobSummary]] = field(repr=False)

    @cached_property
    def jobs(self) -> Sequence[JobSummary]:
        return self._jobs()


def stored_jobs(record: Record) -> list[JobSummary]:
    rows = record.query(
        "SELECT name, step, jobs.status, coalesce(max(number), 0), location, reason FROM jobs"
        " LEFT JOIN attempts ON job = name WHERE jobs.status != 'superseded' GROUP BY name"
    )
    jobs = [JobSummary(*row) for row in rows]
    if record.header.status != "running":
        jobs = [job._replace(status="interrupted") if job.status in LIVE else job for job in jobs]
    return jobs


def stored_steps(record: Record) -> list[StepSummary]:
    rows = record.query("SELECT path, counts FROM steps LEFT JOIN tallies ON step = path ORDER BY position")
    steps = []
    for path, text in rows:
        counts = json.loads(text or "{}")
        if record.header.status != "running" and (cut_off := sum(counts.pop(status, 0) for status in LIVE)):
            counts["interrupted"] = cut_off
        steps.append(StepSummary(path, counts))
    return steps


def stored(record: Record) -> Run:
    header = record.header
    return Run(
        id=header.id,
        name=header.name,
        status=header.status,
        outdir=header.outdir,
        outputs=record.long_fact("outputs") if header.status == "succeeded" else None,
        error=header.error,
        source=header.source,
        labels=header.labels,
        steps=stored_steps(record),
        record=record.folder,
        _jobs=lambda: stored_jobs(record),
        **record.fact("outcome", {}) if header.ended else {},
    )
