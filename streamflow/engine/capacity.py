"""The room on each location, and the choice among the locations of one target."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from streamflow.core.command import Resources
from streamflow.core.deployment import Location, Target
from streamflow.core.errors import LocationError
from streamflow.core.placement import SchedulingPolicy

_DEFAULT_CORES = 1
_DEFAULT_MEMORY = 256
_CANDIDATES = 32
"""A policy sees at most so many locations besides those that hold input, so that a choice among 1,000 stays quick."""


class Need(NamedTuple):
    millicores: float
    """In thousandths, so that fractions add up exactly."""
    memory: float

    def __str__(self) -> str:
        return f"{self.millicores / 1000:g} core(s) and {self.memory:g} MiB"


def need_of(resources: Resources) -> Need:
    cores = _DEFAULT_CORES if resources.cores is None else resources.cores
    return Need(max(1, round(cores * 1000)), _DEFAULT_MEMORY if resources.memory is None else resources.memory)


class Room:
    """What is free on a location. Locations with the same name have one between them."""

    def __init__(self, location: Location) -> None:
        self.size = Need(round(location.cores * 1000) if location.cores else math.inf, location.memory or math.inf)
        self.millicores, self.memory = self.size
        self.jobs = location.max_jobs or math.inf
        self.slots = math.ceil(location.max_jobs or location.cores or 1)
        self.down: LocationError | None = None
        self.down_since = 0.0
        self.pools: list[tuple[Pool, Location]] = []

    def fits(self, need: Need) -> bool:
        return not self.down and self.jobs >= 1 and self.millicores >= need.millicores and self.memory >= need.memory

    def change(self, need: Need, jobs: int) -> None:
        """Give back the room of one job (`jobs` is 1), or take it (-1)."""
        self.millicores += jobs * need.millicores
        self.memory += jobs * need.memory
        self.jobs += jobs
        self.refresh()

    def refresh(self) -> None:
        for pool, location in self.pools:
            pool.open.pop(location, None)
            if not self.down and self.jobs >= 1 and self.millicores > 0:
                pool.open[location] = self


class Pool:
    """The locations of one target."""

    def __init__(self, target: Target, rooms: dict[Location, Room], policy: SchedulingPolicy) -> None:
        self.target = target
        self.rooms = rooms
        self.open: dict[Location, Room] = {}
        """Those that are up and not full, least recently used first."""
        self._policy = policy
        self._on_filesystem: dict[str, list[Location]] = {}
        for location, room in rooms.items():
            self._on_filesystem.setdefault(location.filesystem.name, []).append(location)
            room.pools.append((self, location))
            room.refresh()

    def could_fit(self, need: Need) -> Sequence[Room]:
        """The rooms that would hold the job if they were empty."""
        sizes = self.rooms.values()
        return [room for room in sizes if room.size.millicores >= need.millicores and room.size.memory >= need.memory]

    def clamp(self, need: Need) -> Need:
        """The nearest to `need` that enough of the locations can give."""
        clamped = (Need(*map(min, need, room.size)) for room in self.rooms.values())
        best = sorted(clamped, reverse=True)[: self.target.locations]
        return Need(min(option.millicores for option in best), min(option.memory for option in best))

    def choose(self, job: str, need: Need, input_bytes: Callable[[], Mapping[str, int]]) -> list[Location] | None:
        count = self.target.locations
        free = list(islice((place for place, room in self.open.items() if room.fits(need)), _CANDIDATES + count))
        if len(free) <= count:
            return free if len(free) == count else None
        held = input_bytes()
        holders = (place for name in held for place in self._on_filesystem.get(name, ())[:_CANDIDATES])
        free = list(dict.fromkeys(chain(free, (place for place in holders if self.rooms[place].fits(need)))))
        chosen = []
        for _ in range(count):
            chosen.append(self._policy.choose(job, free, held))
            free.remove(chosen[-1])
        return chosen
