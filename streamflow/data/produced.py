"""Telling what a finished job made from what merely passed through it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from streamflow.core.command import Staged
from streamflow.core.data import Node, to_uri
from streamflow.core.deployment import JobFiles
from streamflow.core.errors import ToolError
from streamflow.data.artifacts import Artifacts


class JobOutputs:
    """Implements `core.data.Produced`, and remembers what was claimed."""

    def __init__(
        self,
        files: JobFiles,
        filesystem: str,
        folder: str,
        to_host: Callable[[str], str],
        staging: Sequence[Sequence[Staged]],
        artifacts: Artifacts,
    ) -> None:
        """`staging` still has locations as its sources. `to_host` translates a path that a container saw."""
        self.made: dict[str, Node] = {}
        self._files = files
        self._filesystem = filesystem
        self._folder = folder
        self._to_host = to_host
        self._staging = staging
        self._artifacts = artifacts
        self._links: dict[str, str] | None = None
        self._real_links: dict[str, str] | None = None

    async def names(self, path: str) -> list[str] | None:
        return await self._files.names(self._to_host(path))

    async def read(self, path: str, limit: int) -> bytes:
        return await self._files.read(self._to_host(path), limit)

    async def claim(self, path: str) -> tuple[str, Node] | None:
        path = os.path.normpath(self._to_host(path))
        (real,) = await self._files.resolve([path])
        if real is None:
            return None
        if f"{real}/".startswith(f"{self._folder}/"):
            location = to_uri(real, self._filesystem)
            if location not in self.made:
                self.made[location] = await self._files.describe(real)
            return location, self.made[location]
        source = _beneath(path, self._staged()) or _beneath(real, await self._really_staged())
        if source is None:
            raise ToolError(f"the output {path} leads to {real}, which is neither in the job's folder nor an input")
        if artifact := self._artifacts.get(source):
            return source, artifact.node
        return source, await self._files.describe(real)

    def _staged(self) -> dict[str, str]:
        if self._links is None:
            self._links = {e.path: e.source for group in self._staging for e in group if e.kind == "link"}
        return self._links

    async def _really_staged(self) -> dict[str, str]:
        """For a link that the tool made itself, which only the end of the chain can identify."""
        if self._real_links is None:
            real = await self._files.resolve(list(self._staged()))
            self._real_links = {path: s for path, s in zip(real, self._staged().values(), strict=True) if path}
        return self._real_links


def _beneath(path: str, sources: dict[str, str]) -> str | None:
    """The location of `path`, if it is one of the staged paths or lies inside one."""
    outer = path
    while outer:
        if outer in sources:
            return sources[outer] + to_uri(path[len(outer) :]).removeprefix("file://")
        outer = outer.rpartition("/")[0]
    return None
