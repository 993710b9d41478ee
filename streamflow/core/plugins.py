"""The registry of extensions. Built-in and third-party ones are both found by entry point."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from streamflow.core.errors import ConfigError, Source, suggest

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Kind = Literal["connectors", "binding_filters", "scheduling_policies", "checkpoint_managers", "failure_managers"]


class Plugin:
    schema: ClassVar[Mapping[str, Any] | None] = None
    """The JSON Schema of the `config` block. The built-in types keep theirs in `schemas/<kind>/<type>.json`."""


@dataclass(frozen=True, slots=True)
class PluginSettings:
    """A `type` and its checked `config`."""

    type: str
    config: Mapping[str, Any] = field(default_factory=dict)


@cache
def installed(kind: Kind) -> dict[str, EntryPoint]:
    # Reading every installed package's metadata is slow, so a run that names no type never gets here.
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=f"streamflow.{kind}")}


def load(kind: Kind, name: str, source: Source | None = None) -> Any:
    """The class registered under `name`."""
    entries = installed(kind)
    if name not in entries:
        raise ConfigError(f"'{name}' is not among the {kind.replace('_', ' ')}", source, suggest(name, entries))
    try:
        return entries[name].load()
    except ImportError as error:
        raise ConfigError(f"the plugin '{name}' cannot be loaded: {error}", source, "Install it again.") from error
