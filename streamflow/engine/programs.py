"""The file behind a tool's `baseCommand`: a user's own script is as much the tool's body as its document is."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from streamflow.core.deployment import Location, Target
from streamflow.core.errors import TransferError
from streamflow.core.tasks import Background
from streamflow.cwl.tool import Tool
from streamflow.deployment.manager import Deployments
from streamflow.engine.plan import Node

Program = tuple[str | None, ...]
"""Deployment, service, location, PATH (if the job sets one) and digest."""


class Programs:
    def __init__(self, deployments: Deployments, background: Background) -> None:
        self._deployments = deployments
        self._background = background
        self._found: dict[tuple[Location, str, str | None], asyncio.Task[tuple[str, Program] | None]] = {}

    async def find(self, location: Location, name: str, search_path: str | None) -> tuple[str, Program] | None:
        """The program's path and description. It is hashed once for each location."""
        key = (location, name, search_path)
        if key not in self._found:
            self._found[key] = self._background.start(self._find(*key))
        task = self._found[key]
        try:
            return task.result() if task.done() else await asyncio.shield(task)
        except Exception:
            self._found.pop(key, None)
            raise

    async def _find(self, location: Location, name: str, search_path: str | None) -> tuple[str, Program] | None:
        path = await location.connector.find_program(location, name, {"PATH": search_path} if search_path else {})
        try:
            node = (await location.filesystem.scan([path], hashed=True))[0] if path else None
        except TransferError:  # A program may be executable and yet unreadable.
            return None
        if not (path and node):
            return None
        return path, (location.connector.settings.name, location.service, location.name, search_path, node.digest())

    async def changed(self, node: Node, recorded: Sequence[str | None]) -> str | None:
        """The program's path, if the place where a job once ran now has another file there."""
        deployment, service, name, search_path, digest = recorded
        if deployment not in self._deployments.settings or not (isinstance(node.tool, Tool) and node.tool.program):
            return None
        if not any(target.deployment == deployment for target in node.binding.targets):
            return None  # The step has been bound elsewhere, perhaps because that host is gone.
        for location in await self._deployments.locations(Target(str(deployment), service)):
            if location.name == name and (found := await self.find(location, node.tool.program, search_path)):
                return found[0] if found[1][-1] != digest else None
        return None
