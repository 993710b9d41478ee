"""What happened in a run, read from its record: the ground that every format of report stands on."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from statistics import median
from typing import Any, NamedTuple

from streamflow.core.data import LOCAL, from_uri
from streamflow.store.format import TransferRow
from streamflow.store.header import Header
from streamflow.store.reader import Record

_LIVE = ("waiting", "queued", "running")
FAULTS = ("failed", "lost", "unreachable")


class Execution(NamedTuple):
    """One attempt at a job, or a job that had none."""

    job: str
    step: str
    job_status: str
    status: str
    attempt: int | None = None
    kind: str | None = None
    """`first`; `retry` after a fault; `rollback` after a success; `restart` after the run was stopped."""
    deployment: str | None = None
    location: str | None = None
    submitted: float | None = None
    started: float | None = None
    ended: float | None = None
    queued_seconds: float | None = None
    seconds: float | None = None
    saved_seconds: float | None = None
    peak_memory: int | None = None
    exit_code: int | None = None
    queue_id: str | None = None
    reused_from: str | None = None
    reason: str | None = None
    """Why it had to run, if it might not have."""
    cause: str | None = None
    """Why it failed."""
    command: str | None = None
    stderr: str | None = None


class Step(NamedTuple):
    path: str
    needs: list[str]
    locations: list[str]
    """The busiest first."""
    jobs: dict[str, int]
    """By status."""
    retries: int
    rollbacks: int
    seconds: float
    """Of all its attempts. The median and the longest are of those that succeeded."""
    median_seconds: float | None
    longest_seconds: float | None
    longest_job: str | None
    queued_seconds: float
    saved_seconds: float
    peak_memory: int | None


class Transfer(NamedTuple):
    purpose: str
    source: str
    destination: str
    files: int
    bytes: int
    started: float
    ended: float


@dataclass
class Activity:
    header: Header
    until: float
    """When it ended, was last heard of or, if it is live, was read."""
    steps: list[Step]
    executions: list[Execution]
    """By step, then by job, then by attempt."""
    transfers: list[Transfer]


def read(record: Record) -> Activity:
    header = record.header
    live = header.status == "running"
    by_step: dict[str, list[Execution]] = {}
    statuses: dict[str, Counter[str]] = {}
    for step, status, executions in _jobs(record):
        by_step.setdefault(step, []).extend(executions)
        statuses.setdefault(step, Counter())[status] += status != "superseded"
    steps, everything = [], []
    rows = record.query("SELECT path, needs, counts FROM steps LEFT JOIN tallies ON step = path ORDER BY position")
    for path, needs, tally in rows:
        jobs = statuses.get(path, Counter())
        # A job gets its row only when it starts.
        jobs["waiting" if live else "not started"] += max(
            json.loads(tally or "{}").get("expected", 0) - jobs.total(), 0
        )
        executions = sorted(by_step.get(path, ()), key=lambda each: (len(each.job), each.job))
        steps.append(_summarise(path, json.loads(needs), +jobs, executions))
        everything += executions
    transfers = [
        Transfer(row.purpose, row.source, from_uri(row.uri)[0], row.files, row.bytes, row.started, row.ended)
        for row in record.rows(TransferRow, "1 ORDER BY started")
    ]
    until = header.ended or (time.time() if live else record.lease.heartbeat)
    return Activity(header, until, steps, everything, transfers)


def _jobs(record: Record) -> Iterator[tuple[str, str, list[Execution]]]:
    """Each job's step, status and attempts."""
    live = record.header.status == "running"

    def settled(status: str) -> str:
        return "interrupted" if status in _LIVE and not live else status

    # One query, so that the jobs and attempts of a live run are of one moment.
    rows = record.query(
        "SELECT name, step, jobs.status, reason, causes, CASE jobs.status WHEN 'reused' THEN origin END,"
        " CASE jobs.status WHEN 'reused' THEN result END, number, attempts.status, location, submitted, started, ended,"
        " detail FROM jobs LEFT JOIN attempts ON job = name ORDER BY name DESC, number DESC"
    )
    consumed = (rows.pop() for _ in range(len(rows)))  # Each row is freed as it is read.
    for (name, step, status, reason, causes, origin, result), group in groupby(consumed, lambda row: row[:7]):
        job = Execution(name, step, settled(status), settled(status))
        attempts = [_attempt(job, row[7], settled(row[8]), *row[9:]) for row in group if row[7] is not None]
        charged = json.loads(causes) if causes else []
        _explain(attempts, reason, charged)
        if result:
            source, saved = origin and origin.partition(" ")[0], json.loads(result)["seconds"]
            attempts.append(job._replace(saved_seconds=saved, reused_from=source))
        elif status != "superseded" and (not attempts or (status == "failed" and attempts[-1].status not in FAULTS)):
            attempts.append(job._replace(reason=reason, cause=charged[-1] if charged else None))
        yield step, job.status, attempts


