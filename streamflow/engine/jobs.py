"""The job loop: reuse a result or make one, retry on failure, and make it again if it is lost."""

from __future__ import annotations

import asyncio
import json
import logging
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from streamflow.core.data import LOCAL, DataLocation
from streamflow.core.errors import DataLostError, RecoverableError, StreamFlowError
from streamflow.core.tasks import Background, settle
from streamflow.core.values import entries
from streamflow.core.workflow import JobToken, Step, Token
from streamflow.cwl.tool import Tool
from streamflow.data.artifacts import Artifact, Superseded
from streamflow.data.manager import Retry
from streamflow.engine.attempts import UNFINISHED, clear_away, end_orphan, failure_report
from streamflow.engine.context import Context
from streamflow.engine.dispatch import Dispatcher
from streamflow.engine.execution import Finished, earlier_exhaustion
from streamflow.engine.identity import Body, Port, inputs_text, job_key
from streamflow.engine.intermediates import Intermediates
from streamflow.engine.plan import Node, secret_inputs
from streamflow.engine.ports import send_to_bound_ports
from streamflow.engine.results import PassThrough, Result
from streamflow.engine.reuse import History, Reuse
from streamflow.engine.scheduler import Halted
from streamflow.engine.state import Budget, JobState, Stop
from streamflow.store.format import AttemptRow, JobRow, StepRow

logger = logging.getLogger("streamflow")


