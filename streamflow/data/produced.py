"""Telling what a finished job made from what merely passed through it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from streamflow.core.command import Staged
from streamflow.core.data import Filesystem, Node, to_uri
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

    def moved(self, filesystem: Filesystem, folder: str, outdir: str) -> JobOutputs:
        """A view in which `folder`, anywhere, stands for the job's `outdir`. What it claims counts as made too."""

        def to_host(path: str) -> str:
            return folder + self._to_host(path).removeprefix(outdir)

        view = JobOutputs(_Scanned(filesystem), filesystem.name, folder, to_host, [], self._artifacts)
        view.made = self.made
        return view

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


class _Scanned:
    """`JobFiles` for a folder that no connector has a manifest of."""

    def __init__(self, filesystem: Filesystem) -> None:
        self._filesystem = filesystem

    async def names(self, path: str) -> list[str] | None:
        (node,) = await self._filesystem.scan([path])
        return None if node is None or node.children is None else list(node.children)

    async def resolve(self, paths: Sequence[str]) -> list[str | None]:
        return [path if node else None for path, node in zip(paths, await self._filesystem.scan(paths), strict=True)]

    async def describe(self, path: str) -> Node:
        if node := (await self._filesystem.scan([path], hashed=True))[0]:
            return node
        raise ToolError(f"the output {path} has vanished")

    async def read(self, path: str, limit: int) -> bytes:
        return await self._filesystem.read(path, limit)


def _beneath(path: str, sources: dict[str, str]) -> str | None:
    """The location of `path`, if it is one of the staged paths or lies inside one."""
    outer = path
    while outer:
        if outer in sources:
            return sources[outer] + to_uri(path[len(outer) :]).removeprefix("file://")
        outer = outer.rpartition("/")[0]
    return None
