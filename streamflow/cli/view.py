"""The live view of a run on a terminal. Whatever is logged meanwhile scrolls above it."""

from __future__ import annotations

import asyncio
import os
import sys
import termios
import time
from collections.abc import Mapping
from contextlib import suppress

from rich.console import Console
from rich.live import Live
from rich.text import Text

from streamflow.cli.progress import describe, done, has_begun, is_finished, places, totals, transfer_lines
from streamflow.cli.terminal import handler, printable, size, table
from streamflow.core import screen
from streamflow.runs.control import Progress

_BUSY_SECONDS = 0.25
_IDLE_SECONDS = 1
_MOST_ROWS = 24
_MOST_ROUTES = 3
_BAR = 12
_WIDE = 100
"""Columns from which a terminal has room for the bars."""

_COLUMNS = ("running", "queued", "reused", "retried", "failed")
_STYLES = {"failed": "red", "active": "cyan", "finished": "green", "to come": "dim"}


async def show(progress: Progress, began: float) -> None:
    view = _View(progress, began)
    screen.erasers.append(view.erase)
    try:
        while True:
            await asyncio.sleep(_BUSY_SECONDS if view.draw() else _IDLE_SECONDS)
    finally:
        screen.erasers.remove(view.erase)
        view.draw()
        view.close()


def _state(counts: Mapping[str, int]) -> str:
    if counts.get("failed"):
        return "failed"
    return "finished" if is_finished(counts) else "active" if has_begun(counts) else "to come"


def _clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def _is_ours(terminal: int) -> bool:
    """Not while the run is in the background, or a pager or another program's password prompt has the keyboard."""
    with suppress(OSError):  # It is not the controlling terminal.
        if os.tcgetpgrp(terminal) != os.getpgrp():
            return False
    return bool(termios.tcgetattr(terminal)[3] & termios.ECHO)


class _View:
    def __init__(self, progress: Progress, began: float) -> None:
        self._progress = progress
        self._began = began
        self._terminal = sys.stderr.fileno()
        # With `soft_wrap`, no line break is put into a long path that someone will want to copy.
        self._console = Console(
            file=sys.stderr, color_system="standard" if handler.colour else None, no_color=False, soft_wrap=True
        )
        self._live: Live | None = None
        self._lines: list[tuple[str, str]] = []
        self._totals: Mapping[str, int] = {}
        self._spans: dict[str, tuple[float, float]] = {}
        """When each step was first seen to have begun, and when it was last seen at work."""

    def draw(self) -> bool:
        """Returns whether any job or transfer has moved on since the last time."""
        before, self._totals = self._totals, totals(self._progress)
        self._time_steps()
        if screen.turn.acquire(blocking=False):
            try:
                with suppress(OSError, termios.error):  # The terminal has been closed.
                    self._paint()
            finally:
                screen.turn.release()
        return before != self._totals or bool(self._progress.transfers.active)

    def _paint(self) -> None:
        if not _is_ours(self._terminal):
            self.close(tidily=False)
            return
        lines = self._frame(*os.get_terminal_size(self._terminal))
        if lines == self._lines and self._live:
            return
        self._lines = lines
        # The cursor rests on an empty line, where what the user types does no harm.
        frame = Text.assemble(*((f"{text}\n", style) for text, style in lines), no_wrap=True, overflow="crop")
        if not self._live:
            self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
            self._console.show_cursor()  # A runner that is killed could not give it back.
        self._live.update(frame, refresh=True)

    def erase(self) -> None:
        live, self._live = self._live, None
        if live:
            with suppress(OSError):
                live.stop()

    def close(self, *, tidily: bool = True) -> None:
        """Leave the last frame on the screen. If another program may have written since, touch nothing."""
        if self._live:
            self._live.transient = False
            self._console.quiet = not tidily
            self.erase()
            self._console.quiet = False

    def _time_steps(self) -> None:
        now, first_look = time.monotonic(), not self._spans
        for step, counts in self._progress.tally.counts.items():
            if step not in self._spans and has_begun(counts):
                self._spans[step] = (self._began if first_look else now, now)
            elif counts.get("running") or counts.get("queued") or counts.get("waiting"):
                self._spans[step] = (self._spans[step][0], now)

    def _frame(self, width: int, height: int) -> list[tuple[str, str]]:
        """Each line with its style."""
        progress, width, height = self._progress, width or 80, height or 24
        states = {step: _state(counts) for step, counts in progress.tally.counts.items()}
        routes = transfer_lines(progress)
        footer = routes[:_MOST_ROUTES]
        if (transfers := progress.transfers).bytes_moved and not routes:
            rate = transfers.bytes_moved / max(transfers.seconds_spent, 1e-3)
            footer.append(f"Copied {size(transfers.bytes_moved)}, at {size(rate)}/s")
        footer.append(f"{_clock(time.monotonic() - self._began)}  {describe(self._totals)}")
        room = max(2, min(_MOST_ROWS, height - len(footer) - 4))
        shown = list(states) if len(states) <= room else _most_telling(states, room - 1)
        lines = list(zip(self._table(shown, width), ["bold", *(_STYLES[states[step]] for step in shown)], strict=True))
        if hidden := [states[step] for step in states.keys() - shown]:
            kinds = ", ".join(f"{hidden.count(state)} {state}" for state in _STYLES if state in hidden)
            lines.append((f"{len(hidden)} more steps: {kinds}", "dim"))
        return [(text[: width - 1], style) for text, style in (*lines, *((printable(line), "") for line in footer))]

    def _table(self, steps: list[str], width: int) -> list[str]:
        tally = self._progress.tally
        columns = [name for name in _COLUMNS if name in ("running", "queued") or self._totals.get(name)]
        full, empty = ("#", ".") if self._console.options.ascii_only else ("━", "·")
        rows: list[list[object]] = [["", "DONE", *map(str.upper, columns), "TIME", "LOCATION"]]
        for step in steps:
            counts, span = tally.counts[step], self._spans.get(step)
            filled = _BAR if is_finished(counts) else _BAR * done(counts) // counts["expected"]
            # Whether it waits for room here or in a cluster's queue is all one to the user.
            numbers = {**counts, "queued": counts["queued"] + counts["waiting"]}
            rows.append(
                [
                    (full * filled).ljust(_BAR, empty),
                    f"{done(counts)}/{counts['expected']}" if span else "" if counts["expected"] else "skipped",
                    *(numbers.get(name) or "" for name in columns),
                    _clock(span[1] - span[0]) if span else "",
                    places(self._progress, step),
                ]
            )
        rest = table(rows if width >= _WIDE else [row[1:] for row in rows]).split("\n")
        names = table([["STEP"], *([step] for step in steps)]).split("\n")
        room = min(max(map(len, names)), max(16, width - 3 - max(map(len, rest))))
        return [
            f"{name if len(name) <= room else '...' + name[3 - room :]:{room}}  {line}".rstrip()
            for name, line in zip(names, rest, strict=True)
        ]


def _most_telling(states: Mapping[str, str], room: int) -> list[str]:
    """Those that failed or are at work, then their neighbours in the workflow's order."""
    steps = list(states)
    front = next((n for n, step in enumerate(steps) if states[step] in ("active", "to come")), len(steps))
    urgency = {"failed": 0, "active": 1}
    ranked = sorted(range(len(steps)), key=lambda n: (urgency.get(states[steps[n]], 2), abs(n - front)))
    return [steps[n] for n in sorted(ranked[:room])]
