"""The detached jobs of one host: one channel starts them all and brings back their results."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from streamflow.core.deployment import Attempt, Outcome
from streamflow.core.errors import JobLostError, LocationError, StreamFlowError, TransferError
from streamflow.deployment.quoting import quote
from streamflow.deployment.shell import scripts
from streamflow.deployment.shell.host import Host, persist
from streamflow.deployment.shell.reports import collect, outcome
from streamflow.deployment.shell.session import ConnectionCut, prelude

_ALREADY_STARTED = 75
_FIRST_POLL = 0.05
_ADOPTED_POLL = 2
_ATTACHED_POLL = 30
"""A job whose channel is open reports by itself, unless its supervisor was killed."""
_BIRTH_SECONDS = 3
_KILL_SECONDS = 8

_Work = Callable[[], Awaitable[None]]


@dataclass(eq=False, slots=True)
class _Job:
    attempt: Attempt
    launch: str | None
    """The script that starts it, until the host is known to have that."""
    attached: bool = False
    """Its result will come through the open channel."""
    unborn_since: float | None = None
    """When it was first found to have no process and no result."""
    result: asyncio.Future[Outcome | Exception] = field(default_factory=asyncio.Future)

    def end(self, result: Outcome | Exception) -> None:
        if not self.result.done():
            self.result.set_result(result)


class Jobs:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._jobs: dict[str, _Job] = {}
        self._unsent: asyncio.Queue[_Job] = asyncio.Queue()
        self._adopted = asyncio.Event()
        self._tasks: dict[_Work, asyncio.Task[None]] = {}
        self._doomed: dict[str, Attempt] = {}
        """Those to kill, kept until the host has confirmed it."""

    async def run(self, attempt: Attempt, template: str | None) -> Outcome:
        if self._doomed:
            await self.kill()
        job = _Job(attempt, scripts.launch(attempt, template, self._host.keeps_environment))
        self._unsent.put_nowait(job)
        self._keep(self._serve)
        return await self._wait(job)

    async def adopt(self, attempt: Attempt) -> Outcome:
        self._adopted.set()
        return await self._wait(_Job(attempt, None))

    async def _wait(self, job: _Job) -> Outcome:
        self._jobs[job.attempt.id] = job
        self._keep(self._poll)
        try:
            result = await job.result
        finally:
            self._jobs.pop(job.attempt.id, None)
        if isinstance(result, JobLostError):
            await self.kill(job.attempt)  # Its script is dead, but the tool may not be.
        if isinstance(result, Exception):
            raise result
        return result

    def _keep(self, work: _Work) -> asyncio.Task[None]:
        """One task at a time does each kind of work. If it fails, so do the jobs that rely on it."""
        if work not in self._tasks or self._tasks[work].done():
            self._tasks[work] = asyncio.create_task(self._guard(work))
        return self._tasks[work]

    async def _guard(self, work: _Work) -> None:
        try:
            await work()
        except Exception as error:
            for job in self._jobs.values():
                job.end(LocationError(error.message, hint=error.hint) if isinstance(error, LocationError) else error)

    async def _serve(self) -> None:
        while any(job.launch for job in self._jobs.values()):
            await persist(self._channel)

    async def _channel(self) -> None:
        """Returns when a channel that worked is cut."""
        shell = await self._host.new_shell()

        async def send() -> None:
            while True:
                job = await self._unsent.get()
                if job.launch and not job.result.done() and job.attempt.id not in self._doomed:
                    job.attached = True
                    shell.send(job.launch)

        sender, worked = None, False
        try:
            shell.send("sf_relay\n")
            await shell.skip()
            shell.send(prelude(shell.boundary))
            sender = asyncio.create_task(send())
            while True:
                await shell.skip()
                self._receive(await shell.part())
                worked = True
        except ConnectionCut:
            if not worked:
                raise
        finally:
            if sender:
                sender.cancel()
            shell.process.close()
            for job in self._jobs.values():
                if job.attached and job.launch:
                    self._unsent.put_nowait(job)
                job.attached = False
            self._adopted.set()

    def _receive(self, message: bytes) -> None:
        line, _, report = message.partition(b"\n")
        name, code, said = (*line.decode(errors="replace").split(" ", 2), "", "")[:3]
        if not (job := self._jobs.get(name)):
            return
        job.launch = None
        if code == "received":
            return
        if result := outcome(self._host, job.attempt, report, said):
            job.end(result)
        elif code == str(_ALREADY_STARTED):
            job.attached = False
            self._adopted.set()
        elif code.isdigit() and int(code) > 128:
            job.end(JobLostError(f"the job was ended by signal {int(code) - 128} on '{self._host.name}'"))
        else:
            job.end(TransferError(f"cannot write to {job.attempt.folder} on '{self._host.name}': {said.strip()}"))

    async def _poll(self) -> None:
        pause = _FIRST_POLL
        while True:
            adopted = any(not job.attached and not job.launch for job in self._jobs.values())
            try:
                async with asyncio.timeout(pause if adopted else _ATTACHED_POLL):
                    await self._adopted.wait()
                pause = _FIRST_POLL
            except TimeoutError:
                pause = min(1.5 * pause, _ADOPTED_POLL)
            self._adopted.clear()
            if jobs := {name: job for name, job in self._jobs.items() if not job.launch}:
                await self._look(jobs)

    async def _look(self, jobs: dict[str, _Job]) -> None:
        now = asyncio.get_running_loop().time()
        script = "".join(
            f"sf_prevent {quote(job.attempt.folder)}\n" * (now > (job.unborn_since or now) + _BIRTH_SECONDS)
            + f"sf_state {quote(name, job.attempt.folder)}\n"
            for name, job in jobs.items()
        )
        ended = []
        for line in (await self._host.ask("look for jobs", script)).decode().splitlines():
            name, state = line.split()
            job = jobs[name]
            if state == "ended" or now > (job.unborn_since or now) + _BIRTH_SECONDS:
                ended.append(job)
            elif not job.attached:
                job.unborn_since = job.unborn_since or now
        results = await collect(self._host, [job.attempt for job in ended]) if ended else []
        for job, result in zip(ended, results, strict=True):
            if result or not job.attached:
                job.end(result or JobLostError(f"the job on '{self._host.name}' is gone, and left no exit status"))
            elif job.unborn_since:
                job.attached = False  # Its channel has had a whole interval in which to report.
            else:
                job.unborn_since = now

    async def kill(self, attempt: Attempt | None = None) -> None:
        """Gives up within seconds. What could not be killed is killed before the host runs anything else."""
        if attempt:
            self._doomed[attempt.id] = attempt
        if self._doomed:
            await asyncio.wait([self._keep(self._kill)], timeout=_KILL_SECONDS)
        if attempt and attempt.id in self._doomed:
            raise LocationError(f"'{self._host.name}' does not answer")

    async def _kill(self) -> None:
        """All at once, since each search reads the host's whole list of processes."""
        cuts = 0
        while attempts := list(self._doomed.values()):
            script = "sf_roots=\n"
            for attempt in attempts:
                folder = quote(attempt.folder)
                # A launch may still be on its way. It finds the folder taken.
                script += f"[ -d {folder} ] || (umask 077; mkdir -p {folder})\nsf_prevent {folder}\n"
                script += f'sf_alive {folder} && sf_roots="$sf_roots $sf_pid"\n'
            for first in range(0, len(attempts), 200):
                marks = "\n".join(map(scripts.mark, attempts[first : first + 200]))
                script += f'sf_end 15 "$sf_roots" {quote(marks)}\nsf_roots=\n'
            script += "".join(
                f"{{ {scripts.cleanup(attempt)}; }} &\n" for attempt in attempts if attempt.command.cleanup
            )
            script += "wait\n" + "\n".join(map(scripts.tidy, attempts))
            try:
                await self._host.run(script, "kill")
            except StreamFlowError:
                # The first try may have met a shell that had died unnoticed.
                if (cuts := cuts + 1) > 1:
                    return
                self._host.close_idle()
                continue
            for attempt in attempts:
                del self._doomed[attempt.id]

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
