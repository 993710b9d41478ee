"""The connector that every batch queue shares."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import ClassVar

from streamflow.core.command import Command, Resources
from streamflow.core.deployment import Attempt, Connector, DeploymentContext, DeploymentSettings, Location, Outcome
from streamflow.core.errors import ConfigError, JobLostError, LocationError
from streamflow.core.tasks import Background, Batcher
from streamflow.deployment.batch import scripts
from streamflow.deployment.batch.cluster import Cluster, Job, said
from streamflow.deployment.batch.dialect import Dialect
from streamflow.deployment.batch.service import Service
from streamflow.deployment.batch.submitter import Submitter
from streamflow.deployment.batch.watcher import Watcher
from streamflow.deployment.local import LocalConnector
from streamflow.deployment.quoting import quote
from streamflow.deployment.shell.connector import find_program
from streamflow.deployment.shell.filesystem import host_of
from streamflow.deployment.shell.host import persist
from streamflow.deployment.shell.scripts import render
from streamflow.deployment.shell.session import Result

_KILL_SECONDS = 15


class QueueConnector(Connector):
    dialect: ClassVar[type[Dialect]]

    def __init__(self, settings: DeploymentSettings, context: DeploymentContext, inner: Location | None) -> None:
        super().__init__(settings, context, inner)
        config = settings.config
        self._cluster = Cluster(settings.name, host_of(inner), self.dialect(), config["pollingInterval"])
        self._background = Background()
        self._locations: dict[str | None, list[Location]] = {}
        self._services: dict[str | None, Service] = {}
        self._jobs: dict[str, Job] = {}
        """One whose waiting was cancelled stays, for the `kill` that follows."""
        self._doomed: dict[str, Job] = {}
        """Those to kill, kept until the queue has confirmed it."""
        self._locator = Batcher(self._locate, self._background)
        self._killer = Batcher(self._kill_doomed, self._background)

    async def start(self) -> None:
        cluster, config = self._cluster, self.settings.config
        if not config.get("tmpdir", "/").startswith("/"):
            hint = "Name the folder in full, such as /tmp: `~` and variables are not expanded on compute nodes."
            raise ConfigError(f"`tmpdir` of '{cluster.name}' must be an absolute path", self.settings.source, hint)
        answer = await persist(lambda: cluster.command(cluster.dialect.listing("")))
        if answer.code:
            raise LocationError(
                f"the {self.settings.type} queue of '{cluster.name}' does not answer on '{cluster.host.name}':"
                f" {said(answer)}",
                self.settings.source,
                "Its commands must be on the PATH there."
                + ("" if self.inner else " To reach a login node, let the deployment `wraps` an ssh one."),
            )
        cluster.dialect.learn((await persist(lambda: cluster.command(cluster.dialect.probe))).stdout)
        array_limit = min(cluster.dialect.array_limit, config["maxArraySize"])
        self._watcher = Watcher(cluster, config["filesystemLatency"])
        self._submitter = Submitter(cluster, self._watcher, self._background, config["maxConcurrentJobs"], array_limit)
        for loop in (self._submitter.serve, self._watcher.watch_files, self._watcher.watch_queue):
            self._background.start(loop())

    async def stop(self, *, undeploy: bool) -> None:
        await self._background.cancel()
        if self._services:
            with suppress(LocationError, TimeoutError):
                async with asyncio.timeout(2):
                    await self._watcher.clear_up()

    async def locations(self, service: str | None) -> Sequence[Location]:
        if service not in self._locations:
            config = self.settings.config
            login = self.inner or (await LocalConnector(self.settings, self.context, None).locations(None))[0]
            location = Location(self.settings.name, self, login.filesystem, login.hostname, login.workdir, service)
            location.max_jobs, location.tmpdir = config["maxConcurrentJobs"], config.get("tmpdir")
            self._locations[service] = [location]
        return self._locations[service]

    def _service(self, location: Location) -> Service:
        if (name := location.service) not in self._services:
            config = self.settings.config
            own = config["services"].get(name) or {"template": config.get("template")}
            script = ""
            if template := own.get("template"):
                script = render(template, Attempt("", "", "", location, "", "", Command([])))
            self._services[name] = Service(self._cluster.dialect, own, script)
        return self._services[name]

    def granted(self, location: Location, resources: Resources) -> Resources:
        return self._service(location).granted(resources)

    async def find_program(self, location: Location, name: str, env: Mapping[str, str]) -> str | None:
        if self._service(location).template or self.settings.config.get("modules"):
            return None
        return await find_program(self._cluster.host, name, env)

    async def run(self, attempt: Attempt) -> Outcome:
        if self._doomed:
            await self._killer.ask([])
        job = Job(attempt, self._service(attempt.location))
        job.template = scripts.with_modules(job.service.template, self._modules(attempt))
        self._submitter.add(job)
        return await self._wait(job)

    def _modules(self, attempt: Attempt) -> list[str]:
        known = self.settings.config.get("modules", {})
        modules: list[str] = []
        for name, versions in attempt.command.packages:
            key = next((key for key in (*(f"{name}/{each}" for each in versions), name) if key in known), None)
            if key is None:
                self._cluster.warn(f"`modules` has no entry for the package '{name}', so it must be there already")
            else:
                modules += [known[key]] if isinstance(known[key], str) else known[key]
        return modules

    async def adopt(self, attempt: Attempt) -> Outcome:
        job = Job(attempt, self._service(attempt.location))
        self._cluster.locate(job, (await self._locator.ask([attempt]))[0])
        if not job.submission:
            raise JobLostError("the job never reached the queue")
        self._watcher.add(job)
        return await self._wait(job)

    async def _locate(self, attempts: list[Attempt]) -> Sequence[Result]:
        return await persist(lambda: self._cluster.host.run_each([scripts.locate(attempt) for attempt in attempts]))

    async def _wait(self, job: Job) -> Outcome:
        self._jobs[job.attempt.id] = job
        self._submitter.count(+1)
        try:
            result = await job.result
        finally:
            self._submitter.count(-1)
            self._watcher.drop(job)
        self._jobs.pop(job.attempt.id, None)
        # Only a job that is out of reach is left to run, for a resume to adopt.
        left = not job.ended_at or (job.entry and job.entry.state in ("impossible", "stuck"))
        if job.submission and left and not isinstance(result, LocationError):
            try:
                await self.kill(job.attempt)
            except LocationError:
                self._cluster.warn("some jobs could not be cancelled, and may still be in the queue")
        if isinstance(result, Exception):
            raise result
        return result

    async def kill(self, attempt: Attempt) -> None:
        """Gives up within seconds. What could not be killed is killed before anything else is submitted."""
        job = self._jobs.pop(attempt.id, None) or Job(attempt, self._service(attempt.location))
        job.end(JobLostError("the job was cancelled"))
        self._doomed[attempt.id] = job
        await self._killer.ask([])
        if attempt.id in self._doomed:
            raise LocationError(f"the queue of '{self._cluster.name}' has not confirmed its cancellation")

    async def _kill_doomed(self, _: list[None]) -> Sequence[None]:
        await asyncio.sleep(0.02)  # Ctrl-C brings hundreds.
        jobs, pause = list(self._doomed.values()), 0.1
        with suppress(TimeoutError):
            async with asyncio.timeout(_KILL_SECONDS):
                while jobs:
                    with suppress(LocationError):
                        if await self._cancel(jobs):
                            break
                    await asyncio.sleep(pause := 2 * pause)
        return []

    async def _cancel(self, jobs: Sequence[Job]) -> bool:
        """Whether none of them is in the queue any more."""
        cluster = self._cluster
        await cluster.host.run("\n".join(scripts.forbid(job.attempt) for job in jobs), "kill")
        if unplaced := [job for job in jobs if not job.submission]:
            texts = [scripts.locate(job.attempt) for job in unplaced]
            async with self._submitter.sending:
                for job, found in zip(unplaced, await cluster.host.run_each(texts, "kill"), strict=True):
                    cluster.locate(job, found)
        gone = cancelled = True
        for name in {job.submission.cluster for job in jobs if job.submission}:
            answer = await cluster.command(cluster.dialect.listing(name), "kill")
            if answer.code:
                return False
            if ids := cluster.still_queued(jobs, cluster.index(answer)):
                gone = False
                argv = cluster.dialect.cancel(name, ids)
                cancelled &= not (await cluster.command(quote(*argv), "kill")).code
        if cancelled:  # If they are slow to end and we give up, the queue sees to them.
            for job in jobs:
                self._doomed.pop(job.attempt.id, None)
        if gone:
            await cluster.host.run("\n".join(scripts.tidy(job.attempt) for job in jobs), "kill")
            for job in jobs:
                self._watcher.withdraw(job)
        return gone

    async def revive(self, location: Location) -> None:
        if self.inner:
            await self.inner.connector.revive(self.inner)
        if self._doomed:
            await self._killer.ask([])