class Jobs:
    """Jobs outlive the evaluation that asked for them: the next one finds them here, finished or still running."""

    def __init__(self, context: Context, history: History, needs: Mapping[str, list[str]]) -> None:
        self.all: dict[str, JobState] = {}
        self.evaluation = 0
        self.stale = asyncio.Event()
        """A job ran again and gave something else, so the workflow has to be evaluated anew."""
        self.background = Background()
        self.intermediates = Intermediates(context.data) if context.options.drop_intermediates else None
        self._context = context
        self._needs = {path: (position, needs[path]) for position, path in enumerate(needs)}
        self._steps: dict[Node, tuple[Body, set[str]]] = {}
        self.settings_reused: dict[Node, set[str]] = {}
        """The deployment details under which each step's reused results were made."""
        self._reuse = Reuse(history, context.data, context.programs)
        self._dispatcher = Dispatcher(context, self._set_status)
        self._pass_through = PassThrough()
        self._roll_back = self._remake  # One bound method for all jobs to hold.
        self._inputs_texts: dict[JobState, str] = {}
        context.data.retry_policy = self._retry_policy

    def end_abandoned(self) -> None:
        """Go on trying to kill what earlier runners could not."""
        for row in self._reuse.history.abandoned:
            self._dispatcher.abandon(row)

    async def run(
        self, node: Node, name: str, indices: tuple[int, ...], twins: tuple[int, ...], inputs: dict[str, Any]
    ) -> dict[str, Any]:
        """The outputs of the job for these bound inputs. Raises Halted if there will be none."""
        context = self._context
        body, secret = self._steps.get(node) or await self._first_job_of(node)
        for port in secret:
            context.secrets.add(inputs[port])
        ports = await context.identity.examine(inputs)
        if self.intermediates:
            self.intermediates.use(artifact for port in ports.values() for artifact in port.artifacts)
        key = job_key(body, inputs, ports, twins)
        job = earlier = self.all.get(name)
        if job is None or job.key != key:
            job = self.all[name] = JobState(name, inputs, node=node, key=key, indices=indices, rollback=self._roll_back)
        job.evaluation = self.evaluation
        if job.task is None:
            job.inputs = inputs  # The same content as before, but perhaps in files that were made since.
        if job.result is None:
            if job.task is None and job.status != "failed":
                job.task = self.background.start(self._obtain(job, None if job is earlier else earlier, body, ports))
            if job.task:
                await asyncio.shield(job.task)
            if job.result is None:
                raise Halted
        return self._pass_through.fit(job.result, inputs)

    async def _first_job_of(self, node: Node) -> tuple[Body, set[str]]:
        body = await self._context.identity.body(node)
        if node not in self._steps:
            self._steps[node] = body, secret_inputs(node.process)
            self._context.recorder.put(self.step_row(node, body.parts))
        return self._steps[node]

    def step_row(self, node: Node, parts: Mapping[str, str] | None = None) -> StepRow:
        position, needs = self._needs[node.path]
        return StepRow(node.path, position, json.dumps(parts), json.dumps(needs))

    async def _obtain(self, job: JobState, replaced: JobState | None, body: Body, ports: dict[str, Port]) -> Stop:
        context = self._context
        own = self._reuse.restore(job) if job.status is None else None
        if replaced:
            await self._retire(replaced)
            job.attempts, job.causes, job.last_attempt = replaced.attempts, replaced.causes, replaced.last_attempt
        job.exhausted = job.exhausted or earlier_exhaustion(job.last_attempt)
        self._inputs_texts[job] = inputs_text(ports)
        try:
            found = await self._reuse.find(job, own, body, ports)
        except StreamFlowError as error:
            self._end(job, error)
            return Halted
        if found is None:
            return await self._work(job, body, ports)
        job.result = Result.load(found.result, found.row.origin or "", job, context.data.artifacts, context.secrets)
        if self.intermediates:
            self.intermediates.note(job.result.made, ports)
        if not found.own and job.result.setting is not None:
            self.settings_reused.setdefault(job.node, set()).add(job.result.setting)
        made_here = job.result.origin.startswith(context.run_id)
        self._set_status(job, "succeeded" if made_here else "reused")
        self._end(job)
        return None

    async def _retire(self, job: JobState) -> None:
        """The workflow no longer has this job: its inputs are not what they were."""
        if task := job.task:
            if not task.cancelling():
                task.cancel()
            await asyncio.wait([task])
        if job.status:
            self._context.tally.add(job.node.path, job.status, -1)
        job.status = "superseded"

    async def _remake(self, job: JobState, lost: Artifact) -> None:
        if job.status == "superseded":
            raise Superseded
        if job.status in ("failed", "planned"):
            raise Halted
        job.lost = [*job.lost, lost] if lost not in job.lost else job.lost
        task = job.task = job.task or self.background.start(self._make_again(job, lost))
        await asyncio.wait([task])  # Unlike a plain await, it neither cancels the task nor is cancelled with it.
        if stop := Superseded if task.cancelled() else task.result():
            raise stop

    async def _make_again(self, job: JobState, lost: Artifact) -> Stop:
        context = self._context
        ports = await context.identity.examine(job.inputs)
        self._inputs_texts[job] = inputs_text(ports)
        cause = DataLostError(f"its output {lost.name} was lost from {lost.home.filesystem}, or was changed")
        # Only a loss during the run is a failure. What was cleaned up earlier is simply made again.
        dropped = self.intermediates and self.intermediates.was_dropped(lost)
        if not job.executed:
            job.reason = f"its output {lost.name} is needed, and is gone or changed"
        return await self._work(job, self._steps[job.node][0], ports, cause if job.executed and not dropped else None)

    async def _work(self, job: JobState, body: Body, ports: dict[str, Port], cause: Exception | None = None) -> Stop:
        context = self._context
        waited, settled = cause is not None, job.status if job.result else "cancelled"
        try:
            while True:
                self._set_status(job, "waiting", record=cause is not None)
                if cause:
                    await self._recover(job, job.node.path, cause)
                    context.tally.add(job.node.path, "retried")
                if job.last_attempt and job.last_attempt.status not in UNFINISHED and not context.scheduler.closed:
                    await clear_away(context, job.last_attempt)
                try:
                    if not isinstance(job.node.tool, Tool):
                        await self._succeed(job, body, ports, await self._evaluate(job), None)
                    elif ran := await self._dispatcher.run(job, ports, waited=waited):
                        await self._succeed(job, body, ports, *ran)
                    else:
                        self._set_status(job, settled or "succeeded")
                    break
                except StreamFlowError as error:
                    cause, waited = error, True
                    ports = await context.identity.examine(job.inputs)
        except StreamFlowError as error:
            self._end(job, error)
            return Halted
        except (Halted, Superseded, asyncio.CancelledError) as stop:
            if isinstance(stop, Superseded):
                self.stale.set()
            left_running = job.last_attempt and job.last_attempt.status in UNFINISHED and context.leaving_jobs
            if not left_running:
                self._set_status(job, "planned" if context.options.dry_run else settled or "cancelled")
            self._end(job)
            if isinstance(stop, asyncio.CancelledError):
                raise
            return type(stop)
        self._end(job)
        return None

    async def _evaluate(self, job: JobState) -> Finished:
        assert not isinstance(job.node.tool, Tool)
        if self._context.scheduler.closed:
            raise Halted
        started = time.time()
        job.attempts += 1
        outputs = await job.node.tool.run(job.inputs, self._context.data)
        ended = time.time()
        row = AttemptRow(job.name, job.attempts, "", job.key, "succeeded", LOCAL, "", started, started, ended, "{}")
        self._context.recorder.put(row)
        return Finished(outputs, {}, ended - started)

    async def _recover(self, budget: Budget, step: str, error: Exception) -> None:
        context = self._context
        context.recovering.add(budget.name)
        try:
            await context.failure_manager.recover(budget.view(), Step(step), error)
        except StreamFlowError:
            raise
        except Exception as refusal:
            raise StreamFlowError(f"{error}\n  The failure manager gave up: {refusal!r}") from refusal
        if not isinstance(error, RecoverableError):
            raise error
        budget.causes += (context.secrets.redact(error.summary),)
        context.data.artifacts.epoch += 1
        if isinstance(budget, JobState):
            self._set_status(budget, "waiting")

    def _retry_policy(self, name: str) -> Retry:
        async def retry(budget: Budget, error: RecoverableError) -> None:
            try:
                await self._recover(budget, "/", error)
            finally:
                self._context.recovering.discard(name)

        return partial(retry, Budget(name, {}))

    async def _succeed(
        self, job: JobState, body: Body, ports: dict[str, Port], finished: Finished, setting: str | None
    ) -> None:
        context = self._context
        artifacts = context.data.artifacts
        made: list[Artifact] = []
        foreign: list[str] = []
        # In sorted order a directory comes before the files in it, which then need no artifacts of their own.
        for location in sorted({entry["location"] for entry in entries(finished.outputs) if "location" in entry}):
            if (outer := artifacts.enclosing(location)) and outer.producer is job and outer in made:
                continue
            if location in finished.made:
                made.append(artifacts.add(location, finished.made[location], job))
            else:
                foreign.append(location)
        borrowed = self._pass_through.trace(await context.data.find(foreign), job.inputs) if foreign else None
        # A file that only an expression names is in neither the body nor the inputs, and yet the result rests on it.
        if staged := [e.source for e in finished.staged if e.kind in ("link", "copy") and e.source not in body.files]:
            external = [artifact for artifact in await context.data.find(staged) if not artifact.producer]
            borrowed = self._pass_through.strangers(external, job.inputs) | (borrowed or {}) or None
        reuse = await self._reusability(job, body, ports)
        origin = f"{context.run_id} {job.name} {job.attempts}"
        result = Result(
            finished.outputs,
            tuple(made),
            borrowed,
            origin,
            finished.seconds,
            body.environment,
            reuse,
            setting,
            finished.program,
        )
        if job.node.port_bindings:
            await send_to_bound_ports(context, job.node, result.outputs)
        if job.result:
            self._replace(job, job.result, result)
        job.result, job.executed = result, True
        if self.intermediates:
            self.intermediates.note(made, ports)
        self._set_status(job, "succeeded")
        context.recovering.discard(job.name)
        for artifact in made:
            home = artifact.home
            data = DataLocation(home.filesystem, home.path, str(artifact.digest), artifact.node.size)
            context.checkpoint_manager.register(data)
        tag = ".".join(map(str, (0, *job.indices)))
        token = JobToken(job.view(), tag)
        for port, value in result.outputs.items():
            await context.failure_manager.notify(port, Token(value, tag), token)

    async def _reusability(self, job: JobState, body: Body, ports: dict[str, Port]) -> str:
        """See `Result.reuse`."""
        data, tool = self._context.data, job.node.tool
        if not isinstance(tool, Tool):
            return "always"
        if tool.updates_in_place:
            return "never"
        # Looking at a large shared value after each job would cost too much.
        read = [artifact for port in ports.values() if not port.shared for artifact in port.artifacts]
        if edited := await data.externals.edited([*read, *map(data.artifacts.get, body.files)]):
            logger.warning("%s changed while %s ran, so that result will not be reused.", edited.home.path, job.name)
            return "doubted"
        return "always" if tool.reusable(job.inputs) else "resume"

    def _replace(self, job: JobState, old: Result, new: Result) -> None:
        """The job has run again. Where it gave the same bytes they serve as before; the rest must not be used."""
        context = self._context
        job.earlier_versions += tuple(old.made)
        homes = {artifact.digest: artifact.home for artifact in new.made}
        for artifact in job.earlier_versions:
            artifact.superseded = artifact.digest not in homes
            if artifact.digest and not artifact.superseded:
                context.data.artifacts.add_copy(artifact.digest, homes[artifact.digest])
        if context.identity.by_content(old.outputs) != context.identity.by_content(new.outputs):
            context.data.artifacts.epoch += 1
            self.stale.set()

    def _set_status(self, job: JobState, status: str, *, record: bool = True) -> None:
        context = self._context
        if job.status != status:
            if job.status:
                context.tally.add(job.node.path, job.status, -1)
            context.tally.add(job.node.path, status)
            job.status = status
        if record and context.recorder.folder:
            result = job.result
            context.recorder.put(
                JobRow(
                    *(job.name, job.node.path, job.key, status, self._inputs_texts[job]),
                    result.dump(context.secrets) if result else None,
                    result.origin if result else None,
                    json.dumps(job.causes) if job.causes else None,
                    job.reason,
                )
            )

    def _end(self, job: JobState, error: StreamFlowError | None = None) -> None:
        if error:
            job.causes += (self._context.secrets.redact(error.summary),)
            self._set_status(job, "failed")
            self._context.fail(error, failure_report(job, error))
        job.task, job.lost = None, ()
        del self._inputs_texts[job]
        self._context.recovering.discard(job.name)

    async def conclude(self, *, complete: bool, stopped: bool) -> None:
        """End what is still running. After a `complete` evaluation, whatever it did not ask for is not in the run."""
        context, history = self._context, self._reuse.history
        await self.background.cancel()
        # After a failure, a job that is out of reach or was never asked for is left for the next resume to adopt.
        if complete or (stopped and not context.leaving_jobs):
            rows = [*history.attempts.values(), *(job.last_attempt for job in self.all.values())]
            rows += self._dispatcher.abandoned
            await settle(end_orphan(context, row) for row in rows if row and row.status in UNFINISHED)
        if complete:
            for job in self.all.values():
                if job.evaluation != self.evaluation:
                    await self._retire(job)
                    context.recorder.put(JobRow(job.name, job.node.path, "", "superseded", "{}", *[None] * 4))
            for row in history.own.values():
                context.recorder.put(row._replace(status="superseded", result=None, origin=None))
        else:
            for row in history.own.values():
                if row.result:
                    context.tally.add(row.step, row.status)
