"""The deployments of one run: started when first needed, and stopped from the outside in."""

from __future__ import annotations

import asyncio
import logging
import os
import re
from collections.abc import Mapping, Sequence

from streamflow.core import plugins
from streamflow.core.data import LOCAL, Filesystem, from_uri, to_uri
from streamflow.core.deployment import Connector, DeploymentContext, DeploymentSettings, Location, Target
from streamflow.core.errors import ConfigError, StreamFlowError
from streamflow.core.tasks import Background, settle
from streamflow.deployment.local import LocalConnector
from streamflow.deployment.local_files import LocalFilesystem, pass_over
from streamflow.store.format import FolderRow
from streamflow.store.writer import Recorder, fact

logger = logging.getLogger("streamflow")

HERE = Target(LOCAL)


def deploys(settings: DeploymentSettings) -> bool:
    """Whether each run creates one of its own."""
    if settings.external or settings.type == "local":
        return False
    kind = plugins.load("connectors", settings.type)
    return bool(kind.contained or kind.volatile)


class Deployments:
    def __init__(
        self, settings: Mapping[str, DeploymentSettings], context: DeploymentContext, recorder: Recorder
    ) -> None:
        self.settings = {LOCAL: DeploymentSettings(LOCAL, "local"), **settings}
        self.context = context
        self.local = LocalFilesystem()
        pass_over(os.path.dirname(context.local_workdir))
        self.folders: dict[tuple[Target, str], str] = {}
        """This run's work folder for each target and filesystem that it has used."""
        self.standing: set[str] = set()
        """Those that a runner of this run has begun to create, and none has removed."""
        self.destroyed: set[str] = set()
        """The filesystems that went with their deployments."""
        self._recorder = recorder
        self._background = Background()
        self._starts: dict[str, asyncio.Task[Connector]] = {}
        self._connectors: list[Connector] = []
        self._filesystems: dict[str, Filesystem] = {LOCAL: self.local}
        self._routes: dict[str, Target] = {}

    def remember(self, folders: Sequence[FolderRow], undeployed: Sequence[str]) -> None:
        """Learn from an earlier run's record how to reach the filesystems that it left data on."""
        for row in folders:
            name = from_uri(row.uri)[0]
            if row.deployment in self.settings and name not in undeployed:
                self._routes.setdefault(name, Target(row.deployment, row.service))
                self._recorder.put(row._replace(purpose="work" if row.uri.endswith(self.context.run_id) else "input"))

    async def start_eager(self) -> None:
        await settle(self.connector(name) for name, settings in self.settings.items() if not settings.lazy)

    async def connector(self, name: str) -> Connector:
        """Started. After a failed start, the next call tries again."""
        if name not in self._starts:
            self._starts[name] = self._background.start(self._start(self.settings[name]))
        return await asyncio.shield(self._starts[name])

    async def build(self, settings: DeploymentSettings) -> Connector:
        """Not started, though what it wraps is."""
        inner = (await self.locations(settings.wraps))[0] if settings.wraps else None
        kind = LocalConnector if settings.type == "local" else plugins.load("connectors", settings.type)
        connector: Connector = kind(settings, self.context, inner)
        return connector

    async def _start(self, settings: DeploymentSettings) -> Connector:
        try:
            connector = await self.build(settings)
            self._connectors.append(connector)
            is_new = settings.name not in self.standing
            if deploys(settings) and not self.context.visiting:
                self._note_standing(self.standing | {settings.name})
                await self._recorder.flush()
            try:
                await connector.start()
            except StreamFlowError:
                self._connectors.remove(connector)
                if untouched := is_new and connector.created_nothing:
                    self._note_standing(self.standing - {settings.name})
                await self._stop(connector, undeploy=not untouched)
                raise
        except StreamFlowError:
            del self._starts[settings.name]
            raise
        return connector

    async def locations(self, target: Target) -> Sequence[Location]:
        locations = await (await self.connector(target.deployment)).locations(target.service)
        if len(locations) < target.locations:
            raise ConfigError(
                f"deployment '{target.deployment}' has {len(locations)} location(s), and {target.locations} are needed",
                self.settings[target.deployment].source,
            )
        for location in locations:
            self._filesystems.setdefault(location.filesystem.name, location.filesystem)
        return locations

    async def filesystem(self, name: str) -> Filesystem | None:
        """None if no deployment of this run leads there."""
        if name not in self._filesystems and name in self._routes:
            await self.locations(self._routes[name])
        return self._filesystems.get(name)

    def workdir(self, target: Target, location: Location) -> str:
        """The target's, else the first down the `wraps` chain, else the connector's default."""
        link: Target | None = target
        while link:
            if workdir := link.workdir or self.settings[link.deployment].workdir:
                return workdir
            link = self.settings[link.deployment].wraps
        return location.workdir

    async def run_folder(self, target: Target, location: Location) -> str:
        key = (target, location.filesystem.name)
        if key not in self.folders:
            workdir = self.workdir(target, location)
            folder = await location.filesystem.make_folder(f"{workdir.rstrip('/')}/{self.context.run_id}")
            if variable := re.search(r"\$\{?[A-Z_]+\}?", workdir):
                logger.warning(
                    "%s in a `workdir` is not expanded: '%s' works in %s", variable[0], location.name, folder
                )
            self.record_folder(target, location, folder, "work")
            if workdir != self.context.local_workdir:  # After a crash, only that one is found without a record.
                await self._recorder.flush()
            self.folders[key] = folder
        return self.folders[key]

    def record_folder(self, target: Target, location: Location, path: str, purpose: str) -> None:
        uri = to_uri(path, location.filesystem.name)
        self._recorder.put(FolderRow(uri, target.deployment, target.service, purpose))

    async def local_folder(self) -> str:
        return await self.run_folder(HERE, (await self.locations(HERE))[0])

    def _volatile_filesystems(self) -> set[str]:
        """Those that undeploying destroys."""
        volatile = {connector.settings.name: connector for connector in self._connectors if connector.volatile}
        return {
            filesystem
            for target, filesystem in self.folders
            if (connector := volatile.get(target.deployment))
            and filesystem not in (LOCAL, connector.inner and connector.inner.filesystem.name)
        }

    async def stop(self, *, undeploy: bool) -> None:
        await self._background.cancel()
        if undeploy:
            self.destroyed = self._volatile_filesystems()
            self._recorder.put(fact("undeployed", sorted(self.destroyed)))
        # A resumed run may have had no more need of what the runner before it created.
        for name in sorted(self.standing - self._starts.keys()) if undeploy else ():
            try:
                self._connectors.append(await self.build(self.settings[name]))
            except StreamFlowError as error:
                self._warn_of(name, error)
        while self._connectors:
            await self._stop(self._connectors.pop(), undeploy=undeploy)

    async def _stop(self, connector: Connector, *, undeploy: bool) -> None:
        name = connector.settings.name
        try:
            await connector.stop(undeploy=undeploy)
        except StreamFlowError as error:
            self._warn_of(name, error)
        else:
            if undeploy and name in self.standing:
                self._note_standing(self.standing - {name})

    def _warn_of(self, name: str, error: StreamFlowError) -> None:
        can_clean = name in self.standing and self._recorder.folder
        advice = f"\n  To try again: streamflow clean {self.context.run_id}" if can_clean else ""
        logger.warning("Deployment '%s' could not be stopped: %s%s", name, error, advice)

    def _note_standing(self, names: set[str]) -> None:
        self.standing = names
        self._recorder.put(fact("standing", sorted(names)))
