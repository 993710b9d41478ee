"""What is recorded of a run before its first job."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from streamflow import __version__
from streamflow.runs import snapshot
from streamflow.runs.launch import Launch
from streamflow.store.format import FactRow, Row, StepRow
from streamflow.store.moves import Moves
from streamflow.store.writer import Recorder, fact


def open_record(launch: Launch, recorder: Recorder, inputs: dict[str, Any], steps: Iterable[StepRow]) -> None:
    if record := launch.resumed:
        recorder.take_over(record.lease, launch.header)
        for row in (fact("undeployed", []), fact("moves", record.moves.dump()), _definition(launch)):
            recorder.put(row)
    elif recorder.folder:
        project = os.path.dirname(os.path.dirname(launch.code.settings.local_workdir))  # PROJECT/.streamflow/work
        moves = fact("moves", Moves.begin(recorder.folder, project).dump())
        recorder.create(launch.header, [moves, *_snapshot(launch, inputs), *steps])
        _hide_from_git(launch.records or "")


def _definition(launch: Launch) -> FactRow:
    fields = vars(launch.definition)
    concealed = {name: launch.secrets.conceal(fields[name]) for name in ("inputs", "settings_entries", "env")}
    return fact("definition", fields | concealed)


def _snapshot(launch: Launch, inputs: dict[str, Any]) -> Iterator[Row]:
    code = launch.code
    yield _definition(launch)
    yield fact("version", __version__)
    yield fact("inputs", launch.secrets.conceal(inputs))
    yield from snapshot.parsed(code.sources, "document")
    yield from snapshot.attachments(code.process) if code.attachments is None else code.attachments
    yield from snapshot.parsed(code.config_sources, "config")


def _hide_from_git(records: str) -> None:
    """Records and work files should not end up in a project's repository by accident."""
    state = os.path.dirname(records)
    if os.path.basename(state) == ".streamflow":
        with suppress(OSError), open(f"{state}/.gitignore", "x") as file:
            file.write("*\n")
