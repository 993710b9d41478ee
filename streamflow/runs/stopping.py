"""Stopping a run from another process: a live one through its runner, and a dead one by ending what it left."""

from __future__ import annotations

import asyncio
import json
import logging
import os
import time
from collections.abc import Awaitable, Sequence
from dataclasses import replace

from streamflow.core import plugins
from streamflow.core.data import LOCAL
from streamflow.core.deployment import Target
from streamflow.core.errors import LocationError, StreamFlowError, UsageError
from streamflow.core.tasks import settle
from streamflow.deployment.manager import HERE, deploys
from streamflow.engine.attempts import UNFINISHED, revived, target_of
from streamflow.runs import folders
from streamflow.runs.visits import Visits, chain
from streamflow.store.format import CANCEL_REQUEST, AttemptRow
from streamflow.store.reader import Record

logger = logging.getLogger("streamflow")

_CANCEL_SECONDS = 120


def cancel(record: Record) -> Record:
    """Returns the record as it is when nothing of the run is running any more."""
    if record.header.status == "running":
        record = _ask_runner(record)
    elif record.header.status != "interrupted" and not unfinished_attempts(record):
        raise UsageError(f"run {record.header.name} is not running: its status is {record.header.status}")

    async def end() -> dict[StreamFlowError, Sequence[AttemptRow]]:
        async with Visits() as visits:
            return await end_leftovers(record, visits)

    if errors := asyncio.run(end()):
        causes = "".join(f"\n  {summary}" for summary in dict.fromkeys(error.summary for error in errors))
        raise LocationError(f"some of run {record.header.name} may still be running:{causes}")
    return record


def _ask_runner(record: Record) -> Record:
    try:
        os.close(os.open(os.path.join(record.folder, CANCEL_REQUEST), os.O_CREAT | os.O_WRONLY, 0o600))
    except OSError as error:
        raise UsageError(f"the run cannot be told to stop: {error}", hint=_signal_hint(record)) from None
    deadline = time.monotonic() + _CANCEL_SECONDS
    while (record := Record(record.folder)).header.status == "running":
        if time.monotonic() > deadline:
            raise UsageError(f"run {record.header.name} has not stopped yet", hint=_signal_hint(record))
        time.sleep(0.1)
    return record


def _signal_hint(record: Record) -> str:
    return f"Its runner is process {record.lease.pid} on {record.lease.host}, and SIGINT also cancels it."


def unfinished_attempts(record: Record) -> list[AttemptRow]:
    return record.rows(AttemptRow, f"status IN ({','.join('?' * len(UNFINISHED))})", *UNFINISHED)


async def end_leftovers(record: Record, visits: Visits) -> dict[StreamFlowError, Sequence[AttemptRow]]:
    """End the jobs and deployments that outlived the runner. Returns what went wrong, with the attempts it spared."""
    errors: dict[StreamFlowError, Sequence[AttemptRow]] = {}

    async def noting(work: Awaitable[None], spared: Sequence[AttemptRow] = ()) -> None:
        try:
            await work
        except StreamFlowError as error:
            errors[error] = [*errors.get(error, ()), *spared]

    rows, died = unfinished_attempts(record), record.header.status == "interrupted"
    standing = record.fact("standing", [])
    if not (rows or died or standing):
        return errors
    declared = visits.settings(record).deployments
    doomed = {name for name, settings in declared.items() if deploys(settings)}
    groups: dict[tuple[Target, str], list[AttemptRow]] = {}
    for row in rows:
        if target_of(row).deployment not in doomed:  # What runs in a container of the run's own ends with that.
            groups.setdefault((target_of(row), row.location), []).append(row)
    if died:
        await noting(_end_local_jobs(record, visits, rows))
    await settle(noting(_end_attempts(record, visits, *place, group), group) for place, group in groups.items())
    outermost_first = sorted(doomed, key=lambda name: -len(list(chain(declared, Target(name)))))
    for name in outermost_first:
        if died or name in standing:
            await noting(_undeploy(record, visits, name))
    return errors


async def _end_local_jobs(record: Record, visits: Visits, rows: list[AttemptRow]) -> None:
    if record.lease.host != os.uname().nodename and any(row.location == LOCAL for row in rows):
        logger.warning("Run %s may have left jobs running on %s.", record.header.name, record.lease.host)
    (here,) = await visits.locations(record, HERE, own=True)
    await folders.end_local_jobs(record, here)


async def _end_attempts(record: Record, visits: Visits, target: Target, name: str, rows: list[AttemptRow]) -> None:
    locations = await visits.locations(record, target, own=True)
    location = next((each for each in locations if each.name == name), None)
    if location is None:
        raise LocationError(f"cannot reach '{name}'")
    await settle(location.connector.kill(revived(row, location)) for row in rows)
    if any(json.loads(row.detail).get("cleanup") for row in rows):
        from streamflow.deployment.containers.wrapping import Containers

        await Containers(location.connector.context).sweep(location)


async def _undeploy(record: Record, visits: Visits, name: str) -> None:
    """It is never started: that would create it, if the run had not."""
    settings = visits.settings(record).deployments[name]
    inner = (await visits.locations(record, settings.wraps))[0] if settings.wraps else None
    context = replace(visits.deployments(record, Target(name)).context, visiting=False)
    await plugins.load("connectors", settings.type)(settings, context, inner).stop(undeploy=True)
