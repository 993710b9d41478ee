"""How many jobs of each step are in each state."""

from __future__ import annotations

import asyncio
import json
from collections import Counter
from collections.abc import Iterable

from streamflow.store.format import TallyRow
from streamflow.store.writer import Recorder

_RECORD_SECONDS = 0.25


class Tally:
    """Besides the statuses of jobs it counts `retried`, and `expected`, which grows as scatters show their width."""

    def __init__(self, steps: Iterable[str], recorder: Recorder) -> None:
        self.counts: dict[str, Counter[str]] = {step: Counter() for step in steps}
        self.locations: dict[str, dict[str, None]] = {step: {} for step in self.counts}
        """Where each step's jobs have run, in order of first use."""
        self._recorder = recorder
        self._changed = set(self.counts)
        self._timer: asyncio.TimerHandle | None = None

    def add(self, step: str, name: str, count: int = 1) -> None:
        self.counts[step][name] += count
        self._changed.add(step)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_RECORD_SECONDS, self.record)

    def total(self, name: str) -> int:
        return sum(counts[name] for counts in self.counts.values())

    def record(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        for step in self._changed:
            self._recorder.put(TallyRow(step, json.dumps(+self.counts[step])))
        self._changed.clear()
