"""Connects the steps of a workflow, and checks what can be checked before any of them runs."""

from __future__ import annotations

from graphlib import CycleError, TopologicalSorter
from typing import Any

from streamflow.core.errors import suggest
from streamflow.cwl.documents import candidates, plain, scoped, short_name
from streamflow.cwl.locations import resolve
from streamflow.cwl.model import Link, Loop, Parameter, Process, StepInput, Type, WorkflowStep
from streamflow.cwl.parameters import Context, as_list
from streamflow.cwl.typecheck import spell

Fields = dict[str, Any]


class Wiring:
    """Of one workflow. Declare every step before connecting any."""

    def __init__(self, context: Context, written_inputs: list[Fields], inputs: list[Parameter]) -> None:
        self._context = context
        self._error = context.documents.error
        self._types: dict[str, Type] = {parameter["name"]: parameter["type"] for parameter in inputs}
        """By source: `reads` or `align/bam`."""
        self._sources = {scoped(context.scope, fields["id"]): short_name(fields["id"]) for fields in written_inputs}
        """By full name in the document."""
        self._steps: dict[str, tuple[WorkflowStep, Fields]] = {}

    def declare(self, fields: Fields, run: Process, loop: Fields | None) -> WorkflowStep:
        step = WorkflowStep(
            name=short_name(fields["id"]), inputs=[], outputs=[], run=run, when=plain(fields.get("when"))
        )
        if step.name in self._steps:
            raise self._error(f"there are two steps named '{step.name}'", fields["id"])
        self._steps[step.name] = (step, fields)
        self._declare_scatter(step, fields)
        depth = len(step.scatter) if step.scatter_method == "nested_crossproduct" else min(len(step.scatter), 1)
        depth += loop is not None and loop["outputMethod"] == "all"
        offered = {parameter["name"]: parameter["type"] for parameter in run.outputs}
        scope = scoped(self._context.scope, fields["id"])
        for output in fields["out"]:
            identifier = output["id"] if isinstance(output, dict) else output
            name = short_name(identifier)
            if name not in offered:
                message = f"the process of step '{step.name}' has no output '{name}'"
                raise self._error(message, identifier, suggest(name, offered))
            if name not in step.outputs:
                step.outputs.append(name)
            source = self._sources[scoped(scope, identifier)] = f"{step.name}/{name}"
            self._types[source] = _array(offered[name], depth)
        if loop is not None:
            step.loop = self._loop(loop, step, fields)
        return step

    def _loop(self, loop: Fields, step: WorkflowStep, fields: Fields) -> Loop:
        if step.scatter or step.when is not None:
            hint = "Move one of them to a subworkflow."
            raise self._error("a step with a loop can have neither 'scatter' nor 'when'", fields["id"], hint)

        def known(reference: str, names: list[str], side: str) -> str:
            if (name := short_name(reference)) not in names:
                raise self._error(
                    f"'{name}' is not in the '{side}' of step '{step.name}'", reference, suggest(name, names)
                )
            return name

        inputs = []
        for entry in loop["loop"]:
            if "id" not in entry:
                raise self._error("each entry of 'loop' needs an 'id'", [entry, fields["id"]])
            name = known(entry["id"], [short_name(given["id"]) for given in fields["in"]], "in")
            sources = tuple(known(source, step.outputs, "out") for source in as_list(entry.get("loopSource")))
            inputs.append(self._input(name, _link(sources, entry), entry))
        return Loop(when=str(loop["loopWhen"]), inputs=inputs, keeps_all=loop["outputMethod"] == "all")

    def _declare_scatter(self, step: WorkflowStep, fields: Fields) -> None:
        names = [short_name(entry["id"]) for entry in fields["in"]]
        for reference in as_list(fields.get("scatter")):
            if (name := short_name(reference)) not in names:
                raise self._error(
                    f"step '{step.name}' has no input '{name}' to scatter", reference, suggest(name, names)
                )
            step.scatter.append(name)
        if len(step.scatter) > 1 and "scatterMethod" not in fields:
            hint = "Choose dotproduct, flat_crossproduct or nested_crossproduct."
            raise self._error("a scatter over several inputs needs a 'scatterMethod'", fields["scatter"], hint)
        step.scatter_method = str(fields.get("scatterMethod", "dotproduct"))

    def connect_steps(self) -> list[WorkflowStep]:
        """The steps with their inputs, each after those that it depends on."""
        order: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(self._steps, ()))
        for step, fields in self._steps.values():
            self._connect(step, fields)
            sources = [source for entry in step.inputs for source in entry.link.sources]
            order.add(step.name, *(source.partition("/")[0] for source in sources if "/" in source))
        try:
            return [self._steps[name][0] for name in order.static_order()]
        except CycleError as error:
            cycle = error.args[1]
            shown = " -> ".join(cycle if len(cycle) < 12 else [*cycle[:5], "...", *cycle[-5:]])
            raise self._error(f"steps depend on each other: {shown}", self._steps[cycle[0]][1]["id"]) from None

    def _connect(self, step: WorkflowStep, fields: Fields) -> None:
        wanted = {parameter["name"]: parameter for parameter in step.run.inputs}
        entries = {short_name(entry["id"]): entry for entry in fields["in"]}
        for name in [name for name in entries if name not in wanted and not _is_used(name, step, fields)]:
            # A spare input is a usual way to make a step wait. But a misspelt one silently loses its value.
            hint = suggest(name, wanted.keys() - entries.keys())
            if hint and hint.startswith("Did you mean"):
                message = f"the process of step '{step.name}' has no input '{name}', so its value is not used"
                self._context.documents.warn(message, entries[name]["id"], hint)
        for name, parameter in wanted.items():
            if name not in entries and "default" not in parameter and "null" not in as_list(parameter["type"]):
                message = f"step '{step.name}' leaves the required input '{name}' unconnected"
                raise self._error(message, fields["id"], f"Add '{name}' to its 'in'.")
        for name, entry in entries.items():
            is_checked = name in wanted and "valueFrom" not in entry
            sink = _array(wanted[name]["type"], step.scatter.count(name)) if is_checked else "Any"
            link = self.link(entry, "source", sink, f"the input '{name}' of step '{step.name}'")
            step.inputs.append(self._input(name, link, entry))

    def _input(self, name: str, link: Link, entry: Fields) -> StepInput:
        # As in cwltool, `self` has a listing that nobody asked for. Only an expression that names it pays for it.
        listing = "deep_listing" if "listing" in entry.get("valueFrom", "") else None
        return StepInput(
            name=name,
            link=link,
            default=resolve(entry.get("default"), self._context.uri, self._context.namespaces),
            value_from=plain(entry.get("valueFrom")),
            load_contents=entry.get("loadContents", False),
            load_listing=plain(entry.get("loadListing", listing)),
        )

    def link(self, fields: Fields, key: str, sink: Type, label: str) -> Link:
        references = as_list(fields.get(key))
        sources = tuple(self._source(reference) for reference in references)
        written = _link(sources, fields)
        merge, pick = written.merge, written.pick
        if merge is None and pick == "all_non_null" and sources and isinstance(fields[key], list):
            # cwltool wraps a list of one source here, and the standard does not. The types tell which was meant.
            merge = "merge_nested" if _fits(_array(self._types[sources[0]]), sink) else None
        for reference, source in zip(references, sources, strict=True):
            type_ = self._types[source]
            delivered = _merged(type_, merge)
            if pick in ("first_non_null", "the_only_non_null"):
                readings = [_items(delivered), type_]
            else:
                readings = [delivered] if isinstance(fields[key], list) else [delivered, type_]
            if not any(_fits(reading, sink) for reading in readings):
                message = f"'{source}' gives {spell(readings[0])}, but {label} takes {spell(sink)}"
                given, wanted = _spell_fields(type_), _spell_fields(sink)
                raise self._error(message, reference, given and wanted and f"Fields given: {given}. Taken: {wanted}.")
        return Link(sources, merge, pick)

    def _source(self, reference: str) -> str:
        for name in candidates(self._context.scope, reference):
            if name in self._sources:
                return self._sources[name]
        name = reference.rpartition("#")[2].removeprefix(f"{self._context.scope}/")
        if name in self._types:
            return name
        step, _, output = name.partition("/")
        hint = suggest(name, self._types)
        if step in self._steps and any(port["name"] == output for port in self._steps[step][0].run.outputs):
            hint = f"Add '{output}' to the 'out' of step '{step}'."
        raise self._error(f"'{name}' is neither an input of the workflow nor an output of a step", reference, hint)


