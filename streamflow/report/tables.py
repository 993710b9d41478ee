"""Reports as data: CSV for spreadsheets, JSON for programs."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, TextIO

from streamflow.report.activity import Activity, Execution, Step

_MOMENTS = ("submitted", "started", "ended")
_STATUSES = ("succeeded", "reused", "failed")
_FORMULA_SIGNS = ("=", "+", "-", "@")


def timestamp(moment: float | None) -> str | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")


def _dated(row: dict[str, Any]) -> dict[str, Any]:
    return row | {name: timestamp(row[name]) for name in _MOMENTS if name in row}


def write_csv(stream: TextIO, activities: Sequence[Activity], *, by_step: bool) -> None:
    step_columns = ["step", "locations", "jobs", *_STATUSES, *Step._fields[Step._fields.index("retries") :]]
    columns = step_columns if by_step else Execution._fields
    writer = csv.writer(stream)
    writer.writerow(["run", "run_id", *columns])
    for activity in activities:
        run = [_cell(activity.header.name), activity.header.id]
        rows = map(_flat, activity.steps) if by_step else (_dated(each._asdict()) for each in activity.executions)
        writer.writerows(run + [_cell(row[name]) for name in columns] for row in rows)


def _flat(step: Step) -> dict[str, Any]:
    counts = {"jobs": sum(step.jobs.values())} | {status: step.jobs.get(status, 0) for status in _STATUSES}
    return step._asdict() | counts | {"step": step.path, "locations": " ".join(step.locations)}


def _cell(value: Any) -> Any:
    """A spreadsheet would take such text for a formula, and run it."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_SIGNS) else value


def write_json(stream: TextIO, activities: Sequence[Activity]) -> None:
    stream.write("[")
    for position, activity in enumerate(activities):
        stream.write(",\n" if position else "")
        lists = {"steps": activity.steps, "executions": activity.executions, "transfers": activity.transfers}
        rows = {name: (_dated(each._asdict()) for each in items) for name, items in lists.items()}  # type: ignore[attr-defined]
        write_object(stream, _dated(asdict(activity.header)), rows)
    stream.write("]\n")


def write_object(stream: TextIO, head: Mapping[str, Any], lists: Mapping[str, Iterable[Any]]) -> None:
    """One JSON object, whose long lists are written an item a line and never held as text."""
    stream.write(json.dumps(head).removesuffix("}"))
    for name, items in lists.items():
        stream.write(f",\n{json.dumps(name)}: [")
        for position, item in enumerate(items):
            stream.write(f"{',' if position else ''}\n  {json.dumps(item)}")
        stream.write("\n]")
    stream.write("}")
