"""What makes a tool the tool that it is, for deciding whether an earlier job's result still holds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from streamflow.core.values import Entry, entries
from streamflow.cwl.model import CommandLineTool, ExpressionTool, Process, Workflow

ENVIRONMENT_PARTS = ("DockerRequirement", "SoftwareRequirement", "EnvVarRequirement")

_REQUIREMENT_PARTS = (
    *ENVIRONMENT_PARTS,
    "InitialWorkDirRequirement",
    "InplaceUpdateRequirement",
    "LoadListingRequirement",
    "MPIRequirement",
    "NetworkAccess",
    "ShellCommandRequirement",
)
_IGNORED = frozenset({"doc", "label", "default", "streamable", "id", "name", "class"})
# A document may write these lists as maps, whose order means nothing.
_KEYED_BY = {"fields": "name", "envDef": "envName", "packages": "package"}


def describe(process: Process) -> dict[str, Any]:
    """A tool's interface and body as JSON data, by the names of their parts. Embedded files stay as entries."""
    parts: dict[str, Any] = {"cwlVersion": process.version}
    # The names made up for unnamed streams follow from the document's path, which must not count.
    made_up = process.generated_names if isinstance(process, CommandLineTool) else ()
    for side, parameters in (("inputs", process.inputs), ("outputs", process.outputs)):
        for parameter in parameters:
            part = _essence(parameter)
            if isinstance(name := part.get("outputBinding", {}).get("glob"), str) and name in made_up:
                part["outputBinding"] = "stdout" if name == getattr(process, "stdout", None) else "stderr"
            parts.setdefault(f"{side}.{parameter['name']}", []).append(part)
    for name in _REQUIREMENT_PARTS:
        if (requirement := process.requirement(name)) is not None:
            parts[name] = requirement.get("listing") if name == "InitialWorkDirRequirement" else _essence(requirement)
    body: dict[str, Any] = {
        "expressionLib": (process.requirement("InlineJavascriptRequirement") or {}).get("expressionLib")
    }
    if isinstance(process, ExpressionTool):
        body["expression"] = process.expression
    elif isinstance(process, CommandLineTool):
        body.update(
            baseCommand=process.base_command,
            arguments=_essence(process.arguments),
            stdin=process.stdin,
            stdout=process.stdout in made_up or process.stdout,
            stderr=process.stderr in made_up or process.stderr,
            successCodes=sorted(process.success_codes),
            failCodes=[0] if 0 in (*process.temporary_fail_codes, *process.permanent_fail_codes) else None,
        )
    return {**parts, **{name: part for name, part in body.items() if part}}


def _essence(node: Any) -> Any:
    if isinstance(node, list):
        return [_essence(item) for item in node]
    if not isinstance(node, dict):
        return node
    kept = {}
    for key, item in sorted(node.items()):
        if key in _KEYED_BY:
            kept[key] = dict(sorted({inner[_KEYED_BY[key]]: _essence(inner) for inner in item}.items()))
        elif key not in _IGNORED and ":" not in key:
            kept[key] = _essence(item)
    return kept


def embedded(process: Process) -> Iterator[Entry]:
    """Every File and Directory that the documents of a process and of all beneath it name."""
    yield from entries([parameter.get("default") for parameter in process.inputs])
    if isinstance(process, Workflow):
        for step in process.steps:
            yield from entries([step_input.default for step_input in step.inputs])
            yield from embedded(step.run)
    else:
        yield from entries((process.requirement("InitialWorkDirRequirement") or {}).get("listing"))
