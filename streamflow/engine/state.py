"""What the engine knows about one job."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from streamflow.core.workflow import Job
from streamflow.data.artifacts import Artifact
from streamflow.engine.plan import Node
from streamflow.engine.results import Result
from streamflow.store.format import AttemptRow

Stop = type[Exception] | None
"""How work on a job ended: None if well, and else what those who waited for it should raise."""


@dataclass(slots=True, eq=False)
class Budget:
    """Whatever the failure manager is asked about: a job, or a use of data such as delivery."""

    name: str
    inputs: dict[str, Any]
    attempts: int = 0
    location: str | None = None
    causes: tuple[str, ...] = ()

    def view(self) -> Job:
        return Job(self.name, self.inputs, self.attempts, self.location, len(self.causes), self.causes)


@dataclass(slots=True, eq=False, kw_only=True)
class JobState(Budget):
    node: Node
    key: str
    indices: tuple[int, ...]
    rollback: Callable[[JobState, Artifact], Awaitable[None]]
    status: str | None = None
    result: Result | None = None
    task: asyncio.Task[Stop] | None = None
    """At most one, whoever wants the job done: the workflow, or any number of jobs that need a lost output."""
    evaluation: int = 0
    """The latest evaluation of the workflow that asked for it."""
    executed: bool = False
    """It has succeeded in this process, as opposed to being taken from a record."""
    reason: str | None = None
    last_attempt: AttemptRow | None = None
    """Only while it has not succeeded: it may have to be adopted, or cleared away."""
    exhausted: tuple[str, ...] = ()
    lost: Sequence[Artifact] = ()
    """While it is being made again: the outputs that have been asked for."""
    earlier_versions: tuple[Artifact, ...] = ()
    """What it made in earlier executions, which values elsewhere may still name."""

    def remake(self, lost: Artifact) -> Awaitable[None]:
        return self.rollback(self, lost)
