"""Bindings of steps to targets, and the two extension points that choose among them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from streamflow.core.deployment import Location, Target
from streamflow.core.errors import Source
from streamflow.core.plugins import Plugin, PluginSettings
from streamflow.core.workflow import Job


@dataclass(frozen=True, slots=True)
class Binding:
    path: str
    """Of a step or a port: absolute, with no trailing slash but for `/`."""
    targets: Sequence[Target]
    filters: Sequence[PluginSettings] = ()
    source: Source | None = None


@dataclass(frozen=True, slots=True)
class ContainerBinding:
    """How DockerRequirement is met beneath a step path."""

    path: str
    engine: PluginSettings
    """Of type `default` (whichever is found), `docker`, `podman`, `singularity`, `kubernetes` or `none`."""
    source: Source | None = None


class BindingFilter(Plugin, ABC):
    """Narrows or reorders a binding's targets for one job. It is built with its `config` as keywords."""

    @abstractmethod
    async def get_targets(self, job: Job, targets: Sequence[Target]) -> Sequence[Target]: ...


class SchedulingPolicy(Plugin, ABC):
    """Picks among the locations of one target. It is built with its `config` as keywords."""

    @abstractmethod
    def choose(self, job: str, free: Sequence[Location], input_bytes: Mapping[str, int]) -> Location:
        """One of `free`, which all have room. `input_bytes` says how much of the job's input each filesystem holds."""
