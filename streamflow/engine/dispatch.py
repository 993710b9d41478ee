"""Getting a job to a location: its inputs first, then a target with room, then the attempt itself."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from streamflow.core import plugins
from streamflow.core.deployment import DeploymentSettings, Target
from streamflow.core.errors import ConfigError, JobLostError, LocationError, StreamFlowError, TransferError
from streamflow.core.placement import BindingFilter
from streamflow.cwl.tool import Tool
from streamflow.engine.attempts import UNFINISHED, clear_away, kill, target_of
from streamflow.engine.context import Context
from streamflow.engine.execution import Executor, Finished
from streamflow.engine.identity import Port, canonical_json, digest_of
from streamflow.engine.scheduler import Halted, Lease, Request
from streamflow.engine.staging import Stager
from streamflow.engine.state import JobState
from streamflow.store.format import AttemptRow

_SECOND_LOOKS = 3
_LONGEST_KILL_GAP = 10
_KILL_WAIT = 10
"""Seconds for which a job waits for the end of its outdated attempt, which may be taking its room."""


def setting_of(target: Target, deployments: Mapping[str, DeploymentSettings], env: Mapping[str, str]) -> str:
    """A digest of the image, template and `--env` that a job gets there. Empty if there are none."""
    config = deployments[target.deployment].config
    service = config.get("services", {}).get(target.service) or {}
    details = [config.get("image"), service.get("template") or config.get("template"), dict(env)]
    return digest_of(canonical_json(details))[:12] if any(details) else ""


class Dispatcher:
    def __init__(self, context: Context, set_status: Callable[[JobState, str], None]) -> None:
        self._context = context
        self._stager = Stager(context.data, context.options.session)
        self._executor = Executor(context, self._stager, set_status)
        self._filters: dict[str, list[BindingFilter]] = {}
        self._settings: dict[Target, str] = {}
        self.abandoned: list[AttemptRow] = []

    async def run(self, job: JobState, ports: Mapping[str, Port], *, waited: bool) -> tuple[Finished, str] | None:
        """Make one attempt, or see an earlier one through. Returns its result, and the setting that it ran under.

        Returns None if the job was to make lost outputs again, and they turned up while it waited for room.
        """
        context, tool = self._context, job.node.tool
        assert isinstance(tool, Tool)
        if context.options.dry_run:
            await self._stager.ensure(ports, context.data.artifacts.epoch, waited=waited)
            raise Halted
        targets = await self._targets(job) if job.node.binding.filters else job.node.binding.targets
        resources = tool.resources(job.inputs)
        request = Request(
            job.name, job.node.path, targets, resources, job.indices, lambda: self._stager.bytes_held(ports)
        )
        request.retries = len(job.causes)
        while True:
            lease, epoch = await self._take_room(job, ports, request, waited=waited)
            orphan, location = _orphan(job), lease.locations[0]
            try:
                if job.lost and await context.data.availability.have_returned(job.lost):
                    return None
                if orphan and orphan.location == location.name:
                    try:
                        finished = await self._executor.adopt(job, orphan, lease, resources)
                    except JobLostError:
                        await clear_away(context, orphan)
                        continue  # It died while nobody was watching, and that has been paid for if it had to be.
                else:
                    if orphan:
                        job.last_attempt = None
                        self.abandon(orphan)
                    await context.check_images(lease.pool.target, location)
                    finished = await self._executor.execute(job, ports, lease, resources, epoch)
                return finished, self._setting(lease.pool.target)
            except (JobLostError, LocationError, TransferError) as error:
                # Before the room is given to the next job, which would meet the same fault.
                context.data.artifacts.epoch += 1
                context.scheduler.suspect(location, error)
                raise
            finally:
                context.scheduler.release(lease)

    async def _take_room(
        self, job: JobState, ports: Mapping[str, Port], request: Request, *, waited: bool
    ) -> tuple[Lease, int]:
        context = self._context
        if orphan := _orphan(job):
            if orphan.key != job.key or orphan.status == "abandoned":
                job.last_attempt = None
                await asyncio.wait([self.abandon(orphan)], timeout=_KILL_WAIT)
            elif lease := await context.scheduler.reclaim(request, target_of(orphan), orphan.location):
                return lease, context.data.artifacts.epoch
        looks = 0
        while True:
            # No room is held here, because a lost input's producer will need some.
            epoch = context.data.artifacts.epoch
            await self._stager.ensure(ports, epoch, waited=waited)
            lease = await context.scheduler.acquire(request)
            looks += 1
            if epoch == context.data.artifacts.epoch or looks > _SECOND_LOOKS:
                return lease, epoch
            context.scheduler.release(lease)  # Something failed while it waited, and may have taken its inputs.

    def abandon(self, row: AttemptRow) -> asyncio.Task[None]:
        """Have an attempt killed as soon as its location answers, since another is about to take its place."""

        async def persist() -> None:
            for gap in (min(2**tries, _LONGEST_KILL_GAP) for tries in itertools.count()):
                with suppress(StreamFlowError):
                    await kill(self._context, row)
                    self.abandoned.remove(row)
                    return
                await asyncio.sleep(gap)

        self._context.recorder.put(row._replace(status="abandoned"))
        self.abandoned.append(row)
        return self._context.data.background.start(persist())

    async def _targets(self, job: JobState) -> Sequence[Target]:
        binding = job.node.binding
        if binding.path not in self._filters:
            self._filters[binding.path] = [plugins.load("binding_filters", f.type)(**f.config) for f in binding.filters]
        targets = binding.targets
        for binding_filter in self._filters[binding.path]:
            targets = await binding_filter.get_targets(job.view(), targets)
        if not targets:
            raise ConfigError("the binding's filters leave it no target", binding.source, "Add a rule that matches it.")
        return targets

    def _setting(self, target: Target) -> str:
        if target not in self._settings:
            self._settings[target] = setting_of(target, self._context.deployments.settings, self._context.options.env)
        return self._settings[target]


def _orphan(job: JobState) -> AttemptRow | None:
    """The job's last attempt, if that may still be running."""
    return job.last_attempt if job.last_attempt and job.last_attempt.status in UNFINISHED else None
