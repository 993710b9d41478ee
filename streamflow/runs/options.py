"""How a run is to be carried out, apart from what it computes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from streamflow.core.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class Options:
    file: str | None = None
    """The streamflow.yml to run, or through which earlier runs are found."""
    name: str | None = None
    outdir: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    on_error: Literal["stop", "continue", "abort"] | None = None
    cores: float | None = None
    memory: int | None = None
    """In MiB."""
    dry_run: bool = False
    reuse_across_environments: bool = False
    container: str | None = None
    """The engine for every step: `docker`, `podman`, `singularity` or `none`."""
    tmpdir_prefix: str | None = None
    workdir_prefix: str | None = None

    def __post_init__(self) -> None:
        if self.name is not None and (self.name in ("", ".", "..", "last") or "/" in self.name):
            raise UsageError(f"a run cannot be named '{self.name}'", hint="A name has no slash, and is not 'last'.")
        if self.on_error not in (None, "stop", "continue", "abort"):
            raise UsageError(f"on_error is '{self.on_error}', and must be stop, continue or abort")
        if any(limit is not None and not limit > 0 for limit in (self.cores, self.memory)):
            raise UsageError("cores and memory must be above zero")
        for key, value in (*self.env.items(), *self.labels.items()):
            if not isinstance(value, str) or not key or "=" in key or "\0" in key + value:
                raise UsageError(f"'{key}' needs a text as its value, and a name without '='")
