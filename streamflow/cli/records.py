"""The commands list, status and cancel."""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Iterator
from typing import Any

from streamflow.cli import flags
from streamflow.cli.terminal import duration, logger, printable, table
from streamflow.core.data import LOCAL, from_uri
from streamflow.core.values import entries
from streamflow.runs import lookup
from streamflow.runs import status as recorded
from streamflow.runs.outcome import StepSummary, stored_steps
from streamflow.store import catalog
from streamflow.store.reader import Record

_RUN_STATUSES = ("running", "succeeded", "failed", "cancelled", "interrupted")


def _when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def _state(run: dict[str, Any]) -> str:
    return f"{run['status']}{', cleaned' if run['cleaned'] else ''}"


def _labels(run: dict[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in run["labels"].items())


def list_runs(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("name", nargs="?", metavar="NAME", help="only the runs with this name, or of this workflow")
    flags.add_pairs(parser, "--label", "only the runs with this label")
    parser.add_argument("--status", choices=_RUN_STATUSES, help="only the runs with this status")
    parser.add_argument("--json", action="store_true", help="print JSON")
    flags.add_file(parser)
    arguments = parser.parse_args(argv)
    folder = lookup.records_folder(arguments.file)
    everything = list(catalog.all_runs(folder))
    names = {record.header.id: record.header.name for record in everything}
    runs = [
        recorded.overview(record)
        for record in everything
        if arguments.name in (None, record.header.name, record.header.workflow)
        and arguments.status in (None, record.header.status)
        and set(arguments.label) <= record.header.labels.items()
    ]
    if arguments.json:
        print(json.dumps(runs))
    elif not runs:
        logger.info("No %s is recorded in %s", "such run" if everything else "run", folder)
    else:
        rows = [("ID", "NAME", "STATUS", "STARTED", "TOOK", "FROM", "LABELS")]
        for run in runs:
            origin = f"{run['verb']} of {names.get(run['source'], run['source'])}" if run["source"] else ""
            times = _when(run["started"]), duration(run["seconds"])
            rows.append((run["id"], run["name"], _state(run), *times, origin, _labels(run)))
        print(table(rows))
    return 0


def status(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    flags.add_run(parser)
    parser.add_argument("job", nargs="?", metavar="JOB", help="only this job (/align/3), or those beneath this step")
    parser.add_argument("--status", choices=recorded.JOB_STATUSES, help="only the jobs with this status")
    parser.add_argument("--all", action="store_true", help="show every job however many there are, and its outputs")
    parser.add_argument("--json", action="store_true", help="print JSON")
    arguments = parser.parse_intermixed_args(argv)
    record = lookup.find(arguments.run, arguments.file)
    selection = recorded.select(record, arguments.job)
    if arguments.status:
        selection = selection.with_status(record, arguments.status)
    count = len(selection.names(record, recorded.MOST_JOBS + 1))
    complete = arguments.all or count <= recorded.MOST_JOBS
    if not complete:
        selection = recorded.most_notable(record, selection)
    jobs = recorded.jobs(record, selection, with_outputs=arguments.all or bool(arguments.job and count == 1))
    run, steps = recorded.overview(record), stored_steps(record)
    if arguments.json:
        outputs = record.long_fact("outputs") if complete and run["status"] == "succeeded" else None
        shown = {"steps": [step._asdict() for step in steps], "jobs": jobs, "all_jobs": complete, "outputs": outputs}
        print(json.dumps(run | shown))
        return 0
    print(printable("\n".join(_heading(run, record))))
    if not arguments.job:
        print(f"\n{_step_table(steps)}")
    if jobs:
        rows = [row for job in jobs for row in _job_rows(job)]
        print(f"\n{table([('JOB', 'STATUS', 'ATTEMPT', 'LOCATION', 'TOOK', 'NOTE'), *rows])}")
    elif complete:
        print("\nNo such job has begun." if arguments.job or arguments.status else "\nNo job has begun.")
    if not complete:
        print("\nThere are too many jobs to list: name a job or a step, or add --status or --all.")
    return 0


def _heading(run: dict[str, Any], record: Record) -> Iterator[str]:
    yield f"Run {run['name']} ({run['id']}): {_state(run)}, began {_when(run['started'])}, {duration(run['seconds'])}"
    if run["status"] == "running":
        yield f"Its runner is process {record.lease.pid} on {record.lease.host}"
    if run["source"]:
        yield f"It is a {run['verb']} of {run['source']}"
    if run["labels"]:
        yield f"Labels: {_labels(run)}"
    yield f"Output folder: {run['outdir']}"
    if run["error"]:
        yield run["error"]


def _step_table(steps: list[StepSummary]) -> str:
    columns = [name for name in (*recorded.JOB_STATUSES, "retried") if any(counts.get(name) for _, counts in steps)]
    rows = [(path, *(counts.get(name, 0) for name in ("expected", *columns))) for path, counts in steps]
    return table([("STEP", "JOBS", *map(str.upper, columns)), *rows])


def _job_rows(job: dict[str, Any]) -> Iterator[tuple[object, ...]]:
    attempts = job["attempts"]
    # A job that succeeded and yet ran again did so for a cause that no attempt of its own records.
    failures = {attempt["cause"] for attempt in attempts}
    other_causes = [cause for cause in job["causes"] if cause not in failures]
    for before, attempt in zip([None, *attempts], attempts, strict=False):
        again = other_causes.pop(0) if before and before["status"] == "succeeded" and other_causes else None
        notes = [attempt["queue_id"] and f"queue id {attempt['queue_id']}", None if before else job["reason"]]
        note = "; ".join(filter(None, [*notes, again and f"again because {again}", attempt["cause"]]))
        ended = attempt["ended"] or (attempt["status"] == "running" and time.time())
        took = duration(ended - attempt["started"]) if ended and attempt["started"] else ""
        yield job["name"], attempt["status"], attempt["number"], attempt["location"], took, note
    if not attempts or attempts[-1]["status"] != job["status"]:
        note = f"from {job['reused_from']}" if job["reused_from"] else "; ".join(other_causes) or job["reason"]
        yield job["name"], job["status"], "", "", "", note or ""
    for entry in entries(job.get("outputs")):
        if entry.get("location", "").startswith("file:"):
            filesystem, path = from_uri(entry["location"])
            yield "", "", "", "", "", path if filesystem == LOCAL else f"{filesystem}:{path}"


def cancel(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    from streamflow.runs import stopping

    parser.epilog = "Of a run whose runner has died, it ends the jobs and removes the deployments that were left."
    flags.add_run(parser)
    arguments = parser.parse_args(argv)
    record = stopping.cancel(lookup.find(arguments.run, arguments.file))
    ending = ", and nothing of it is left running" if record.header.status == "interrupted" else ""
    logger.info("Run %s is %s%s.", record.header.name, record.header.status, ending)
    return 0
