"""Carrying out a launch: wiring the parts together, evaluating, and winding down."""

from __future__ import annotations

import asyncio
import logging
import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

from streamflow.core import plugins
from streamflow.core.deployment import DeploymentContext
from streamflow.core.errors import StreamFlowError
from streamflow.core.tasks import Background
from streamflow.cwl.model import CommandLineTool
from streamflow.cwl.tool import Tool, fixed_requirement
from streamflow.data.delivery import Delivery
from streamflow.deployment.manager import HERE, Deployments
from streamflow.engine.context import Context, EngineOptions
from streamflow.engine.evaluation import Evaluator
from streamflow.engine.jobs import Jobs
from streamflow.engine.plan import dependencies
from streamflow.engine.tally import Tally
from streamflow.recovery.checkpoint_manager import DummyCheckpointManager
from streamflow.recovery.failure_manager import DummyFailureManager
from streamflow.runs import folders, history, inputs, opening
from streamflow.runs.closing import Closing
from streamflow.runs.control import Control, Progress
from streamflow.runs.launch import Launch
from streamflow.runs.outcome import Run
from streamflow.store.writer import DatabaseRecorder, Recorder

logger = logging.getLogger("streamflow")


def execute(launch: Launch, control: Control) -> Run:
    """Raises StreamFlowError if the run is refused. Once it has begun, it returns however it ends."""
    launch.refuse_operations()
    launch.check_outdir()
    return control.drive(Session(launch, control).run())


def validate(launch: Launch) -> None:
    """Check the inputs, if there are any, and run nothing."""
    if launch.definition.inputs or launch.definition.settings_file:
        control = Control()
        control.drive(Session(replace(launch, records=None), control).validate())


