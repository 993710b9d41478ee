"""The built-in scheduling policy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from streamflow.core.deployment import Location
from streamflow.core.placement import SchedulingPolicy


class DataLocalityPolicy(SchedulingPolicy):
    """Goes where most of the input already is. Among equals, the first is the one that has waited longest."""

    def choose(self, job: str, free: Sequence[Location], input_bytes: Mapping[str, int]) -> Location:
        return max(free, key=lambda location: input_bytes.get(location.filesystem.name, -1))
