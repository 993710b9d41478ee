"""A connector whose hosts exist only inside the runner, for finding how many one runner can keep busy."""

import asyncio
import os
from pathlib import Path
from typing import ClassVar

from streamflow.core.deployment import Connector, Location, Outcome
from streamflow.deployment.local_files import LocalFilesystem, LocalJobFiles

SECONDS_PER_JOB = 0.01


class SimulatedHosts(Connector):
    """Each host has one core and a disk of its own. It can only `echo`, and does that without a process."""

    schema: ClassVar = {"type": "object", "properties": {"hosts": {"type": "integer"}}}

    async def start(self):
        self._hosts = []
        for number in range(self.settings.config["hosts"]):
            disk = LocalFilesystem()
            disk.name = name = f"{self.settings.name}/{number}"
            self._hosts.append(Location(name, self, disk, name, f"{self.context.local_workdir}/{number}", cores=1))

    async def stop(self, *, undeploy):
        pass

    async def locations(self, service):
        return self._hosts

    async def run(self, attempt):
        os.makedirs(attempt.outdir)
        Path(attempt.outdir, attempt.command.stdout).write_text(" ".join(attempt.command.argv[1:]) + "\n")
        await asyncio.sleep(SECONDS_PER_JOB)
        return Outcome(0, LocalJobFiles(attempt.location.filesystem))

    async def kill(self, attempt):
        pass


def install(folder):
    """Returns the environment in which `type: simulated` is known."""
    metadata = folder / "simulated-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: simulated\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[streamflow.connectors]\nsimulated = {__name__}:SimulatedHosts\n")
    return {"PYTHONPATH": f"{folder}:{Path(__file__).parents[1]}"}