class Session:
    """One runner's work on a run. A resumed run has had several."""

    def __init__(self, launch: Launch, control: Control) -> None:
        self._launch = launch
        self._control = control
        header, definition, settings = launch.header, launch.definition, launch.code.settings
        self._dry = launch.options.dry_run
        recorded = launch.records and not self._dry
        self._recorder = DatabaseRecorder(f"{launch.records}/{header.id}") if recorded else Recorder()
        place = DeploymentContext(header.id, settings.local_workdir, definition.cores, definition.memory)
        self._deployments = Deployments(settings.deployments, place, self._recorder)
        if launch.resumed and recorded:
            self._deployments.standing = set(launch.resumed.fact("standing", [])) & settings.deployments.keys()
        options = EngineOptions(
            on_error="continue" if self._dry else definition.on_error,  # type: ignore[arg-type]
            env=definition.env,
            tmpdir_prefix=launch.options.tmpdir_prefix,
            session=header.session,
            dry_run=self._dry,
            drop_intermediates=settings.drop_intermediates and not self._dry,
        )
        tally = Tally((leaf.path for leaf in launch.code.root.leaves), self._recorder)
        self._context = context = Context(self._deployments, self._recorder, launch.secrets, tally, options)
        context.checkpoint_manager, context.failure_manager = (
            DummyCheckpointManager(context),
            DummyFailureManager(context),
        )
        self._delivery = Delivery(context.data, header.outdir, launch.records, disposable=not launch.records)
        self._jobs = Jobs(context, history.load_jobs(launch), dependencies(launch.code.root))
        self._evaluator = Evaluator(context, self._jobs)
        self._watcher = Background()
        self._begun = False

    async def validate(self) -> None:
        try:
            await inputs.bind(self._launch, self._context, connect=False)
        except StreamFlowError as error:
            raise self._redacted(error) from None
        finally:
            await self._context.data.background.cancel()
            await self._remove_work()

    async def run(self) -> Run:
        context, control = self._context, self._control
        work = asyncio.create_task(self._work())
        context.abort = lambda: work.cancelling() or work.cancel()

        def stop() -> None:
            context.leaving_jobs = control.request == "interrupted" and self._recorder.folder is not None
            context.scheduler.close()
            context.abort()

        logger.addFilter(context.secrets)
        try:
            with control.listening(stop):
                await asyncio.wait([work])
                error = None if work.cancelled() else work.exception()
                outputs = None if work.cancelled() or error else work.result()
                if self._begun and isinstance(error, StreamFlowError):
                    context.fail(error, str(error))
                    error = None
                await self._wind_down(succeeded=outputs is not None)
                await self._watcher.cancel()
            closing = Closing(self._launch.header, context, self._jobs, control)
            run = closing.conclude(outputs, error, self._evaluator.finished_outputs, self._delivery)
            run.record = self._recorder.folder if self._begun else None
        finally:
            logger.removeFilter(context.secrets)
        if error:
            raise self._redacted(error) if isinstance(error, StreamFlowError) else error
        return run

    def _redacted(self, error: StreamFlowError) -> StreamFlowError:
        redact = self._launch.secrets.redact
        error.message, error.hint = redact(error.message), error.hint and redact(error.hint)
        error.args = (error.message,)
        return error

    async def _work(self) -> dict[str, Any] | None:
        launch, context = self._launch, self._context
        history.load_data(launch, context)
        if not self._dry:
            self._load_managers()
        values = await inputs.bind(launch, context)
        if launch.resumed or launch.header.verb in ("rerun", "recover"):
            await inputs.check_unchanged(launch, context, values)
        if not (self._dry or launch.source or launch.resumed):
            await self._check_images()
            await self._check_sizes()
        opening.open_record(launch, self._recorder, values, map(self._jobs.step_row, launch.code.root.leaves))
        self._recorder.start(self._control.stop)
        self._begun = True
        progress = Progress(launch.header, self._recorder.folder, context.tally, context.data.transfers)
        if self._control.watch:
            self._watcher.start(self._control.watch(progress))
            await asyncio.sleep(0)  # Let it have the first word.
        if launch.resumed:
            await self._end_local_orphans()
        if not self._dry:
            self._jobs.end_abandoned()
            await self._deployments.start_eager()
        outputs = await self._evaluator.run(launch.code.root, values, self._fetch)
        if outputs is not None and not self._dry:
            await self._delivery.commit()
        return outputs

    def _load_managers(self) -> None:
        context, settings = self._context, self._launch.code.settings
        if chosen := settings.checkpoint_manager:
            context.checkpoint_manager = plugins.load("checkpoint_managers", chosen.type)(context, **chosen.config)
        if chosen := settings.failure_manager:
            context.failure_manager = plugins.load("failure_managers", chosen.type)(context, **chosen.config)

    async def _check_images(self) -> None:
        """Those of this machine now, and the others when their deployment is first used."""
        unchecked = self._context.unchecked_images
        for leaf in self._launch.code.root.leaves:
            needs_image = isinstance(leaf.process, CommandLineTool) and "DockerRequirement" in leaf.process.requirements
            if needs_image and len(leaf.binding.targets) == 1:
                unchecked.setdefault(leaf.binding.targets[0], []).append(leaf)
        if HERE in unchecked:
            await self._context.check_images(HERE, (await self._deployments.locations(HERE))[0])

    async def _check_sizes(self) -> None:
        """A step that is sure to come, and is too large for this machine, should not fail hours into the run."""
        for leaf in self._launch.code.root.certain_leaves() if self._launch.definition.on_error != "continue" else ():
            if list(leaf.binding.targets) == [HERE] and (resources := fixed_requirement(leaf.process)):
                await self._context.scheduler.check_fit(leaf.path, HERE, resources)

    async def _end_local_orphans(self) -> None:
        record = self._launch.resumed
        if record and record.header.status == "interrupted":
            here = (await self._deployments.locations(HERE))[0]
            await folders.end_local_jobs(record, here)
            if any(isinstance(leaf.tool, Tool) and leaf.tool.image for leaf in self._launch.code.root.leaves):
                await self._context.containers.sweep(here)

    async def _fetch(self, outputs: dict[str, Any]) -> dict[str, Any]:
        data = self._context.data
        if self._dry:
            await data.availability.ensure(await data.find_in(outputs), data.artifacts.epoch, waited=False)
        else:
            await self._delivery.fetch(outputs)
        return outputs

    async def _wind_down(self, *, succeeded: bool) -> None:
        context, control = self._context, self._control
        context.scheduler.close()
        if self._begun:
            if not (control.request or succeeded or context.options.on_error == "abort"):
                await self._until_stopped(self._jobs.background.wait())
            await self._jobs.conclude(complete=succeeded, stopped=control.request is not None)
        await self._until_stopped(context.checkpoint_manager.close())
        await context.failure_manager.close()
        await context.scheduler.stop()
        await context.data.background.cancel()
        with suppress(StreamFlowError):
            await self._delivery.discard()
        if not self._recorder.folder and (succeeded or self._dry or not context.failures):
            await self._remove_work()
        # What a resume will want to adopt is left up, as is all that a refused resume merely connected to.
        keep = (context.leaving_jobs and not succeeded) or bool(self._launch.resumed and not self._begun)
        await self._deployments.stop(undeploy=not keep)

    async def _until_stopped(self, work: Any) -> None:
        """Await `work`, unless the run is told to stop: then it gets only a moment."""
        task = asyncio.ensure_future(work)
        loop = asyncio.get_running_loop()
        self._context.abort = lambda: loop.call_later(1, task.cancel)
        if self._control.request:
            self._context.abort()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    async def _remove_work(self) -> None:
        """With no record, nothing could ever find these files again."""
        used, self._deployments.folders = self._deployments.folders, {}
        for (_, name), folder in used.items():
            with suppress(StreamFlowError):
                if filesystem := await self._deployments.filesystem(name):
                    await filesystem.remove([folder])
        if not self._launch.code.settings.file:
            with suppress(OSError):
                os.rmdir(self._launch.code.settings.local_workdir)
