"""The record of attempts, and what becomes of their folders."""

from __future__ import annotations

import json
import logging
import shlex
import signal
import time
from contextlib import suppress
from typing import Any

from streamflow.core.command import Command, Staged
from streamflow.core.data import LOCAL
from streamflow.core.deployment import Attempt, Location, Outcome, Target
from streamflow.core.errors import StreamFlowError
from streamflow.engine.context import Context
from streamflow.engine.state import JobState
from streamflow.store.format import AttemptRow

logger = logging.getLogger("streamflow")

UNFINISHED = ("queued", "running", "unreachable", "abandoned")
"""The statuses of an attempt that may still be running."""

_TAIL_BYTES = 4096
_TAIL_LINES = 15
_LOG_BYTES = 2**20
_COMMAND_CHARACTERS = 1000


class AttemptLog:
    """One attempt's row, kept current."""

    def __init__(self, context: Context, job: JobState, row: AttemptRow) -> None:
        self._context = context
        self._job = job
        self.row = row
        self.detail: dict[str, Any] = json.loads(row.detail) if row.detail else {}

    def update(self, status: str, **detail: Any) -> None:
        self.detail.update((name, value) for name, value in detail.items() if value is not None)
        row, now = self.row, time.time()
        started = None if status == "queued" else row.started or (now if status == "running" else None)
        ended = None if status in ("queued", "running") else now
        self.row = AttemptRow(*row[:4], status, *row[5:8], started, ended, json.dumps(self.detail))
        self._job.last_attempt = None if status == "succeeded" else self.row
        self._context.recorder.put(self.row)

    @property
    def seconds(self) -> float:
        return time.time() - (self.row.started or self.row.submitted)


def target_of(row: AttemptRow) -> Target:
    detail = json.loads(row.detail)
    return Target(detail["deployment"], detail.get("service"), detail.get("workdir"))


def revived(row: AttemptRow, location: Location) -> Attempt:
    """Enough of a recorded attempt to kill it."""
    detail = json.loads(row.detail)
    command = Command([], cleanup=detail.get("cleanup", ()))
    return Attempt(row.id, row.job, row.job, location, row.folder, detail.get("tmpdir", f"{row.folder}/tmp"), command)


async def locate(context: Context, row: AttemptRow) -> Location | None:
    locations = await context.deployments.locations(target_of(row))
    return next((location for location in locations if location.name == row.location), None)


async def kill(context: Context, row: AttemptRow) -> None:
    """End a recorded attempt that nobody is waiting for any more. Raises if its location does not answer."""
    if (location := await locate(context, row)) and location.connector.outlives_runner:
        await location.connector.kill(revived(row, location))
    context.recorder.put(row._replace(status="cancelled", ended=time.time()))


async def end_orphan(context: Context, row: AttemptRow) -> None:
    try:
        await kill(context, row)
    except StreamFlowError as error:
        logger.warning("%s may still be running on '%s': %s", row.job, row.location, error.summary)


def describe_exit(outcome: Outcome, command: Command) -> str:
    code = outcome.exit_code
    if code >= 0:
        ending = f"exit code {code}"
    else:
        ending = f"signal {-code}" + (f" ({signal.Signals(-code).name})" if -code in set(signal.Signals) else "")
    meaning = outcome.reason or command.exit_meanings.get(code)
    return f"{meaning} ({ending})" if meaning and code else meaning or ending


async def evidence(context: Context, attempt: Attempt, command: Command) -> dict[str, str]:
    """The command and the end of its stderr, for a failed attempt."""
    line = shlex.join(map(context.secrets.redact, command.argv))
    for sign, stream in (("<", command.stdin), (">", command.stdout), ("2>", command.stderr)):
        line += f" {sign} {shlex.quote(stream)}" if stream else ""
    path = f"{attempt.outdir}/{command.stderr}" if command.stderr else f"{attempt.folder}/stderr.log"
    tail = b""
    with suppress(StreamFlowError):
        tail = await attempt.location.filesystem.read(path, 4 * _TAIL_BYTES, -4 * _TAIL_BYTES)
    # More is read than is shown, so that the cut cannot leave a piece of a secret that would not be recognised.
    text = context.secrets.redact(tail.decode(errors="replace"))[-_TAIL_BYTES:]
    line = context.secrets.redact(line)
    return {
        "command": line if len(line) <= _COMMAND_CHARACTERS else f"{line[:_COMMAND_CHARACTERS]} ...",
        "stderr": "\n".join(text.rstrip().splitlines()[-_TAIL_LINES:]),
    }


def failure_report(job: JobState, error: StreamFlowError) -> str:
    row = job.last_attempt
    first, *rest = str(error).splitlines() or [""]
    lines = [f"Job {job.name} failed{f' on {row.location}' if row else ''}: {first}", *rest]
    if row and row.folder:
        detail = json.loads(row.detail)
        lines += [f"  {name.replace('_', ' ')}: {detail[name]}" for name in ("queue_id", "command") if name in detail]
        if detail.get("stderr"):
            lines += ["  end of stderr:", *(f"    {line}" for line in detail["stderr"].splitlines())]
        if "exit_code" in detail:
            lines.append(f"  folder: {row.folder}{'' if row.location == LOCAL else f' on {row.location}'}")
    return "\n".join(lines)


async def clear_away(context: Context, row: AttemptRow) -> None:
    """Leave only the logs of a failed attempt, so that what it wrote cannot fill the disk for the next."""
    with suppress(StreamFlowError):
        if row.folder and (location := await locate(context, row)):
            await location.filesystem.remove([f"{row.folder}/{name}" for name in ("out", "in", "tmp")])
            logs = [f"{row.folder}/stdout.log", f"{row.folder}/stderr.log"]
            for path, node in zip(logs, await location.filesystem.scan(logs), strict=True):
                if node and node.size > _LOG_BYTES:
                    end = await location.filesystem.read(path, _LOG_BYTES, -_LOG_BYTES)
                    await location.filesystem.remove([path])
                    await location.filesystem.stage([Staged("text", path, end.decode(errors="replace"))])
