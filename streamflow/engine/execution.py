"""One attempt at a command-line job, on a location that has room for it: stage, execute, collect."""

from __future__ import annotations

import asyncio
import itertools
import json
import logging
import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from streamflow.core.command import Resources, Runtime, Staged
from streamflow.core.data import LOCAL, Node
from streamflow.core.deployment import Attempt, Outcome
from streamflow.core.errors import JobLostError, LocationError, StreamFlowError, ToolError, TransferError
from streamflow.cwl.staging import place
from streamflow.cwl.tool import Invocation, Tool
from streamflow.data.produced import JobOutputs
from streamflow.engine.attempts import AttemptLog, describe_exit, evidence
from streamflow.engine.context import Context
from streamflow.engine.identity import Port
from streamflow.engine.ports import collect_bound
from streamflow.engine.programs import Program
from streamflow.engine.scheduler import Lease
from streamflow.engine.staging import SharedFolder, Stager, guard
from streamflow.engine.state import JobState
from streamflow.store.format import AttemptRow

logger = logging.getLogger("streamflow")

MORTAL_JOBS = "local"
"""The part of a run's folder that holds the jobs that cannot be adopted: all that still runs there is an orphan."""

_FOLDERS_PER_SHARD = 256
_UNSAFE = re.compile(r"[^A-Za-z0-9_.]+")


@dataclass(slots=True)
class Finished:
    outputs: dict[str, Any]
    made: Mapping[str, Node]
    seconds: float
    program: Program | None = None
    staged: Sequence[Staged] = ()
    """What the tool's own listing put in its folder, with locations as sources."""


@dataclass(slots=True)
class _Prepared:
    attempt: Attempt
    invocation: Invocation
    staging: list[Sequence[Staged]]
    """With locations as sources."""
    to_host: Callable[[str], str]
    detail: dict[str, Any]
    program: Program | None = None


