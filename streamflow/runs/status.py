"""What a record says of a run and its jobs, as plain data. It loads no engine, so that it answers at once."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from streamflow.core.errors import UsageError, suggest
from streamflow.runs.outcome import LIVE, stored_steps
from streamflow.store.format import AttemptRow
from streamflow.store.reader import Record

JOB_STATUSES = ("succeeded", "reused", "running", "queued", "waiting", "failed", "cancelled", "interrupted")
MOST_JOBS = 200

_CLEANED = "cleaned"
_DETAILS = ("deployment", "service", "queue_id", "exit_code", "cause", "command", "stderr", "peak_memory")


def last_active(record: Record) -> float:
    header = record.header
    return header.ended or (time.time() if header.status == "running" else record.lease.heartbeat)


def cleaned(record: Record) -> str | None:
    """`fully`, or `partly` if something was kept for another run or was out of reach. A resume undoes it."""
    try:
        with open(f"{record.folder}/{_CLEANED}") as file:
            session, _, extent = file.read().partition(" ")
    except OSError:
        return None
    return extent if session == str(record.header.session) else None


def mark_cleaned(record: Record, *, fully: bool) -> None:
    """In a file of its own, since only the runner writes to the database."""
    with open(f"{record.folder}/{_CLEANED}", "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(f"{record.header.session} {'fully' if fully else 'partly'}")


def overview(record: Record) -> dict[str, Any]:
    header = record.header
    facts = {name: getattr(header, name) for name in header.__dataclass_fields__}
    return facts | {"seconds": round(last_active(record) - header.started, 3), "cleaned": cleaned(record)}


class Selection(NamedTuple):
    """A condition on the table of jobs."""

    sql: str = "jobs.status != 'superseded'"
    parameters: tuple[Any, ...] = ()
    path: str | None = None
    """The job or step that the user named."""

    def where(self, sql: str, *parameters: Any) -> Selection:
        return Selection(f"{self.sql} AND ({sql})", (*self.parameters, *parameters), self.path)

    def with_status(self, record: Record, *statuses: str) -> Selection:
        if record.header.status != "running":
            statuses = (*(s for s in statuses if s not in LIVE), *(LIVE if "interrupted" in statuses else ()))
        return self.where(f"jobs.status IN ({','.join('?' * len(statuses))})", *statuses)

    def names(self, record: Record, limit: int = -1) -> list[str]:
        rows = record.query(f"SELECT name FROM jobs WHERE {self.sql} LIMIT ?", *self.parameters, limit)
        return [name for (name,) in rows]

    def among(self, names: Sequence[str]) -> Selection:
        return self.where(f"name IN ({','.join('?' * len(names))})", *names)


def select(record: Record, action: str | None) -> Selection:
    """One job, or all that are beneath a step path."""
    path = (action or "").strip("/").encode(errors="replace").decode()
    if not path:
        return Selection()
    path = f"/{path}"
    steps = [step for (step,) in record.query("SELECT path FROM steps")]
    if any(f"{step}/".startswith(f"{path}/") for step in steps):
        return Selection(path=path).where("step = ? OR (step >= ? AND step < ?)", path, f"{path}/", f"{path}0")
    selection = Selection(path=path).where("name = ? OR (name >= ? AND name < ?)", path, f"{path}/", f"{path}0")
    step = re.sub(r"/\d+(?=/|$)", "", path)
    to_come = record.header.status == "running" and any(f"{each}/".startswith(f"{step}/") for each in steps)
    if not (to_come or selection.names(record, 1)):
        hint = suggest(path, [*steps, *Selection().names(record, 1000)])
        raise UsageError(f"run {record.header.name} has no job or step '{action}'", hint=hint)
    return selection


def most_notable(record: Record, selection: Selection) -> Selection:
    """Of too many jobs to show: those that failed, then those that ran again or have not ended, then any others."""
    rank = "CASE WHEN status = 'failed' THEN 0 WHEN causes IS NOT NULL THEN 1 WHEN status = 'running' THEN 2 ELSE 3 END"
    notable = selection
    if selection == Selection():
        notable = notable.where("status NOT IN ('succeeded', 'reused', 'waiting') OR causes IS NOT NULL")
    return Selection().among(notable._replace(sql=f"{notable.sql} ORDER BY {rank}").names(record, MOST_JOBS))


def jobs(record: Record, selection: Selection, *, with_outputs: bool = False) -> list[dict[str, Any]]:
    """In the workflow's order, each with its attempts."""

    def seen_now(status: str) -> str:
        return "interrupted" if status in LIVE and record.header.status != "running" else status

    found: dict[str, dict[str, Any]] = {}
    columns = f"name, step, status, reason, origin, causes, {'result' if with_outputs else 'NULL'}"
    for name, step, status, reason, origin, causes, result in record.query(
        f"SELECT {columns} FROM jobs WHERE {selection.sql}", *selection.parameters
    ):
        found[name] = {
            "name": name,
            "step": step,
            "status": seen_now(status),
            "location": None,
            "reason": reason,
            "reused_from": origin.partition(" ")[0] if status == "reused" else None,
            "causes": json.loads(causes) if causes else [],
            "attempts": [],
        }
        if result:
            found[name]["outputs"] = json.loads(result)["outputs"]
    among = f"job IN (SELECT name FROM jobs WHERE {selection.sql}) ORDER BY job, number"
    for row in record.rows(AttemptRow, among, *selection.parameters):
        if job := found.get(row.job):
            detail, attempt = json.loads(row.detail), row._asdict() | {"status": seen_now(row.status)}
            del attempt["job"], attempt["detail"]
            job["attempts"].append(attempt | {name: detail.get(name) for name in _DETAILS})
            job["location"] = row.location
    order = {step.path: position for position, step in enumerate(stored_steps(record))}
    return sorted(found.values(), key=lambda job: (order.get(job["step"], 0), natural(job["name"])))


def natural(name: str) -> list[tuple[int, str]]:
    """Sorts `/align/9` before `/align/10`."""
    return [(len(part) if part.isdigit() else 0, part) for part in name.split("/")]
