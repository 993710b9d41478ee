"""The file behind a tool's `baseCommand`: a user's own script is as much the tool's body as its document is."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from streamflow.core.data import LOCAL
from streamflow.core.data import Node as FileNode
from streamflow.core.deployment import Location, Target
from streamflow.core.errors import TransferError
from streamflow.core.tasks import Background
from streamflow.cwl.tool import Tool
from streamflow.deployment.manager import Deployments
from streamflow.engine.plan import Node

Program = tuple[str | None, ...]
"""Deployment, service, location, PATH (if the job sets one) and the digests of program and scripts as one text."""


class Found(NamedTuple):
    paths: list[str]
    """Of the program and its scripts."""
    program: Program
    stamps: list[str | None]


def _stamps(nodes: Sequence[FileNode | None]) -> list[str | None]:
    return [node.stamp() if node else None for node in nodes]


class Programs:
    def __init__(self, deployments: Deployments, background: Background) -> None:
        self._deployments = deployments
        self._background = background
        self._found: dict[tuple[Location, tuple[str, ...], str | None], asyncio.Task[Found | None]] = {}

    async def find(self, location: Location, names: tuple[str, ...], search_path: str | None) -> Found | None:
        """The files are hashed once for each location. On this machine, where looking is free, again if edited."""
        key = (location, names, search_path)
        if key not in self._found:
            self._found[key] = self._background.start(self._find(*key))
        task = self._found[key]
        try:
            found = task.result() if task.done() else await asyncio.shield(task)
        except Exception:
            self._found.pop(key, None)
            raise
        here = location.filesystem.name == LOCAL
        if found and here and found.stamps != _stamps(await location.filesystem.scan(found.paths)):
            self._found[key] = task = self._background.start(self._find(*key))
            return await asyncio.shield(task)
        return found

    async def _find(self, location: Location, names: tuple[str, ...], search_path: str | None) -> Found | None:
        path = await location.connector.find_program(location, names[0], {"PATH": search_path} if search_path else {})
        if not path:
            return None
        paths = [path, *names[1:]]
        try:
            nodes = await location.filesystem.scan(paths, hashed=True)
        except TransferError:  # A program may be executable and yet unreadable.
            return None
        digests = " ".join(node.digest() if node else "-" for node in nodes)
        program = (location.connector.settings.name, location.service, location.name, search_path, digests)
        return Found(paths, program, _stamps(nodes))

    async def changed(self, node: Node, recorded: Sequence[str | None]) -> str | None:
        """A program's path, if the place where a job once ran now has another file there."""
        deployment, service, name, search_path, digests = recorded
        if deployment not in self._deployments.settings or not (isinstance(node.tool, Tool) and node.tool.programs):
            return None
        if not any(target.deployment == deployment for target in node.binding.targets):
            return None  # The step has been bound elsewhere, perhaps because that host is gone.
        for location in await self._deployments.locations(Target(str(deployment), service)):
            if location.name == name and (found := await self.find(location, node.tool.programs, search_path)):
                versions = zip(found.paths, str(found.program[-1]).split(), str(digests).split(), strict=False)
                return next((path for path, now, then in versions if now != then), None)
        return None
