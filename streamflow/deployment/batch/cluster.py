"""A cluster as the parts of the queue connector share it: its login node, and our jobs there."""

from __future__ import annotations

import asyncio
import logging
import posixpath
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from streamflow.core.deployment import Attempt, Outcome
from streamflow.core.errors import LocationError
from streamflow.deployment.batch.dialect import IN_QUEUE, Dialect, Entry
from streamflow.deployment.batch.service import Service
from streamflow.deployment.shell.host import Host, Lane, persist
from streamflow.deployment.shell.session import Result

logger = logging.getLogger("streamflow")

LONGEST_BACKOFF = 12
"""In polling intervals."""
_COMMAND_SECONDS = 300


@dataclass(eq=False, slots=True)
class Submission:
    """One call of `sbatch`. Its folder holds the script, the reply, and a link to each job's folder by index."""

    folder: str
    cluster: str
    size: int
    id: str | None = None

    @property
    def tag(self) -> str:
        return posixpath.basename(self.folder)


@dataclass(eq=False, slots=True)
class Job:
    attempt: Attempt
    service: Service
    template: str | None = None
    submission: Submission | None = None
    index: int = 0
    id: str | None = None
    prepared: bool = False
    reported: str | None = None
    markers: set[str] = field(default_factory=set)
    entry: Entry | None = None
    """The queue's last word on it."""
    absences: int = 0
    """How many listings in a row have lacked it."""
    ended_at: float | None = None
    """When it was first known to be over."""
    result: asyncio.Future[Outcome | Exception] = field(default_factory=asyncio.Future)

    def report(self, state: str) -> None:
        if state != self.reported and not self.result.done():
            self.reported = state
            self.attempt.report(state, self.id)

    def end(self, result: Outcome | Exception) -> None:
        if not self.result.done():
            self.result.set_result(result)


Listing = dict[str, dict[int | None, list[Entry]]]
"""By tag and array index."""


def entries_of(job: Job, listing: Listing) -> list[Entry]:
    """Several, if its template makes it an array or if it was submitted twice."""
    elements = listing.get(job.submission.tag, {}) if job.submission else {}
    if job.service.stated.array:
        return [entry for entries in elements.values() for entry in entries]
    return elements.get(job.index) or elements.get(None, [])


class Cluster:
    def __init__(self, name: str, host: Host, dialect: Dialect, interval: float) -> None:
        self.name = name
        self.host = host
        self.dialect = dialect
        self.interval = interval
        self._warned: set[str] = set()

    def warn(self, message: str) -> None:
        """Once."""
        if message not in self._warned:
            self._warned.add(message)
            logger.warning("Deployment '%s': %s", self.name, message)

    async def command(self, script: str, lane: Lane = "slow") -> Result:
        """Run the scheduler's commands, once."""
        try:
            async with asyncio.timeout(_COMMAND_SECONDS):
                return await self.host.run(self.dialect.preamble + script, lane)
        except TimeoutError:
            return Result(1, b"", f"timed out after {_COMMAND_SECONDS} s")

    async def listing(self, cluster: str) -> Listing | None:
        """None if the query failed, which says nothing about any job."""
        result = await persist(lambda: self.command(self.dialect.listing(cluster)))
        if result.code:
            self.warn(f"the queue does not answer, so its jobs are waited for: {said(result)}")
            return None
        return self.index(result)

    async def history(self, cluster: str, ids: Sequence[str]) -> Listing:
        """Many clusters keep none."""
        return self.index(await persist(lambda: self.command(self.dialect.history(cluster, ids))))

    def index(self, result: Result) -> Listing:
        listing: Listing = {}
        for entry in self.dialect.entries(result.stdout):
            listing.setdefault(entry.tag, {}).setdefault(entry.element, []).append(entry)
        return listing

    def still_queued(self, jobs: Sequence[Job], listing: Listing) -> list[str]:
        """The ids to cancel. They come from the listing, since one from long ago may be another job's by now."""
        doomed = {entry.id: entry for job in jobs for entry in entries_of(job, listing) if entry.state in IN_QUEUE}
        arrays = []
        for tag, array in {job.submission.tag: job.submission.id for job in jobs if job.submission}.items():
            left = [each for entries in listing.get(tag, {}).values() for each in entries if each.state in IN_QUEUE]
            # Cancelling a whole array is one request, instead of hundreds.
            if array and left and all(self.dialect.element_id(array, e.element or 0) in doomed for e in left):
                arrays.append(array)
                for entry in left:
                    doomed.pop(self.dialect.element_id(array, entry.element or 0), None)
        # Waiting jobs first, or they would start in the place of the others.
        return [*arrays, *sorted(doomed, key=lambda job: doomed[job].state == "running")]

    def place(self, job: Job, submission: Submission, index: int) -> None:
        job.submission, job.index, job.id = submission, index, submission.id
        if submission.id and submission.size > 1:
            job.id = self.dialect.element_id(submission.id, index)

    def read_reply(self, submission: Submission, reply: str) -> bool:
        """Whether it says that the submission was accepted."""
        if accepted := self.dialect.accepted(reply):
            submission.id, submission.cluster = accepted[0], accepted[1] or submission.cluster
        return bool(accepted)

    def locate(self, job: Job, found: Result) -> None:
        """From the output of `scripts.locate`."""
        match found.stdout.split("\0"):
            case [index, size, folder, reply] if index.isdecimal() and size.isdecimal():
                submission = Submission(folder, job.service.stated.cluster, int(size))
                self.read_reply(submission, reply)
                self.place(job, submission, int(index))


def said(result: Result) -> str:
    return "; ".join((result.stderr.strip() or result.stdout.strip()).splitlines()[-4:]) or f"exit code {result.code}"


def fail(jobs: Iterable[Job], error: Exception) -> None:
    """Each gets an error of its own, since whoever catches one may add to it."""
    for job in jobs:
        job.end(LocationError(error.message, None, error.hint) if isinstance(error, LocationError) else error)


def now() -> float:
    return asyncio.get_running_loop().time()


async def nap(alarm: asyncio.Event, seconds: float | None) -> None:
    """Sleep, but no longer than until `alarm` is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await alarm.wait()
    alarm.clear()