def _attempt(
    job: Execution,
    number: int,
    status: str,
    location: str,
    submitted: float,
    started: float | None,
    ended: float | None,
    text: str,
) -> Execution:
    detail: dict[str, Any] = json.loads(text)
    # A short job may pass through a queue between two looks at it: then all of its time counts as running.
    began = started or (submitted if "exit_code" in detail else None)
    waited_until = began or ended
    return Execution(
        *(*job[:3], status, number, "first", detail.get("deployment", LOCAL), location, submitted, began, ended),
        queued_seconds=round(waited_until - submitted, 3) if waited_until and "queue_id" in detail else None,
        # Of a lost attempt, `ended` is only when that was noticed: after a resume, perhaps days later.
        seconds=round(ended - began, 3) if began and ended and status not in ("lost", "unreachable") else None,
        peak_memory=detail.get("peak_memory"),
        exit_code=detail.get("exit_code"),
        queue_id=detail.get("queue_id"),
        cause=detail.get("cause"),
        command=detail.get("command"),
        stderr=detail.get("stderr"),
    )


def _explain(attempts: list[Execution], reason: str | None, charged: list[str]) -> None:
    """Say of each attempt why it was made."""
    if reason and attempts:
        attempts[0] = attempts[0]._replace(reason=reason)
    faults = {attempt.cause for attempt in attempts}
    losses = (cause for cause in charged if cause not in faults)
    for index, before in enumerate(attempts[:-1], 1):
        if before.status == "succeeded":
            kind, why = "rollback", next(losses, "its inputs or outputs had to be made again")
        elif before.status == "failed" or before.cause in charged:
            kind, why = "retry", f"attempt {before.attempt} {'failed' if before.status == 'failed' else 'was lost'}"
        else:
            kind, why = "restart", f"attempt {before.attempt} was {before.status}"
        attempts[index] = attempts[index]._replace(kind=kind, reason=why)


def _summarise(path: str, needs: list[str], jobs: Counter[str], executions: list[Execution]) -> Step:
    timed = [(each.seconds, each.job) for each in executions if each.status == "succeeded" and each.seconds is not None]
    longest_seconds, longest_job = max(timed) if timed else (None, None)
    kinds = Counter(each.kind for each in executions)
    return Step(
        path=path,
        needs=needs,
        locations=[name for name, _ in Counter(each.location for each in executions).most_common() if name],
        jobs=dict(jobs),
        retries=kinds["retry"],
        rollbacks=kinds["rollback"],
        seconds=round(sum(each.seconds or 0 for each in executions), 3),
        median_seconds=round(median(seconds for seconds, _ in timed), 3) if timed else None,
        longest_seconds=longest_seconds,
        longest_job=longest_job,
        queued_seconds=round(sum(each.queued_seconds or 0 for each in executions), 3),
        saved_seconds=round(sum(each.saved_seconds or 0 for each in executions), 3),
        peak_memory=max((each.peak_memory for each in executions if each.peak_memory), default=None),
    )
