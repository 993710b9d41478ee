"""Following submitted jobs to their end: by their markers, which is cheap, and by the queue, which is asked seldom."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from streamflow.core.deployment import Outcome
from streamflow.core.errors import JobLostError, RefusedError, TransferError
from streamflow.deployment.batch import scripts
from streamflow.deployment.batch.cluster import LONGEST_BACKOFF, Cluster, Job, Listing, entries_of, fail, nap, now
from streamflow.deployment.batch.dialect import IN_QUEUE, Entry
from streamflow.deployment.batch.service import CAPS
from streamflow.deployment.quoting import quote
from streamflow.deployment.shell.host import persist
from streamflow.deployment.shell.reports import ShellJobFiles, outcome
from streamflow.deployment.shell.session import Result

_SHORTEST_PAUSE = 0.1
_LONGEST_PAUSE = 5
_PRECEDENCE = ("running", "queued", "held", "impossible", "stuck", "memory", "time", "lost", "killed", "exited")
_CANNOT_WRITE = 74
"""The exit code of job.sh when it cannot leave the tool's."""
_LAUNCH_FAILURES = (scripts.NO_FOLDER, -53)
"""The second is how Slurm says that it could not open the job's log."""


class Watcher:
    def __init__(self, cluster: Cluster, latency: float) -> None:
        self._cluster = cluster
        self._latency = latency
        self.jobs: dict[str, Job] = {}
        self._withdrawn: dict[str, list[int]] = {}
        self._folder_is_shared = False
        self._last_news = 0.0
        self._last_query = now()
        self._backoff = 1
        self._look_alarm, self._query_alarm, self._emptied = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def add(self, job: Job) -> None:
        if job.result.done():
            return
        if not self.jobs:
            self._last_query = now()
        self.jobs[job.attempt.id] = job
        job.report("queued")
        self._news()
        self._hurry()

    def drop(self, job: Job) -> None:
        if self.jobs.pop(job.attempt.id, None) and not self.jobs:
            self._emptied.set()

    def withdraw(self, job: Job) -> None:
        """It is over, so its submission's folder need not hold it."""
        if job.submission:
            self._withdrawn.setdefault(job.submission.folder, []).append(job.index)

    async def clear_up(self) -> None:
        if withdrawn := self._withdrawn:
            self._withdrawn = {}
            await self._cluster.host.run_each([scripts.withdraw(*each) for each in withdrawn.items()])

    async def wait_for_room(self, seconds: float) -> None:
        self._emptied.clear()
        await nap(self._emptied, seconds)

    def _news(self) -> None:
        self._last_news = now()
        self._look_alarm.set()

    def _hurry(self) -> None:
        self._backoff = 1
        self._query_alarm.set()

    async def _guarded(self, step: Callable[[], Awaitable[None]]) -> None:
        try:
            await step()
        except Exception as error:
            fail(self.jobs.values(), error)

    async def watch_queue(self) -> None:
        while True:
            wait = self._last_query + self._backoff * self._cluster.interval - now()
            if wait > 0 or not self.jobs:
                await nap(self._query_alarm, wait if self.jobs else None)
                continue
            self._backoff = min(2 * self._backoff, LONGEST_BACKOFF)
            await self._guarded(self._query)
            self._last_query = now()

    async def _query(self) -> None:
        # Taken before the query, which cannot show a job that is submitted meanwhile.
        clusters: dict[str, list[Job]] = {}
        for job in self.jobs.values():
            if job.submission and job.ended_at is None:
                clusters.setdefault(job.submission.cluster, []).append(job)
        for name, jobs in clusters.items():
            if (listing := await self._cluster.listing(name)) is None:
                continue
            absent = [job for job in jobs if not self._update(job, listing) and not job.result.done()]
            ids = [job.id for job in absent if job.id]
            history = await self._cluster.history(name, ids) if ids else {}
            for job in absent:
                entries = entries_of(job, history)
                stale = self._cluster.dialect.history_lags and any(entry.state in IN_QUEUE for entry in entries)
                if not stale and self._update(job, history):
                    continue
                job.absences += 1
                self._hurry()
                if job.absences > 1 or "end" in job.markers:
                    job.entry, job.ended_at = None, now()
                    self._news()

    def _update(self, job: Job, listing: Listing) -> bool:
        """Whether the listing has the job."""
        if not (entries := entries_of(job, listing)):
            return False
        entry = min(entries, key=lambda each: (_PRECEDENCE.index(each.state), not each.exit_code))
        if entry != job.entry:
            self._hurry()
        job.entry, job.absences = entry, 0
        if job.id is None:
            job.id, job.reported = entry.id, None
        if entry.state in ("running", "queued", "held"):
            job.report("running" if entry.state == "running" else "queued")
            if entry.state == "held":
                self._cluster.warn(f"a job of {job.attempt.step} cannot start for now: {entry.label}")
        else:
            job.ended_at = job.ended_at or now()
            self._news()
        return True

    async def watch_files(self) -> None:
        while True:
            await nap(self._look_alarm, self._pause() if self.jobs else None)
            await self._guarded(self._look)
            await asyncio.sleep(_SHORTEST_PAUSE)

    def _pause(self) -> float:
        return min((now() - self._last_news) / 10, _LONGEST_PAUSE, self._cluster.interval)

    async def _look(self) -> None:
        host = self._cluster.host
        await persist(self.clear_up)
        if not (jobs := [job for job in self.jobs.values() if not job.result.done()]):
            return
        ended = {job for job in jobs if job.ended_at}  # Before the markers are read, so that theirs are among them.
        folders = {job.submission.folder: scripts.markers(job.submission) for job in jobs if job.submission}
        results = await persist(lambda: host.run_each(list(folders.values())))
        markers = {folder: set(result.stdout.split()) for folder, result in zip(folders, results, strict=True)}
        for job in jobs:
            assert job.submission
            for marker in ("run", "end", "ok"):
                if marker not in job.markers and f"{job.index}.{marker}" in markers[job.submission.folder]:
                    self._mark(job, marker)
        if over := [job for job in jobs if job in ended or "ok" in job.markers]:
            await self._finish(over)
        await asyncio.sleep(len(folders) / 500)  # Without arrays, each job has a folder to be read.

    def _mark(self, job: Job, marker: str) -> None:
        job.markers.add(marker)
        self._folder_is_shared = True
        self._news()
        if marker == "run":
            job.report("running")
        elif marker == "end":
            self._hurry()
        else:
            job.ended_at = job.ended_at or now()

    async def _finish(self, jobs: Sequence[Job]) -> None:
        host = self._cluster.host
        texts = [f"sf_report {quote(job.attempt.folder)}" for job in jobs]
        doubtful = [job for job in jobs if "ok" not in job.markers]
        texts += [scripts.evidence(job.attempt) for job in doubtful]
        results = await persist(lambda: host.run_each(texts))
        evidence = dict(zip(doubtful, results[len(jobs) :], strict=True))
        verdicts = {
            job: verdict
            for job, report in zip(jobs, results, strict=False)
            if (verdict := self._verdict(job, report.output, evidence.get(job)))
        }
        await self._hold_back_late(verdicts)
        # A job that did not end by itself has not cleaned up, and one that is thought lost must never start.
        if unclean := [job.attempt for job in verdicts if job in evidence]:
            script = "".join(f"{scripts.forbid(each)}\n{scripts.tidy(each)}\n" for each in unclean)
            await persist(lambda: host.run(script, "slow"))
        for job, verdict in verdicts.items():
            job.end(verdict)
            self.withdraw(job)
            self._news()

    async def _hold_back_late(self, verdicts: dict[Job, Outcome | Exception]) -> None:
        """Take out the jobs whose files are not all on the login node yet, as the compute node listed them."""
        expected = [
            (job, path, node.size)
            for job, verdict in verdicts.items()
            if isinstance(verdict, Outcome) and not verdict.reason and isinstance(verdict.files, ShellJobFiles)
            for path, node in verdict.files.listing.nodes.items()
            if node.children is None
        ]
        if not expected:
            return
        try:
            nodes = await expected[0][0].attempt.location.filesystem.scan([path for _, path, _ in expected])
        except TransferError:
            return  # Not lateness. If the file matters, collecting it will fail that job alone.
        for (job, path, size), node in zip(expected, nodes, strict=True):
            if node is None or node.size != size:
                if self._overdue(job):
                    verdicts[job] = self._late(job, path)
                else:
                    verdicts.pop(job, None)

    def _overdue(self, job: Job) -> bool:
        return now() >= (job.ended_at or now()) + self._latency

    def _late(self, job: Job, path: str) -> TransferError:
        return TransferError(
            f"{path}, written by job {job.id}, did not appear in full on '{self._cluster.host.name}' within"
            f" {self._latency:g} s",
            hint="If the shared filesystem is that slow, raise the deployment's `filesystemLatency`.",
        )

    def _verdict(self, job: Job, report: bytes, evidence: Result | None) -> Outcome | Exception | None:
        """None while files are still expected. There is no `evidence` for a job that plainly succeeded."""
        host, attempt = self._cluster.host, job.attempt
        log = evidence.stdout.strip() if evidence else ""
        result = outcome(host, attempt, report, log.rpartition("\n")[2] + f" (seen from the node of job {job.id})")
        if evidence is None:
            return result or (self._late(job, f"{attempt.folder}/exit") if self._overdue(job) else None)

        entry = job.entry or Entry("", None, "", "exited", "")
        if entry.state in ("exited", "killed") and (noted := self._cluster.dialect.diagnose(log)):
            entry = entry._replace(state=noted[0], label=noted[1])
        ending = f"{entry.label} in job {job.id}"
        code = result.exit_code if isinstance(result, Outcome) else entry.exit_code
        match entry.state:
            case "impossible":
                return RefusedError(
                    f"deployment '{self._cluster.name}' can never start the job: {ending}",
                    hint="Compare the service's options and the tool's requirements with the limits of that queue.",
                )
            case "lost" | "stuck":
                return JobLostError(ending)
            case "killed":
                return Outcome(code, ShellJobFiles(host), ending)
            case "memory" | "time" as resource:
                if not job.service.caps[resource]:
                    ending += f" (a retry gets more {resource} only if the service sets `{CAPS[resource]}`)"
                return Outcome(code, ShellJobFiles(host), ending, resource)
        if result:
            return result
        started = evidence.code == 0
        if job.entry and started and job.service.stated.array:
            return Outcome(code, ShellJobFiles(host))
        if started and (code < 0 or code > 128):
            return Outcome(code, ShellJobFiles(host), ending)
        if not started and not job.id:
            return JobLostError("the job never reached the queue")
        if not self._overdue(job) and (started or code not in _LAUNCH_FAILURES):
            return None
        if (full := "No space left" in evidence.stderr) or (started and code == _CANNOT_WRITE):
            cause = "No space left on device" if full else "the disk was full, or a quota used up"
            return TransferError(f"job {job.id} could not write to {attempt.folder}: {cause}")
        if not started and (job.entry or job.reported == "running"):
            # Once other jobs have seen it, the fault is that one node's.
            return (JobLostError if self._folder_is_shared else RefusedError)(
                f"the compute node cannot see the work folder {attempt.folder}: {ending.removeprefix(' in ')} left"
                " nothing there",
                hint=f"Set the `workdir` of '{self._cluster.name}' to a folder that login and compute nodes share.",
            )
        return JobLostError(f"{ending}, with no exit status" if entry.label else f"job {job.id} is gone from the queue")
