"""The parts of a run that the engine works with."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from streamflow.core.data import DataLocation
from streamflow.core.deployment import Location, Target
from streamflow.core.errors import StreamFlowError
from streamflow.core.recovery import CheckpointManager, FailureManager
from streamflow.core.secrets import Secrets
from streamflow.cwl.tool import Tool
from streamflow.data.manager import DataManager
from streamflow.deployment.manager import Deployments
from streamflow.engine.identity import Identity
from streamflow.engine.plan import Node
from streamflow.engine.programs import Programs
from streamflow.engine.scheduler import Scheduler
from streamflow.engine.tally import Tally
from streamflow.store.writer import Recorder

if TYPE_CHECKING:
    from streamflow.deployment.containers.wrapping import Containers

logger = logging.getLogger("streamflow")

OnError = Literal["stop", "continue", "abort"]


@dataclass(frozen=True, slots=True)
class EngineOptions:
    on_error: OnError = "stop"
    env: Mapping[str, str] = field(default_factory=dict)
    tmpdir_prefix: str | None = None
    session: int = 1
    dry_run: bool = False
    drop_intermediates: bool = False


class Context:
    """Also the `RecoveryContext` that the managers get."""

    checkpoint_manager: CheckpointManager
    failure_manager: FailureManager

    def __init__(
        self, deployments: Deployments, recorder: Recorder, secrets: Secrets, tally: Tally, options: EngineOptions
    ) -> None:
        self.deployments = deployments
        self.recorder = recorder
        self.secrets = secrets
        self.tally = tally
        self.options = options
        self.data = DataManager(deployments, recorder, options.session)
        self.scheduler = Scheduler(deployments)
        self.identity = Identity(self.data, secrets, recorder)
        self.programs = Programs(deployments, self.data.background)
        self.failures: list[StreamFlowError] = []
        self.first_report: str | None = None
        self.unchecked_images: dict[Target, list[Node]] = {}
        """The steps that require an image and have only one target, until a job goes there."""
        self.recovering: set[str] = set()
        self.leaving_jobs = False
        """The runner was told to go, and jobs that can outlive it are left running for a resume."""
        self.abort: Callable[[], object] = lambda: None
        self._containers: Containers | None = None

    @property
    def run_id(self) -> str:
        return self.deployments.context.run_id

    @property
    def containers(self) -> Containers:
        if self._containers is None:
            from streamflow.deployment.containers.wrapping import Containers

            self._containers = Containers(self.deployments.context)
        return self._containers

    async def check_images(self, target: Target, location: Location) -> None:
        """An image that a step requires there, with no engine to run it, should not be found out hours into the run."""
        for leaf in self.unchecked_images.get(target, ()):
            assert isinstance(leaf.tool, Tool) and leaf.tool.image
            await self.containers.engine_for(location, leaf.tool.image, leaf.container)
        self.unchecked_images.pop(target, None)

    def is_recovering(self, job_name: str) -> bool:
        return job_name in self.recovering

    async def copy(self, data: DataLocation, folder: str) -> str:
        return await self.data.copy_here(data, folder)

    async def offer(self, data: DataLocation, path: str) -> bool:
        return await self.data.offer(data, path)

    def fail(self, error: StreamFlowError, report: str) -> None:
        """Something has failed for good."""
        # The jobs of a scatter tend to fail alike, and all at once when their location does.
        if any(error.summary == earlier.summary for earlier in self.failures[-8:]):
            report = report.partition("\n")[0]
        logger.error("%s", report)
        self.first_report = self.first_report or report
        self.failures.append(error.with_traceback(None))
        if self.options.on_error != "continue":
            self.scheduler.close()
        if self.options.on_error == "abort":
            self.abort()
