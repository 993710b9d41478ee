"""The base of connectors whose locations are hosts with a shell."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping

from streamflow.core.deployment import Attempt, Connector, DeploymentContext, DeploymentSettings, Location, Outcome
from streamflow.core.errors import LocationError
from streamflow.deployment.capacity import CGROUPS, limit_files, limited
from streamflow.deployment.quoting import quote
from streamflow.deployment.shell.filesystem import ShellFilesystem, host_of
from streamflow.deployment.shell.host import Host, persist
from streamflow.deployment.shell.jobs import Jobs

WORKDIR = "~/.streamflow/work"

_FACTS = (
    "unset OMP_NUM_THREADS OMP_THREAD_LIMIT; nproc || getconf _NPROCESSORS_ONLN || sysctl -n hw.ncpu",
    "if read -r _ size _ </proc/meminfo; then echo $((size * 1024)); else sysctl -n hw.memsize || sysctl -n hw.physmem"
    "; fi",
    f"cat {CGROUPS}",
    "for name in awk cat find grep head mkdir od tar; do sf_has $name || echo $name; done",
)


async def capacity(host: Host) -> tuple[float, int]:
    """The cores and MiB of memory that our processes may use on a host."""
    cores, memory, cgroups, missing = (result.stdout.strip() for result in await host.run_each(_FACTS))
    if missing:
        raise LocationError(f"'{host.name}' lacks {', '.join(missing.split())}", hint="Install them, or mend its PATH.")
    paths = list(limit_files(cgroups))
    script = "".join(f'line=; read -r line <{quote(path)}; echo "$line"\n' for path in paths)
    limits = dict(zip(paths, (await host.run(script)).stdout.splitlines(), strict=True)) if paths else {}
    known = (int(cores) if cores.isdigit() else 1, int(memory) if memory.isdigit() else 1 << 50)
    return limited(*known, cgroups, limits.__getitem__)


async def find_program(host: Host, name: str, env: Mapping[str, str]) -> str | None:
    path = quote(env["PATH"]) if "PATH" in env else "$PATH"
    script = (
        f"name={quote(name)} path={path} IFS=:; set -f\ncase $name in /*) path=/ name=${{name#/}};; */*) exit; esac"
    )
    script += "\nfor folder in $path; do file=${folder%/}/$name\n"
    script += '[ -f "$file" ] && [ -x "$file" ] && printf %s "$file" && break; done'
    found = os.fsdecode((await persist(lambda: host.run(script))).output)
    return found if found.startswith("/") else None


class ShellConnector(Connector):
    """A subclass that overrides `stop` or `revive` calls these too."""

    def __init__(self, settings: DeploymentSettings, context: DeploymentContext, inner: Location | None) -> None:
        super().__init__(settings, context, inner)
        self.hosts: list[Host] = []
        """Closed by `stop`."""
        self._jobs: dict[Host, Jobs] = {}

    async def locate(self, host: Host, hostname: str, workdir: str = WORKDIR, service: str | None = None) -> Location:
        """A location with the host's name, its own filesystem, and the capacity found there. It tries once."""
        if host not in self.hosts:
            self.hosts.append(host)
        cores, memory = await capacity(host)
        return Location(host.name, self, ShellFilesystem(host), hostname, workdir, service, cores, memory)

    def template(self, service: str | None) -> str | None:
        """The script that goes around the service's jobs."""
        return None

    def _jobs_at(self, location: Location) -> Jobs:
        host = host_of(location)
        if host not in self._jobs:
            self._jobs[host] = Jobs(host)
        return self._jobs[host]

    async def run(self, attempt: Attempt) -> Outcome:
        return await self._jobs_at(attempt.location).run(attempt, self.template(attempt.location.service))

    async def adopt(self, attempt: Attempt) -> Outcome:
        return await self._jobs_at(attempt.location).adopt(attempt)

    async def kill(self, attempt: Attempt) -> None:
        await self._jobs_at(attempt.location).kill(attempt)

    async def revive(self, location: Location) -> None:
        await host_of(location).revive()
        await self._jobs_at(location).kill()

    async def find_program(self, location: Location, name: str, env: Mapping[str, str]) -> str | None:
        return None if self.template(location.service) else await find_program(host_of(location), name, env)

    async def stop(self, *, undeploy: bool) -> None:
        await asyncio.gather(*(jobs.close() for jobs in self._jobs.values()))
        await asyncio.gather(*(host.close() for host in self.hosts))
