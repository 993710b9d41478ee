"""Reports as data: CSV for spreadsheets, JSON for programs."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, TextIO

from streamflow.report.activity import Activity, Execution, Step, Transfer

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
        lists = {
            "steps": _as_json(activity.steps),
            "executions": _as_json(activity.executions),
            "transfers": _as_json(activity.transfers),
        }
        write_object(stream, _dated(asdict(activity.header)), lists)
    stream.write("]\n")


def _as_json(rows: Iterable[Step | Execution | Transfer]) -> Iterator[str]:
    return (json.dumps(_dated(row._asdict())) for row in rows)


def write_object(stream: TextIO, head: Mapping[str, Any], lists: Mapping[str, Iterable[str]]) -> None:
    """One JSON object, with `lists` of items that are JSON already. They are written one a line, as they come."""
    stream.write(json.dumps(head).removesuffix("}"))
    for name, items in lists.items():
        stream.write(f",\n{json.dumps(name)}: [")
        for position, item in enumerate(items):
            stream.write(f"{',' if position else ''}\n  {item}")
        stream.write("\n]")
    stream.write("}")
