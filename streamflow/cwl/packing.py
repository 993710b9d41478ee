"""Writes a loaded process as one CWL v1.2 document, for provenance.

cwltool's packer is not used: it replaces an output with the input of the same name, and drops the `$namespaces` of all
files but the first.
"""

from __future__ import annotations

import posixpath
from typing import Any

from streamflow.cwl.features import CWLTOOL, OWN_EXTENSIONS
from streamflow.cwl.model import CommandLineTool, ExpressionTool, Link, Process, Requirements, StepInput, Type, Workflow

_BINDINGS = ("inputBinding", "outputBinding")


def pack(process: Process) -> dict[str, Any]:
    """The process is `#main`, its input `reads` is `#main/reads`, and each that it runs is named after its file."""
    names = {process: "#main"}
    counts = {"main": 1}
    graph = []
    waiting = [process]
    for current in waiting:
        for step in current.steps if isinstance(current, Workflow) else ():
            if step.run not in names:
                file = posixpath.basename(step.run.base)
                counts[file] = counts.get(file, 0) + 1
                names[step.run] = f"#{file}" if counts[file] == 1 else f"#{file}_{counts[file]}"
                waiting.append(step.run)
        graph.append(_process(current, names))
    metadata = {
        "$namespaces": process.namespaces | {"cwltool": CWLTOOL},
        "$schemas": list(dict.fromkeys(uri for each in waiting for uri in each.ontologies)) or None,
    }
    return _present({"cwlVersion": "v1.2", **metadata, "$graph": graph})


def _process(process: Process, names: dict[Process, str]) -> dict[str, Any]:
    name = names[process]
    is_tool = isinstance(process, CommandLineTool)
    input_only = ("loadContents", "loadListing")
    inputs = [parameter["name"] for parameter in process.inputs]
    fields: dict[str, Any] = {
        "id": name,
        "class": "Operation" if type(process) is Process else type(process).__name__,
        "doc": process.doc,
        "requirements": _requirements(process.requirements, inputs),
        "hints": _requirements(process.hints, inputs),
    }
    for key, parameters, unwanted in (
        ("inputs", process.inputs, ("outputBinding",) if is_tool else _BINDINGS),
        ("outputs", process.outputs, ("inputBinding", *input_only) if is_tool else _BINDINGS + input_only),
    ):
        fields[key] = [{"id": f"{name}/{one['name']}"} | _without(one, ("name", *unwanted)) for one in parameters]
        for parameter in fields[key]:
            parameter["type"] = _type(parameter["type"], unwanted)
    if isinstance(process, CommandLineTool):
        fields |= {
            "baseCommand": process.base_command or None,
            "arguments": process.arguments or None,
            "stdin": process.stdin,
            "stdout": process.stdout,
            "stderr": process.stderr,
            "successCodes": process.success_codes or None,
            "temporaryFailCodes": process.temporary_fail_codes or None,
            "permanentFailCodes": process.permanent_fail_codes or None,
        }
    elif isinstance(process, ExpressionTool):
        fields["expression"] = process.expression
    elif isinstance(process, Workflow):
        for output, written in zip(process.outputs, fields["outputs"], strict=True):
            written |= _link(process.links[output["name"]], "outputSource", name)
        fields["steps"] = _steps(process, names)
    return _present(fields)


def _steps(workflow: Workflow, names: dict[Process, str]) -> list[dict[str, Any]]:
    steps = []
    inherited = workflow.hints | workflow.requirements
    for step in workflow.steps:
        name = f"{names[workflow]}/{step.name}"
        inputs = [
            _step_input(entry, name, "source", names[workflow])
            | {"loadContents": entry.load_contents or None, "loadListing": entry.load_listing}
            for entry in step.inputs
        ]
        own = {key: value for key, value in step.requirements.items() if inherited.get(key) != value}
        # The process that it runs repeats each as what it was, a requirement or a hint.
        required = {key: own.pop(key) for key in step.run.requirements if key in own}
        if loop := step.loop:
            required["Loop"] = {
                "loopWhen": loop.when,
                "loop": [_present(_step_input(entry, name, "loopSource", name)) for entry in loop.inputs],
                "outputMethod": "all" if loop.keeps_all else "last",
            }
        fields = {
            "id": name,
            "run": names[step.run],
            "in": [_present(entry) for entry in inputs],
            "out": [f"{name}/{output}" for output in step.outputs],
            "requirements": _requirements(required, []),
            "hints": _requirements(own, []),
            "scatter": [f"{name}/{entry}" for entry in step.scatter] or None,
            "scatterMethod": step.scatter_method if step.scatter else None,
            "when": step.when,
        }
        steps.append(_present(fields))
    return steps


def _step_input(entry: StepInput, step: str, key: str, scope: str) -> dict[str, Any]:
    link = _link(entry.link, key, scope)
    return {"id": f"{step}/{entry.name}", **link, "default": entry.default, "valueFrom": entry.value_from}


def _link(link: Link, key: str, scope: str) -> dict[str, Any]:
    sources = [f"{scope}/{source}" for source in link.sources]
    written = sources if link.merge else next(iter(sources), None)
    return _present({key: written, "linkMerge": link.merge, "pickValue": link.pick})


def _requirements(requirements: Requirements, inputs: list[str]) -> list[dict[str, Any]] | None:
    written = []
    for name, fields in requirements.items():
        if name == "Secrets":
            fields = {"secrets": [secret for secret in fields["secrets"] if secret in inputs]}
        written.append(fields | {"class": f"cwltool:{name}" if name in OWN_EXTENSIONS else name})
    return written or None


def _type(type_: Type, unwanted: tuple[str, ...]) -> Type:
    """A named type may have bindings that are not allowed in every place where it is used."""
    if isinstance(type_, list):
        return [_type(member, unwanted) for member in type_]
    if isinstance(type_, str):
        return type_
    result = _without(type_, unwanted if "name" in type_ else (*unwanted, "outputBinding"))
    return result | {key: _type(result[key], unwanted) for key in ("type", "items", "fields") if key in result}


def _without(fields: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in keys}


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