class Executor:
    def __init__(self, context: Context, stager: Stager, set_status: Callable[[JobState, str], None]) -> None:
        self._context = context
        self._stager = stager
        self._set_status = set_status
        self._serials = itertools.count()

    async def execute(
        self, job: JobState, ports: Mapping[str, Port], lease: Lease, resources: Resources, epoch: int
    ) -> Finished:
        context, location, target = self._context, lease.locations[0], lease.pool.target
        run_folder = await context.deployments.run_folder(target, location)
        serial, session = next(self._serials), context.options.session
        label = _UNSAFE.sub("-", job.name).strip("-")[-60:] or "job"
        parent = run_folder if location.connector.outlives_runner else f"{run_folder}/{MORTAL_JOBS}"
        folder = f"{parent}/{session}-{serial // _FOLDERS_PER_SHARD}/{serial}-{label}"
        shared = {
            name: await self._stager.share(job.inputs[name], port, location.filesystem, run_folder, epoch)
            for name, port in ports.items()
            if port.shared and len(lease.locations) == 1
        }
        prepared = await self._prepare(job, lease, resources, f"{context.run_id}-{session}-{serial}", folder, shared)
        attempt = prepared.attempt
        entries = attempt.command.staging
        attempt.command.staging = await self._stager.resolve(entries, location.filesystem, run_folder, epoch)
        attempt.command.staging += [guard(s, f"{folder}/in/{n}") for n, s in enumerate(shared.values()) if s.entries]
        await self._stage_on_other_hosts(lease, entries, folder, epoch)
        await self._choose_program(job, prepared)
        job.attempts += 1
        job.location = location.name
        detail = {"deployment": target.deployment, "service": target.service, "workdir": target.workdir}
        row = AttemptRow(job.name, job.attempts, attempt.id, job.key, "", location.name, folder, time.time(), 0, 0, "")
        log = AttemptLog(context, job, row)
        log.update("running" if location.cores else "queued", **detail, **prepared.detail)
        return await self._watch(job, prepared, log, adopt=False)

    async def adopt(self, job: JobState, row: AttemptRow, lease: Lease, resources: Resources) -> Finished:
        """Wait for an attempt that was started earlier. Raises JobLostError if it is dead."""
        log = AttemptLog(self._context, job, row)
        shared = {name: SharedFolder(job.inputs[name], path) for name, path in log.detail.get("shared", {}).items()}
        prepared = await self._prepare(job, lease, resources, row.id, row.folder, shared)
        prepared.attempt.command.staging = []
        prepared.attempt.command.cleanup = log.detail.get("cleanup", ())
        prepared.attempt.command.exit_meanings = {int(code): text for code, text in log.detail.get("meanings", ())}
        prepared.program = log.detail.get("program")
        job.location = row.location
        return await self._watch(job, prepared, log, adopt=True)

    async def _prepare(
        self,
        job: JobState,
        lease: Lease,
        resources: Resources,
        attempt_id: str,
        folder: str,
        shared: Mapping[str, SharedFolder],
    ) -> _Prepared:
        context, location, tool = self._context, lease.locations[0], job.node.tool
        assert isinstance(tool, Tool)
        placed: dict[str, Any] = {}
        entries: list[Staged] = []
        for number, (name, value) in enumerate(job.inputs.items()):
            if name in shared:
                placed[name] = shared[name].value
            elif isinstance(value, (list, dict)):
                placed[name], more = place(value, f"{folder}/in/{number}")
                entries += more
            else:
                placed[name] = value

        contained = bool(tool.image and await context.containers.engine_for(location, tool.image, job.node.container))
        outdir = f"{folder}/out"
        seen_as = (contained and tool.image and tool.image.outdir) or outdir

        def to_host(path: str) -> str:
            return outdir + path[len(seen_as) :] if f"{path}/".startswith(f"{seen_as}/") else path

        scratch = f"{location.tmpdir}/" if location.tmpdir else location.name == LOCAL and context.options.tmpdir_prefix
        tmpdir = f"{scratch}{attempt_id}" if scratch else f"{folder}/tmp"
        granted = location.connector.granted(location, resources)
        cores = granted.cores if granted.cores and not location.cores else lease.need.millicores / 1000
        memory = granted.memory if granted.memory and not location.memory else int(lease.need.memory)
        invocation = tool.prepare(placed, Runtime(seen_as, tmpdir, math.ceil(cores), memory, contained))
        own = invocation.command
        entries += own.staging if seen_as == outdir else [e._replace(path=to_host(e.path)) for e in own.staging]
        env = {**context.options.env, **own.env}
        if len(lease.locations) > 1:
            env["STREAMFLOW_HOSTS"] = ",".join(each.hostname for each in lease.locations)
        command = replace(own, env=env, staging=entries, resources=resources, secrets=context.secrets.texts)
        command.stdin = command.stdin and to_host(command.stdin)
        attempt = Attempt(attempt_id, job.name, job.node.path, location, folder, tmpdir, command, job.exhausted)
        attempt.shared = [each.resolved for each in shared.values()]
        detail = {
            "stdout_file": own.stdout and context.secrets.redact(own.stdout),
            "stderr_file": own.stderr and context.secrets.redact(own.stderr),
            "tmpdir": tmpdir if scratch else None,
            "shared": {name: each.folder for name, each in shared.items()} or None,
        }
        return _Prepared(attempt, invocation, [entries, *(each.entries for each in shared.values())], to_host, detail)

    async def _choose_program(self, job: JobState, prepared: _Prepared) -> None:
        """Put the command into its container, or else note which file it will execute."""
        context, attempt, tool = self._context, prepared.attempt, job.node.tool
        assert isinstance(tool, Tool)
        location = attempt.location
        if tool.image and (engine := await context.containers.engine_for(location, tool.image, job.node.container)):
            attempt.command = await engine.wrap(attempt)
            prepared.detail["cleanup"] = list(attempt.command.cleanup)
            prepared.detail["meanings"] = list(attempt.command.exit_meanings.items())
        elif tool.programs and context.recorder.folder:
            found = await context.programs.find(location, tool.programs, attempt.command.env.get("PATH"))
            prepared.program = found.program if found else None
            if location.connector.outlives_runner:
                prepared.detail["program"] = prepared.program

    async def _stage_on_other_hosts(self, lease: Lease, entries: list[Staged], folder: str, epoch: int) -> None:
        first, *others = lease.locations
        apart = {other.filesystem: other for other in others if other.filesystem.name != first.filesystem.name}
        if not apart:
            return
        sign = f"{folder}.hosts"
        await first.filesystem.stage([Staged("text", sign)])
        for filesystem, location in apart.items():
            if not (await filesystem.scan([sign]))[0]:  # Otherwise it shares the first one's disk.
                run_folder = await self._context.deployments.run_folder(lease.pool.target, location)
                resolved = await self._stager.resolve(entries, filesystem, run_folder, epoch)
                folders = [Staged("folder", f"{folder}/{name}") for name in ("out", "tmp")]
                await filesystem.stage([*folders, *resolved])

    async def _watch(self, job: JobState, prepared: _Prepared, log: AttemptLog, *, adopt: bool) -> Finished:
        context, attempt = self._context, prepared.attempt
        connector = attempt.location.connector

        def report(state: str, queue_id: str | None) -> None:
            log.update(state, queue_id=queue_id)
            self._set_status(job, state)

        attempt.report = report
        context.tally.locations[job.node.path][attempt.location.name] = None
        self._set_status(job, "queued" if log.row.status == "queued" else "running")
        logger.debug("%s starts on %s in %s", job.name, attempt.location.name, attempt.folder)
        try:
            if connector.outlives_runner and not adopt:
                await context.recorder.flush()  # A job must never run without a record by which to find it.
            outcome = await (connector.adopt(attempt) if adopt else connector.run(attempt))
            log.detail |= {"exit_code": outcome.exit_code, "peak_memory": outcome.peak_memory}
            finished = await self._collect(job, prepared, outcome, log)
        except asyncio.CancelledError:
            if not (context.leaving_jobs and connector.outlives_runner):
                try:
                    await connector.kill(attempt)
                    log.update("cancelled")
                except StreamFlowError:
                    log.update("abandoned")
            raise
        except StreamFlowError as error:
            shown = await evidence(context, attempt, prepared.invocation.command) if "exit_code" in log.detail else {}
            status = "lost" if isinstance(error, JobLostError) else "failed"
            status = "unreachable" if isinstance(error, LocationError) else status
            log.update(status, cause=context.secrets.redact(error.summary), **shown)
            raise
        log.update("succeeded")
        logger.debug("%s has succeeded", job.name)
        return finished

    async def _collect(self, job: JobState, prepared: _Prepared, outcome: Outcome, log: AttemptLog) -> Finished:
        context, attempt = self._context, prepared.attempt
        filesystem = attempt.location.filesystem
        if outcome.exhausted:
            job.exhausted += (outcome.exhausted,)
            log.detail["exhausted"] = job.exhausted
        if outcome.reason:
            raise ToolError(describe_exit(outcome, attempt.command))
        await self._note_updates(prepared)
        produced = JobOutputs(
            outcome.files, filesystem.name, attempt.folder, prepared.to_host, prepared.staging, context.data.artifacts
        )
        try:
            if job.node.port_bindings:
                outputs = await collect_bound(context, job.node, prepared.invocation, outcome, produced, attempt.outdir)
            else:
                outputs = await prepared.invocation.collect(outcome.exit_code, produced, context.data)
        except ToolError as error:
            if outcome.exit_code in attempt.command.exit_meanings:
                error.message = describe_exit(outcome, attempt.command)
            raise
        return Finished(outputs, produced.made, log.seconds, prepared.program, prepared.invocation.command.staging)

    async def _note_updates(self, prepared: _Prepared) -> None:
        """Inputs that the tool was allowed to change in place are, from now on, what it left."""
        locations = [entry.source for entry in prepared.staging[0] if entry.kind == "link" and entry.writable]
        if not locations:
            return
        artifacts = await self._context.data.find(locations)
        nodes = await prepared.attempt.location.filesystem.scan([a.home.path for a in artifacts], hashed=True)
        for artifact, node in zip(artifacts, nodes, strict=True):
            if node is None:
                raise TransferError(f"{artifact.name} vanished while it was being updated in place")
            self._context.data.artifacts.update(artifact, node)
        self._context.identity.forget_shared()


def earlier_exhaustion(row: AttemptRow | None) -> tuple[str, ...]:
    return tuple(json.loads(row.detail).get("exhausted", ())) if row else ()
