"""Port bindings on a step's outputs: the files are collected at the binding's target."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from streamflow.core.deployment import Outcome
from streamflow.core.errors import ToolError
from streamflow.cwl.tool import Invocation
from streamflow.data.produced import JobOutputs
from streamflow.engine.context import Context
from streamflow.engine.plan import Node


async def collect_bound(
    context: Context, node: Node, invocation: Invocation, outcome: Outcome, produced: JobOutputs, outdir: str
) -> dict[str, Any]:
    """A bound output that the tool did not leave in its own folder is looked for in the binding's `workdir`."""
    deployments = context.deployments
    names = [parameter["name"] for parameter in node.process.outputs]
    outputs = await invocation.collect(outcome.exit_code, produced, context.data, names - node.port_bindings.keys())
    for port, binding in node.port_bindings.items():
        with suppress(ToolError):
            outputs |= await invocation.collect(outcome.exit_code, produced, context.data, [port])
        if outputs.get(port) in (None, []):
            target = binding.targets[0]
            location = (await deployments.locations(target))[0]
            folder = await location.filesystem.make_folder(deployments.workdir(target, location))
            deployments.record_folder(target, location, folder, "input")
            there = produced.moved(location.filesystem, folder, outdir)
            outputs |= await invocation.collect(outcome.exit_code, there, context.data, [port])
    return {name: outputs[name] for name in names}


async def send_to_bound_ports(context: Context, node: Node, outputs: Mapping[str, Any]) -> None:
    for port, binding in node.port_bindings.items():
        location = (await context.deployments.locations(binding.targets[0]))[0]
        folder = await context.deployments.run_folder(binding.targets[0], location)
        await context.data.transfers.bring(await context.data.find_in(outputs[port]), location.filesystem, folder, 0)
