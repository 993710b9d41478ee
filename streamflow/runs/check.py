"""Trying out the deployments of a streamflow.yml, without running any job."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from streamflow.core.command import Staged
from streamflow.core.deployment import DeploymentContext, Location, Target
from streamflow.core.errors import StreamFlowError, TransferError
from streamflow.core.tasks import settle
from streamflow.deployment.manager import Deployments
from streamflow.runs.launch import Launch
from streamflow.store.writer import Recorder


class Finding(NamedTuple):
    target: Target
    location: Location | None = None
    workdir: str | None = None
    free_bytes: int | None = None
    error: StreamFlowError | None = None


async def check(launches: Sequence[Launch]) -> list[Finding]:
    """One finding for each location of each target, and of each deployment that no binding names."""
    settings = launches[0].code.settings
    targets = [target for launch in launches for leaf in launch.code.root.leaves for target in leaf.binding.targets]
    targets += (target for launch in launches for binding in launch.code.workflow.ports for target in binding.targets)
    named = {target.deployment for target in targets}
    targets += (Target(name) for name in settings.deployments if name not in named)
    context = DeploymentContext(launches[0].header.id, settings.local_workdir)
    deployments = Deployments(settings.deployments, context, Recorder())
    try:
        found = await settle(_check(deployments, target) for target in dict.fromkeys(targets))
    finally:
        await deployments.stop(undeploy=True)
    return [finding for findings in found for finding in findings]


async def _check(deployments: Deployments, target: Target) -> list[Finding]:
    try:
        locations = await deployments.locations(target)
    except StreamFlowError as error:
        return [Finding(target, error=error)]
    return await settle(_try_folder(deployments, target, location) for location in locations)


async def _try_folder(deployments: Deployments, target: Target, location: Location) -> Finding:
    filesystem, workdir = location.filesystem, deployments.workdir(target, location)
    try:
        workdir = await filesystem.make_folder(workdir)
        probe = f"{workdir}/check-{os.urandom(8).hex()}"
        try:
            await filesystem.stage([Staged("text", probe, "written")])
            if await filesystem.read(probe, 100) != b"written":
                raise TransferError(f"a file written in {workdir} does not read back")
        finally:
            await filesystem.remove([probe])
        return Finding(target, location, workdir, await filesystem.free_space(workdir))
    except StreamFlowError as error:
        return Finding(target, location, workdir, error=error)
