"""What each job asks of the queue: the service's options, then its template's directives, then the document."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from streamflow.core.command import Resources
from streamflow.deployment.batch.dialect import Dialect, Request, mebibytes, seconds

CAPS = {"memory": "maxMemory", "time": "maxTime"}
"""The option that bounds what a retry may ask for."""


class Service:
    def __init__(self, dialect: Dialect, config: Mapping[str, Any], script: str) -> None:
        """`script` is the template, rendered for no job in particular."""
        self._dialect = dialect
        self.template: str | None = config.get("template")
        self._options = {key: value for key, value in config.items() if key not in ("file", "template", *CAPS.values())}
        self.directives = dialect.directives(script, self._options)
        self._merged = dialect.merge(self.directives, self._options)
        self.stated = dialect.stated(self._merged)
        self.caps = {"memory": mebibytes(config.get(CAPS["memory"])), "time": seconds(config.get(CAPS["time"]))}

    def granted(self, resources: Resources) -> Resources:
        if cores := self.stated.cores:
            resources = dataclasses.replace(resources, cores=cores, cores_max=cores)
        if memory := self.stated.memory:
            resources = dataclasses.replace(resources, memory=memory, memory_max=memory)
        return resources

    def request(self, step: str, resources: Resources, exhausted: Sequence[str]) -> Request:
        stated = self.stated
        return Request(
            name=None if stated.name else re.sub(r"[^\w.-]+", ".", step, flags=re.ASCII).strip(".-")[-100:] or "main",
            cores=math.ceil(resources.cores) if resources.cores and stated.cores is None else None,
            memory=_amount(stated.memory, resources.memory, exhausted.count("memory"), self.caps["memory"]),
            time=_amount(stated.time, resources.time_limit, exhausted.count("time"), self.caps["time"]),
            gpus=None if stated.gpus else resources.gpus or None,
        )

    def submit(self, request: Request, folder: str, count: int) -> list[str]:
        return self._dialect.submit(self._options, self._merged, request, folder, count)


def _amount(stated: int | None, wanted: float | None, times_short: int, cap: int) -> int | None:
    """What to add to the request, or None to leave it to the service."""
    first = math.ceil(wanted or 0) if stated is None else stated
    # A stated 0 is the whole node or no limit. Where nobody says anything, the cluster's default was too little.
    if times_short and cap > first and stated != 0:
        return min(first << times_short or cap, cap)
    return first or None if stated is None else None
