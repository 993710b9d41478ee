"""Jobs on the runner's own machine, spawned directly. This is the hot path of a run with many small jobs."""

from __future__ import annotations

import asyncio
import os
import resource
import stat
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from streamflow.core.data import LOCAL
from streamflow.core.deployment import Attempt, Connector, DeploymentContext, DeploymentSettings, Location, Outcome
from streamflow.deployment.capacity import local_capacity
from streamflow.deployment.local_files import (
    BLOCK,
    LocalFilesystem,
    LocalJobFiles,
    create,
    failure,
    in_thread,
    make_private,
    remove_tree,
)
from streamflow.deployment.processes import end_processes, on_exit, suspects
from streamflow.deployment.staging import secret_files, shortened

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
_CLEANUP_SECONDS = 30

_Exit = tuple[int, resource.struct_rusage]


class LocalConnector(Connector):
    outlives_runner = False

    def __init__(self, settings: DeploymentSettings, context: DeploymentContext, inner: Location | None) -> None:
        super().__init__(settings, context, inner)
        self._filesystem = LocalFilesystem()
        self._files = LocalJobFiles(self._filesystem)
        self._path = os.environ.get("PATH", os.defpath)
        self._locations: dict[str | None, list[Location]] = {}
        self._programs: dict[tuple[str, str], str] = {}
        self._running: dict[int, Attempt] = {}
        """By pid, which is also the session. A child keeps its pid until we reap it."""
        self._spare_tmpdirs: list[str] = []
        """Left as they were found, for the next jobs: on some disks, deleting a folder costs as much as a process."""

    async def start(self) -> None:
        pass

    async def stop(self, *, undeploy: bool) -> None:
        await asyncio.gather(*(self.kill(attempt) for attempt in list(self._running.values())))
        while self._spare_tmpdirs:
            with suppress(OSError):
                os.rmdir(self._spare_tmpdirs.pop())

    async def locations(self, service: str | None) -> Sequence[Location]:
        if service not in self._locations:
            cores, memory = local_capacity()
            location = Location(LOCAL, self, self._filesystem, os.uname().nodename, self.context.local_workdir, service)
            location.cores = min(cores, self.context.cores or cores)
            location.memory = min(memory, self.context.memory or memory)
            self._locations[service] = [location]
        return self._locations[service]

    async def find_program(self, location: Location, name: str, env: Mapping[str, str]) -> str | None:
        return self._find(name, env.get("PATH", self._path))

    def _find(self, name: str, path: str) -> str | None:
        if (name, path) not in self._programs:
            for candidate in [name] if "/" in name else [f"{folder or '.'}/{name}" for folder in path.split(":")]:
                if not candidate.startswith("/"):
                    return None  # It depends on the job's own folder.
                if os.access(candidate, os.X_OK) and os.path.isfile(candidate):
                    if "/" not in name and path == self._path:
                        self._programs[name, path] = candidate
                    return candidate
        return self._programs.get((name, path))

    async def run(self, attempt: Attempt) -> Outcome:
        command = attempt.command
        try:
            make_private(attempt.folder)
            os.mkdir(attempt.outdir)
            self._make_tmpdir(attempt.tmpdir)
            argv, staging = shortened(attempt)
            if staging:
                await self._filesystem.stage(staging)
            started = time.monotonic()
            process = self._spawn(attempt, argv)
        except BaseException as error:
            await self._tidy(attempt)
            if isinstance(error, OSError):
                raise failure("prepare the job", error) from error
            raise
        if isinstance(process, Outcome):
            await self._tidy(attempt)
            return process

        pid = process.pid
        ended: asyncio.Future[_Exit] = asyncio.get_running_loop().create_future()

        def exited(code: int, usage: resource.struct_rusage) -> None:
            process.returncode = code
            del self._running[pid]
            if not ended.done():
                ended.set_result((code, usage))

        self._running[pid] = attempt
        on_exit(pid, exited)
        limit = command.resources.time_limit
        if limit and not (await asyncio.wait([ended], timeout=limit))[0]:
            await self.kill(attempt)
            return Outcome((await ended)[0], self._files, f"exceeded its time limit of {limit:g} s", "time")
        code, usage = await ended
        if left := suspects(pid, time.monotonic() - started, self._running):
            await in_thread(lambda _: end_processes(attempt.folder, pid, left))
        await self._tidy(attempt)
        # Until it executes the tool a child is a copy of us, so a peak no higher than our own says nothing.
        own_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak = usage.ru_maxrss * _RSS_UNIT if usage.ru_maxrss > own_peak else None
        return Outcome(code, self._files, peak_memory=peak)

    def _make_tmpdir(self, path: str) -> None:
        if self._spare_tmpdirs:
            with suppress(OSError):  # It has been cleared away, or is on another disk.
                return os.rename(self._spare_tmpdirs.pop(), path)
        make_private(path)

    def _spawn(self, attempt: Attempt, argv: Sequence[str]) -> subprocess.Popen[bytes] | Outcome:
        command, folder, outdir = attempt.command, attempt.folder, attempt.outdir
        env = {"PATH": self._path, **command.env}
        stdout = os.path.join(outdir, command.stdout) if command.stdout else f"{folder}/stdout.log"
        stderr = os.path.join(outdir, command.stderr) if command.stderr else f"{folder}/stderr.log"
        streams: list[int] = []
        try:
            streams.append(os.open(command.stdin or os.devnull, os.O_RDONLY))
            streams.append(create(stdout))
            if stderr != stdout:
                streams.append(create(stderr))
            try:
                return subprocess.Popen(
                    argv,
                    executable=None if "/" in argv[0] else self._find(argv[0], env["PATH"]),
                    stdin=streams[0],
                    stdout=streams[1],
                    stderr=streams[-1],
                    cwd=outdir,
                    env=env,
                    start_new_session=True,
                )
            except FileNotFoundError:
                return Outcome(127, self._files, f"the program '{argv[0]}' was not found")
            except (OSError, ValueError) as error:
                return Outcome(126, self._files, f"'{argv[0]}' cannot be run: {getattr(error, 'strerror', error)}")
        finally:
            for stream in streams:
                os.close(stream)

    async def _tidy(self, attempt: Attempt) -> None:
        with suppress(OSError):
            if attempt.command.secrets:
                await in_thread(lambda _: _forget_secrets(attempt))
        with suppress(OSError):
            if os.lstat(attempt.tmpdir).st_mode & ~stat.S_ISGID == stat.S_IFDIR | 0o700 and not os.listdir(
                attempt.tmpdir
            ):
                self._spare_tmpdirs.append(attempt.tmpdir)
            else:
                await in_thread(lambda _: remove_tree(attempt.tmpdir))

    async def kill(self, attempt: Attempt) -> None:
        session = next((pid for pid, running in self._running.items() if running.id == attempt.id), None)

        def end() -> None:
            end_processes(attempt.folder, session)
            if attempt.command.cleanup:
                with suppress(OSError, subprocess.TimeoutExpired):
                    subprocess.run(
                        attempt.command.cleanup,
                        env={"PATH": self._path, **attempt.command.env},
                        input=b"",
                        capture_output=True,
                        timeout=_CLEANUP_SECONDS,
                        start_new_session=True,
                    )

        await in_thread(lambda _: end())
        await self._tidy(attempt)

    async def sweep(self, folder: str) -> None:
        await in_thread(lambda _: end_processes(folder))


def _forget_secrets(attempt: Attempt) -> None:
    for path in secret_files(attempt):
        remove_tree(path)
    secrets = [os.fsencode(secret) for secret in attempt.command.secrets if secret]
    overlap = max(map(len, secrets), default=0)
    for log in ("stdout.log", "stderr.log"):
        with suppress(FileNotFoundError), open(f"{attempt.folder}/{log}", "r+b") as file:
            for offset in range(0, os.fstat(file.fileno()).st_size, BLOCK):
                masked = block = os.pread(file.fileno(), BLOCK + overlap, offset)
                for secret in secrets:
                    masked = masked.replace(secret, b"*" * len(secret))
                if masked != block:
                    os.pwrite(file.fileno(), masked, offset)
