"""The installed extensions and the packages that they come from. Nothing here imports one."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from streamflow.config import schemas
from streamflow.config.schemas import Kind
from streamflow.core import plugins
from streamflow.core.errors import UsageError, suggest

POINTS: Mapping[str, Kind] = {
    "connector": "connectors",
    "binding_filter": "binding_filters",
    "policy": "scheduling_policies",
    "checkpoint_manager": "checkpoint_managers",
    "failure_manager": "failure_managers",
    "container_engine": "container_engines",
}
"""The kinds by their names on the command line."""


@dataclass(frozen=True, slots=True)
class Extension:
    point: str
    name: str
    implementation: str = ""
    package: str | None = None
    """None for one that is built in."""
    version: str = ""

    @property
    def kind(self) -> Kind:
        return POINTS[self.point]


def installed(point: str | None = None) -> list[Extension]:
    """Those of one extension point, or of all."""
    if point is None:
        return [extension for point in POINTS for extension in installed(point)]
    if point not in POINTS:
        raise UsageError(f"there is no type of extension '{point}'", hint=suggest(point, POINTS))
    kind = POINTS[point]
    if kind == "container_engines":
        return [Extension(point, name) for name in schemas.built_in(kind)]
    return [
        Extension(point, name, entry.value)
        if name in schemas.built_in(kind) or entry.dist is None
        else Extension(point, name, entry.value, entry.dist.name, entry.dist.version)
        for name, entry in sorted(plugins.installed(kind).items())
    ]


def find(point: str, name: str) -> Extension:
    known = {extension.name: extension for extension in installed(point)}
    name = schemas.ALIASES.get(POINTS[point], {}).get(name, name)
    if name not in known:
        raise UsageError(f"there is no {point} '{name}'", hint=suggest(name, known))
    return known[name]


def packages() -> dict[str, list[Extension]]:
    """What each package other than this one provides."""
    found: dict[str, list[Extension]] = {}
    for extension in installed():
        if extension.package:
            found.setdefault(extension.package, []).append(extension)
    return dict(sorted(found.items()))


def provided_by(package: str) -> list[Extension]:
    known = packages()
    for name, provided in known.items():
        if _comparable(name) == _comparable(package):
            return provided
    raise UsageError(f"no plugin '{package}' is installed", hint=suggest(package, known))


def _comparable(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()
