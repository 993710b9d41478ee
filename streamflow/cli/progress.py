"""Telling the user how a live run is going: a live view on a terminal, and a few log lines anywhere else."""

from __future__ import annotations

import asyncio
import logging
import os
import sys
import time
from collections import Counter
from collections.abc import Mapping

from streamflow.cli.terminal import duration, logger, size
from streamflow.runs.control import Progress

_FIRST_LOOK = 0.5
"""Seconds. A run that is over by then has only its summary, and never imports the view."""
_LINE_SECONDS = 1
_FIRST_COUNTS = 30
_SLOWEST_COUNTS = 600
_MOST_NAMED = 4

_STATES = ("succeeded", "reused", "running", "queued", "waiting", "failed", "cancelled")


async def watch(progress: Progress) -> None:
    if progress.record:
        logger.info("Run %s (%s)", progress.header.name, progress.header.id)
    if not logger.isEnabledFor(logging.INFO):
        return
    began = time.monotonic()
    await asyncio.sleep(_FIRST_LOOK)
    if sys.stderr.isatty() and os.environ.get("TERM", "dumb") not in ("dumb", "unknown"):
        from streamflow.cli.view import show

        await show(progress, began)
    else:
        await _log(progress, began)


def done(counts: Mapping[str, int]) -> int:
    return counts.get("succeeded", 0) + counts.get("reused", 0)


def has_begun(counts: Mapping[str, int]) -> bool:
    return any(counts.get(state) for state in _STATES)


def is_finished(counts: Mapping[str, int]) -> bool:
    return done(counts) >= counts.get("expected", 0)


def totals(progress: Progress) -> Counter[str]:
    total = Counter[str]()
    for counts in progress.tally.counts.values():
        total.update(counts)
    return total


def describe(counts: Mapping[str, int]) -> str:
    rest = (f"{counts[state]} {state}" for state in (*_STATES[1:], "retried") if counts.get(state))
    return ", ".join([f"{done(counts)} of {counts.get('expected', 0)} jobs done", *rest])


def places(progress: Progress, step: str) -> str:
    names = list(progress.tally.locations[step])
    return ", ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} more"


def transfer_lines(progress: Progress) -> list[str]:
    """One for each route on which data is moving."""
    routes: dict[tuple[str, str, str], list[float]] = {}
    now = time.time()
    for transfer in progress.transfers.active:
        sums = routes.setdefault((transfer.purpose, transfer.source, transfer.destination), [0, 0, 0])
        moved = min(transfer.moved, transfer.bytes)
        for index, amount in enumerate((moved, transfer.bytes, moved / max(now - transfer.started, 0.1))):
            sums[index] += amount
    return [
        f"Copying {purpose} from {source} to {to}: "
        + (f"{size(moved)} of {size(whole)}, {size(rate)}/s" if moved else size(whole))
        for (purpose, source, to), (moved, whole, rate) in sorted(routes.items())
    ]


async def _log(progress: Progress, began: float) -> None:
    """The counts come ever more seldom, and only if they changed, so that a week's run has a log that can be read."""
    seen: dict[str, str] = {}
    said, pause = "", _FIRST_COUNTS
    due = began + pause
    while True:
        now = time.monotonic()
        stamp = f"[{duration(now - began)}]"
        changes: dict[str, list[str]] = {"finished": [], "began": []}
        for step, counts in progress.tally.counts.items():
            if has_begun(counts) and seen.get(step) != (state := "finished" if is_finished(counts) else "began"):
                seen[step] = state
                changes[state].append(step)
        for state, steps in changes.items():
            if len(steps) > _MOST_NAMED:
                logger.info("%s %d steps %s: %s ... %s", stamp, len(steps), state, steps[0], steps[-1])
                continue
            for step in steps:
                where = f" on {names}" if (names := places(progress, step)) else ""
                logger.info("%s %s %s%s: %s", stamp, step, state, where, describe(progress.tally.counts[step]))
        if now >= due:
            if (text := ". ".join([describe(totals(progress)), *transfer_lines(progress)])) != said:
                logger.info("%s %s", stamp, said := text)
                pause = min(2 * pause, _SLOWEST_COUNTS)
            due = now + pause
        await asyncio.sleep(_LINE_SECONDS)
