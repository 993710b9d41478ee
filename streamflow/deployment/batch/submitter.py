"""Gathering jobs into arrays, and getting each array into the queue exactly once."""

from __future__ import annotations

import asyncio
import logging
import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field

from streamflow.core.errors import RefusedError, StreamFlowError
from streamflow.core.tasks import Background
from streamflow.deployment.batch import scripts
from streamflow.deployment.batch.cluster import LONGEST_BACKOFF, Cluster, Job, Submission, fail, nap, now, said
from streamflow.deployment.batch.dialect import Rejection, Request
from streamflow.deployment.batch.service import Service
from streamflow.deployment.batch.watcher import Watcher
from streamflow.deployment.quoting import quote
from streamflow.deployment.shell.host import persist
from streamflow.deployment.shell.session import ConnectionCut

logger = logging.getLogger("streamflow")

_LONGEST_HOLD = 600
"""Seconds for which a job may wait for company while the deployment is full."""


@dataclass(slots=True)
class _Group:
    """Jobs that can be elements of one array."""

    first_arrival: float
    last_arrival: float = 0
    jobs: list[Job] = field(default_factory=list)


class Submitter:
    def __init__(
        self, cluster: Cluster, watcher: Watcher, background: Background, max_jobs: int, array_limit: int
    ) -> None:
        self._cluster = cluster
        self._watcher = watcher
        self._max_jobs = max_jobs
        self._array_limit = array_limit
        self._background = background
        self._busy: set[Service] = set()
        """Each service submits in turn, and one that has met a limit does not hold up the others."""
        self._groups: dict[tuple[Service, Request, str], _Group] = {}
        self._present = 0
        self._last_full = float("-inf")
        self._alarm = asyncio.Event()
        self.sending = asyncio.Lock()
        """Held while a submission is on its way, which no listing shows yet."""

    def add(self, job: Job) -> None:
        attempt = job.attempt
        request = job.service.request(attempt.step, attempt.command.resources, attempt.exhausted)
        group = self._groups.setdefault((job.service, request, attempt.step), _Group(now()))
        group.last_arrival = now()
        group.jobs.append(job)

    def count(self, change: int) -> None:
        """A job has come to the deployment, or has left it."""
        if self._present >= self._max_jobs:
            self._last_full = now()
        self._present += change
        self._alarm.set()

    async def serve(self) -> None:
        while True:
            waiting = sum(len(group.jobs) for group in self._groups.values())
            next_due = float("inf")
            for shape, group in list(self._groups.items()):
                service, request, _ = shape
                if service in self._busy:
                    continue
                if (due := self._due(service, group, waiting)) > now():
                    next_due = min(next_due, due)
                else:
                    self._busy.add(service)
                    self._background.start(self._take_turn(service, request, self._groups.pop(shape).jobs))
            await nap(self._alarm, None if next_due == float("inf") else next_due - now())

    async def _take_turn(self, service: Service, request: Request, jobs: list[Job]) -> None:
        try:
            await self._send(service, request, jobs)
        except Exception as error:
            fail((job for job in jobs if not job.reported), error)
        finally:
            self._busy.remove(service)
            self._alarm.set()

    def _due(self, service: Service, group: _Group, waiting: int) -> float:
        """In a full deployment jobs come one by one, as others end. They go when they fill a quarter of its room."""
        crowded = waiting >= self._max_jobs // 4 and self._present >= 0.9 * self._max_jobs
        if crowded or len(group.jobs) >= self._largest(service):
            return 0
        latest = group.first_arrival + _LONGEST_HOLD
        if self._present >= self._max_jobs:
            return latest
        # Otherwise they go when no more are coming. The more that are in the queue, the less the hurry.
        lull = min(0.1 + 0.005 * (self._present - waiting), 3)
        return min(max(self._last_full + lull, min(group.last_arrival + lull, group.first_arrival + 20 * lull)), latest)

    def _largest(self, service: Service) -> int:
        return 1 if service.stated.array or service.stated.alone else self._array_limit

    async def _send(self, service: Service, request: Request, jobs: list[Job]) -> None:
        cluster = self._cluster
        pause, refused = cluster.interval, False
        width = len(jobs)  # What a submit limit seems to leave room for.
        while jobs := [job for job in jobs if not job.result.done() and not job.reported]:
            chosen = await self._prepare(jobs[: min(width, self._largest(service))])
            if not chosen:
                continue
            rejection, reply = await self._submit(service, request, chosen)
            if rejection is None:
                width = width if refused else min(2 * width, len(jobs))
                pause = cluster.interval
            elif rejection == "array" and len(chosen) > 1:
                self._array_limit = len(chosen) // 2
            elif rejection == "limit" and len(chosen) > 1:
                width = len(chosen) // 2
            elif rejection == "limit":
                cluster.warn(f"jobs wait here until the queue has room for them: {reply}")
                before = len(self._watcher.jobs)
                await self._watcher.wait_for_room(pause)
                width = max(1, before - len(self._watcher.jobs))
                pause = min(2 * pause, LONGEST_BACKOFF * cluster.interval)
            else:
                for job in chosen:
                    job.end(RefusedError(f"deployment '{cluster.name}' refused the job: {reply}"))
            refused = rejection is not None

    async def _prepare(self, jobs: Sequence[Job]) -> list[Job]:
        """Those that are ready to be submitted."""
        host = self._cluster.host
        texts: dict[Job, str] = {}
        for job in jobs:
            try:
                if not job.prepared:
                    texts[job] = scripts.prepare(job)
            except StreamFlowError as error:
                job.end(error)
        if texts:
            results = await persist(lambda: host.run_each([scripts.make_folders(texts), *texts.values()], "slow"))
            host.output("create the jobs' folders", results[0])
            for job, result in zip(texts, results[1:], strict=True):
                try:
                    host.output("stage", result)
                    job.prepared = True
                except StreamFlowError as error:
                    job.end(error)
        return [job for job in jobs if not job.result.done()]

    async def _submit(self, service: Service, request: Request, jobs: list[Job]) -> tuple[Rejection | None, str]:
        cluster = self._cluster
        folder = f"{posixpath.dirname(jobs[0].attempt.folder)}/queue-{os.urandom(6).hex()}"
        submission = Submission(folder, service.stated.cluster, len(jobs))
        await cluster.host.ask("write the batch script", scripts.lay_out(cluster.dialect, submission, jobs), "slow")
        argv = service.submit(request, folder, len(jobs))
        logger.debug("Submitting to '%s': %s", cluster.name, quote(*argv))
        rejection: Rejection | None = "unsure"
        reply, pause = "", cluster.interval
        # If both the first and a repeat arrive after all, the claim in each job's folder lets only one of them run.
        while rejection == "unsure" and not all(job.result.done() for job in jobs):
            rejection, reply = await self._try(submission, argv)
            while rejection == "unsure":
                cluster.warn(f"a submission got no answer, and will be looked for before it is sent again: {reply}")
                await asyncio.sleep(pause)
                pause = min(2 * pause, LONGEST_BACKOFF * cluster.interval)
                if (arrived := await self._has_arrived(submission)) is not None:
                    rejection = None if arrived else rejection
                    break
        if rejection:
            await cluster.host.ask("remove", f"rm -rf {quote(folder)}")
        else:
            for index, job in enumerate(jobs):
                cluster.place(job, submission, index)
                self._watcher.add(job)
        return rejection, reply

    async def _try(self, submission: Submission, argv: Sequence[str]) -> tuple[Rejection | None, str]:
        cluster = self._cluster
        try:
            async with self.sending:
                result = await cluster.command(scripts.submit(submission, argv))
        except ConnectionCut as cut:
            await cut.host.reconnect(cut)
            return "unsure", cut.reason
        # A site's wrapper may word its reply differently. The listing will show the id then.
        if cluster.read_reply(submission, result.stdout) or result.code == 0:
            return None, ""
        return "unsure" if result.code in (137, 143) else cluster.dialect.rejection(result.stderr), said(result)

    async def _has_arrived(self, submission: Submission) -> bool | None:
        """None if there is no telling yet."""
        cluster = self._cluster
        listing = await cluster.listing(submission.cluster)
        script = f"{scripts.markers(submission)} && cat reply"
        markers, _, reply = (await persist(lambda: cluster.host.run(script))).stdout.partition("\n")
        if cluster.read_reply(submission, reply) or ".run" in markers:
            return True
        return None if listing is None else submission.tag in listing
