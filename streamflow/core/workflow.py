"""What managers, filters and policies are told about the work."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Step:
    path: str
    """Absolute, as in a binding: `/align`."""


@dataclass(frozen=True, slots=True)
class Job:
    """One call of a step's tool."""

    name: str
    """The step's path with the index in each enclosing scatter: `/align/3`."""
    inputs: Mapping[str, Any]
    """CWL values by port. They are shared with the engine: do not change them."""
    attempt: int = 0
    """How many times it has been started in this run."""
    location: str | None = None
    """Where it was last started."""
    retries: int = 0
    """The re-executions charged to it so far."""
    causes: tuple[str, ...] = ()
    """The reason for each of those, in one line."""


@dataclass(frozen=True, slots=True)
class Token:
    value: Any
    """A CWL value."""
    tag: str = "0"
    """`0`, then the index in each enclosing scatter: `0.3`."""


@dataclass(frozen=True, slots=True)
class JobToken(Token):
    value: Job