def _link(sources: tuple[str, ...], fields: Fields) -> Link:
    merge = fields.get("linkMerge", "merge_nested" if len(sources) > 1 else None) if sources else None
    return Link(sources, plain(merge), plain(fields.get("pickValue")))


def _is_used(name: str, step: WorkflowStep, fields: Fields) -> bool:
    """Whether a step has its own use for an input that its process does not take."""
    expressions = [step.when or "", *(entry.get("valueFrom", "") for entry in fields["in"])]
    if step.loop:
        expressions += [step.loop.when, *(entry.value_from or "" for entry in step.loop.inputs)]
    return name in step.scatter or any(name in expression for expression in expressions)


def _array(items: Type, depth: int = 1) -> Type:
    for _ in range(depth):
        items = {"type": "array", "items": items}
    return items


def _is_array(type_: Type) -> bool:
    return isinstance(type_, dict) and type_["type"] == "array"


def _items(type_: Type) -> Type:
    return [member["items"] if _is_array(member) else member for member in as_list(type_)]


def _merged(type_: Type, merge: str | None) -> Type:
    return type_ if merge is None else _array(type_ if merge == "merge_nested" else _items(type_))


def _spell_fields(type_: Type) -> str | None:
    """The fields of the first record in a type."""
    for member in as_list(type_):
        if isinstance(member, dict) and "fields" in member:
            return ", ".join(f"{field['name']} ({spell(field['type'])})" for field in member["fields"])
        if _is_array(member):
            return _spell_fields(member["items"])
    return None


def _fits(source: Type, sink: Type) -> bool:
    """Whether some value of `source` may suit `sink`. Whether each does is checked when it arrives."""
    if source is sink or "Any" in (source, sink):
        return True
    if isinstance(source, list):
        return any(_fits(member, sink) for member in source if member != "null") or all(
            _fits(member, sink) for member in source
        )
    if isinstance(sink, list):
        return any(_fits(source, member) for member in sink)
    if isinstance(source, str) or isinstance(sink, str):
        return bool(source == sink)
    if source["type"] != sink["type"]:
        return False
    if source["type"] == "record":
        given = {field["name"]: field["type"] for field in source["fields"]}
        return all(_fits(given.get(field["name"], "null"), field["type"]) for field in sink["fields"])
    return source["type"] == "enum" or _fits(source["items"], sink["items"])
