"""The commands that read records: list, status and cancel. They load no engine, so they answer at once."""

from __future__ import annotations

import argparse
import json
import os
import time
from dataclasses import asdict
from typing import Any

from streamflow.cli import flags
from streamflow.cli.terminal import duration, logger, printable, table
from streamflow.core.data import LOCAL, from_uri
from streamflow.core.errors import UsageError
from streamflow.core.values import entries
from streamflow.runs import lookup
from streamflow.runs.outcome import stored_jobs, stored_steps
from streamflow.store import catalog
from streamflow.store.format import CANCEL_REQUEST, AttemptRow
from streamflow.store.reader import Record

_MOST_JOBS = 200
_STATUSES = ("succeeded", "reused", "running", "queued", "waiting", "failed", "cancelled", "interrupted", "retried")
_CANCEL_SECONDS = 120


def _when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def _took(record: Record) -> str:
    header = record.header
    end = header.ended or (time.time() if header.status == "running" else record.lease.heartbeat)
    return duration(end - header.started)


def list_runs(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("name", nargs="?", metavar="NAME", help="only the runs with this name")
    flags.add_pairs(parser, "--label", "only the runs with this label")
    parser.add_argument("--json", action="store_true", help="print JSON")
    flags.add_file(parser)
    arguments = parser.parse_args(argv)
    folder = lookup.records_folder(arguments.file)
    everything = list(catalog.all_runs(folder))
    names = {record.header.id: record.header.name for record in everything}
    chosen = [
        record
        for record in everything
        if arguments.name in (None, record.header.name) and set(arguments.label) <= record.header.labels.items()
    ]
    if arguments.json:
        print(json.dumps([asdict(record.header) for record in chosen]))
    elif not chosen:
        logger.info("No %s is recorded in %s", "such run" if everything else "run", folder)
    else:
        rows = [("ID", "NAME", "STATUS", "STARTED", "TOOK", "FROM", "LABELS")]
        for record in chosen:
            run = record.header
            origin = f"{run.verb} of {names.get(run.source, run.source)}" if run.source else ""
            labels = " ".join(f"{key}={value}" for key, value in run.labels.items())
            rows.append((run.id, run.name, run.status, _when(run.started), _took(record), origin, labels))
        print(table(rows))
    return 0


def status(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    flags.add_run(parser)
    parser.add_argument("--all", action="store_true", help="show every job however many there are, and its outputs")
    parser.add_argument("--json", action="store_true", help="print JSON")
    arguments = parser.parse_args(argv)
    record = lookup.find(arguments.run, arguments.file)
    steps = stored_steps(record)
    total = sum(counts.get(name, 0) for _, counts in steps for name in _STATUSES if name != "retried")
    # Of a large run, the jobs that went smoothly are only counted.
    complete = arguments.all or total <= _MOST_JOBS
    jobs = _jobs(record, complete=complete, with_outputs=arguments.all)
    header = record.header
    if arguments.json:
        outputs = (record.fact("outcome") or {}).get("outputs") if complete and header.status == "succeeded" else None
        shown = {"steps": [step._asdict() for step in steps], "jobs": jobs, "all_jobs": complete, "outputs": outputs}
        print(json.dumps(asdict(header) | shown))
        return 0
    print(
        printable(f"Run {header.name} ({header.id}): {header.status}, began {_when(header.started)}, {_took(record)}")
    )
    if header.source:
        print(f"It is a {header.verb} of {header.source}")
    print(printable(f"Output folder: {header.outdir}" + (f"\n{header.error}" if header.error else "")))
    columns = [name for name in _STATUSES if any(counts.get(name) for _, counts in steps)]
    rows = [(path, *(counts.get(name, 0) for name in columns)) for path, counts in steps]
    print(f"\n{table([('STEP', *map(str.upper, columns)), *rows])}")
    if jobs:
        print(f"\n{table([('JOB', 'STATUS', 'ATTEMPT', 'LOCATION', 'TOOK', 'NOTE'), *_job_rows(jobs)])}")
    if not complete:
        print(f"\nOf {total} jobs, only those that need attention are shown. Add --all for the rest.")
    return 0


def _jobs(record: Record, *, complete: bool, with_outputs: bool) -> list[dict[str, Any]]:
    notable = "SELECT name FROM jobs WHERE status NOT IN ('succeeded', 'reused', 'waiting') OR causes IS NOT NULL"
    names = "SELECT name FROM jobs" if complete else f"{notable} ORDER BY status != 'failed' LIMIT {_MOST_JOBS}"
    jobs: dict[str, dict[str, Any]] = {
        job.name: job._asdict() | {"attempts": []} for job in stored_jobs(record, f"name IN ({names})")
    }
    live = record.header.status == "running"
    for row in record.rows(AttemptRow, f"job IN ({names}) ORDER BY number"):
        if job := jobs.get(row.job):
            detail = json.loads(row.detail)
            attempt = {name: getattr(row, name) for name in AttemptRow._fields if name not in ("job", "detail")}
            if not live and row.status in ("queued", "running"):
                attempt["status"] = "interrupted"
            job["attempts"].append(attempt | {name: detail.get(name) for name in ("queue_id", "exit_code", "cause")})
    for name, causes in record.query(f"SELECT name, causes FROM jobs WHERE name IN ({names})"):
        jobs.get(name, {})["causes"] = json.loads(causes or "[]")
    for name, result in record.query("SELECT name, result FROM jobs WHERE result IS NOT NULL") if with_outputs else ():
        jobs.get(name, {})["outputs"] = json.loads(result)["outputs"]
    order = {step.path: position for position, step in enumerate(stored_steps(record))}
    return sorted(jobs.values(), key=lambda job: (order.get(job["step"], 0), len(job["name"]), job["name"]))


def _job_rows(jobs: list[dict[str, Any]]) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for job in jobs:
        attempts = job["attempts"]
        if not attempts:
            rows.append((job["name"], job["status"], "", "", "", job["reason"] or ""))
        # A job that succeeded and yet ran again did so for a cause that no attempt of its own records.
        failures = {attempt["cause"] for attempt in attempts}
        other_causes = [cause for cause in job.get("causes", ()) if cause not in failures]
        for before, attempt in zip([None, *attempts], attempts, strict=False):
            again = other_causes.pop(0) if before and before["status"] == "succeeded" and other_causes else None
            notes = [attempt["queue_id"] and f"queue id {attempt['queue_id']}", None if before else job["reason"]]
            note = "; ".join(filter(None, [*notes, again and f"again because {again}", attempt["cause"]]))
            took = duration(attempt["ended"] - attempt["started"]) if attempt["ended"] and attempt["started"] else ""
            rows.append((job["name"], attempt["status"], attempt["number"], attempt["location"], took, note))
        for entry in entries(job.get("outputs")):
            if entry.get("location", "").startswith("file:"):
                filesystem, path = from_uri(entry["location"])
                rows.append(("", "", "", "", "", path if filesystem == LOCAL else f"{filesystem}:{path}"))
    return rows


def cancel(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    flags.add_run(parser)
    arguments = parser.parse_args(argv)
    record = lookup.find(arguments.run, arguments.file)
    if record.header.status != "running":
        hint = "`streamflow clean` ends the jobs that it left." if record.header.status == "interrupted" else None
        raise UsageError(f"run {record.header.name} is not running: its status is {record.header.status}", hint=hint)
    os.close(os.open(os.path.join(record.folder, CANCEL_REQUEST), os.O_CREAT | os.O_WRONLY, 0o600))
    deadline = time.monotonic() + _CANCEL_SECONDS
    while (record := Record(record.folder)).header.status == "running":
        if time.monotonic() > deadline:
            raise UsageError(f"the runner, process {record.lease.pid} on {record.lease.host}, has not stopped yet")
        time.sleep(0.1)
    logger.info("Run %s: %s.", record.header.name, record.header.status)
    return 0
