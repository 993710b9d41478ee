"""Checking a run's inputs before its first job."""

from __future__ import annotations

import logging
import os
from typing import Any

from streamflow.core.data import LOCAL, from_uri, to_uri
from streamflow.core.errors import InputError, Source
from streamflow.core.placement import Binding
from streamflow.core.values import Entry, entries, map_entries
from streamflow.engine.context import Context
from streamflow.runs import snapshot
from streamflow.runs.launch import Launch, locate_entry

logger = logging.getLogger("streamflow")


def _locations(value: Any) -> list[str]:
    return [entry["location"] for entry in entries(value) if "location" in entry]


async def bind(launch: Launch, context: Context, *, connect: bool = True) -> dict[str, Any]:
    """The workflow's inputs, complete. Without `connect`, those that are bound to a deployment are not looked at."""
    code, definition = launch.code, launch.definition
    if code.attachments and snapshot.outdated(code.attachments, code.process):
        folder = f"{await context.deployments.local_folder()}/snapshot"
        context.data.externals.restored |= snapshot.restore(code.attachments, folder)
        for location in _locations(definition.inputs):  # What was given is data, even if a document names it too.
            context.data.externals.restored.pop(location, None)
    values = dict(definition.inputs)
    defaults = {parameter["name"]: parameter.get("default") for parameter in code.process.inputs}
    bound = {binding.path[1:]: binding for binding in code.workflow.ports if binding.path[1:] in defaults}
    signature = code.root.signature
    if bound and not connect:
        signature = code.root.signature_without(bound)
    for name, binding in bound.items() if connect else ():
        values[name] = await _rebase(
            defaults[name] if values.get(name) is None else values[name], binding, launch, context
        )
    try:
        wanted = {name: value for name, value in values.items() if connect or name not in bound}
        await context.data.externals.survey(_locations(wanted))
        return await signature.bind(values, context.data, discover=True, error=InputError)
    except InputError as error:
        path, port = definition.settings_file, error.port
        if (
            path
            and port in definition.settings_entries
            and definition.settings_entries[port] is definition.inputs[port]
        ):
            error.source = locate_entry(path, port)
        elif path and port and port not in values:
            error.source = Source(path)
        raise


async def _rebase(value: Any, binding: Binding, launch: Launch, context: Context) -> Any:
    """Paths under the settings file's folder move onto the binding's workdir, and all are taken to be there."""
    target, definition = binding.targets[0], launch.definition
    location = (await context.deployments.locations(target))[0]
    workdir = await location.filesystem.make_folder(context.deployments.workdir(target, location))
    context.deployments.record_folder(target, location, workdir, "input")
    base = os.path.dirname(definition.settings_file or definition.reference).rstrip("/") + "/"

    def move(entry: Entry) -> Entry:
        entry = dict(entry)
        if entry.get("location", "").startswith("file://") and (place := from_uri(entry["location"]))[0] == LOCAL:
            path = os.path.join(workdir, place[1].removeprefix(base))
            entry["location"] = to_uri(path, location.filesystem.name)
        for key in ("secondaryFiles", "listing"):
            if key in entry:
                entry[key] = map_entries(entry[key], move)
        return entry

    return map_entries(value, move)


async def check_unchanged(launch: Launch, context: Context, inputs: dict[str, Any]) -> None:
    """Resume and recover promise the recorded inputs, and results from two versions of a file must not meet."""
    externals, record = context.data.externals, launch.resumed or launch.source
    assert record
    # Besides the inputs, it may have read defaults that are too large for the snapshot, and their secondary files.
    read = (uri for (uri,) in record.query("SELECT uri FROM externals WHERE uri LIKE 'file:///%' AND digest NOTNULL"))
    locations = {*_locations(inputs), *read} - externals.restored.keys()
    await externals.survey(locations)
    if not (changed := sorted(await externals.changed(locations))):
        return
    run = record.header.name
    more = f" (and {len(changed) - 1} more)" if len(changed) > 1 else ""
    message = f"the input {from_uri(changed[0])[1]}{more} has changed since run {run}"
    if launch.header.verb == "rerun" and not launch.resumed:
        logger.warning("Note that %s.", message)
    else:
        raise InputError(message, hint=f"To use it as it is now: streamflow fork {run} streamflow.yml")
