"""Turning the values that reach a process or a step into the inputs that it declares."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from streamflow.core.data import Files
from streamflow.core.errors import DocumentError, Source, StreamFlowError
from streamflow.core.values import Entry, Memo, is_entry, is_large, map_entries
from streamflow.cwl import fileobjects
from streamflow.cwl.expressions import Expressions, Scope, show
from streamflow.cwl.fileobjects import Invalid, change_entries, complete, same_or
from streamflow.cwl.formats import Formats
from streamflow.cwl.locations import expand_prefix
from streamflow.cwl.model import Parameter, Process, StepInput, Type
from streamflow.cwl.parameters import as_list
from streamflow.cwl.typecheck import declarations, kind, matches, mismatch, select


class _Once:
    """Works on a value once, however many jobs ask at the same time. A failure is not remembered."""

    def __init__(self) -> None:
        self._memo: Memo[tuple[asyncio.Lock, list[Any]]] = Memo()

    async def get(self, value: Any, compute: Callable[[], Awaitable[Any]], variant: Hashable = None) -> Any:
        lock, result = self._memo.get(value, lambda: (asyncio.Lock(), []), variant)
        async with lock:
            if not result:
                result.append(await compute())
        return result[0]


async def _walk(
    value: Any, expected: Type, owner: Parameter, change: Callable[[Entry, Parameter], Awaitable[Entry]]
) -> Any:
    """Change each entry of a checked value, knowing the parameter or field that declares it. Fills in null fields."""
    if not isinstance(value, (list, dict)):
        return value
    expected = select(expected, value)
    if kind(expected) == "array":
        return same_or(value, [await _walk(item, expected["items"], owner, change) for item in value])
    if kind(expected) == "record" and isinstance(value, dict) and not is_entry(value):
        fields = {field["name"]: field for field in expected.get("fields", ())}
        record = {**dict.fromkeys(fields), **value}
        for name, item in record.items():
            field = fields.get(name, {"type": "Any"})
            record[name] = await _walk(item, field["type"], field, change)
        return same_or(value, record)
    return await change_entries(value, lambda entry: change(entry, owner))


class _Port:
    """One input. `load` needs only its own value; `inspect` evaluates expressions, which may read all the others."""

    def __init__(self, parameter: Parameter, process: Process, expressions: Expressions, formats: Formats) -> None:
        self.name: str = parameter["name"]
        self.default = parameter.get("default")
        self.type: Type = parameter["type"]
        self._parameter = parameter
        self._process = process
        self._formats = formats
        self._field = ("inputs", self.name)
        self._listing = fileobjects.default_listing(process)
        declared = list(declarations(parameter))
        texts = [text for item in declared for text in as_list(item.get("format"))]
        texts += [text for item in declared for rule in item.get("secondaryFiles", ()) for text in rule.values()]
        self.inspects = bool(texts)
        self._independent = not any(map(expressions.reads_inputs, texts))
        self._once = _Once()

    def is_shared(self, value: Any) -> bool:
        """Whether other jobs may bring the same value and the work on it is worth sharing. A listing can be large."""
        return value is self.default or is_large(value) or (isinstance(value, dict) and value.get("class") != "File")

    async def load(self, value: Any, files: Files, discover: bool) -> Any:
        async def change(entry: Entry, owner: Parameter) -> Entry:
            entry = await complete(entry, files, self._process.base, trust=not discover)
            if owner.get("loadContents"):
                entry = await fileobjects.load_contents(entry, files, self._process.version)
            return await fileobjects.load_listing(entry, owner.get("loadListing") or self._listing, files)

        async def compute() -> Any:
            if not matches(self.type, value):
                raise _WrongType
            return await _walk(value, self.type, self._parameter, change)

        return await (self._once.get(value, compute, ("load", discover)) if self.is_shared(value) else compute())

    async def inspect(self, value: Any, scope: Scope, files: Files, discover: bool) -> Any:
        async def change(entry: Entry, owner: Parameter) -> Entry:
            if entry["class"] != "File":
                return entry
            if owner.get("format"):
                await self._check_format(entry, owner, scope, files)
            # What an earlier step attached is taken as it is.
            if owner.get("secondaryFiles") and (discover or "secondaryFiles" not in entry):
                return await self._attach(entry, owner, scope, files, discover)
            return entry

        def compute() -> Awaitable[Any]:
            return _walk(value, self.type, self._parameter, change)

        shared = self._independent and (discover or self.is_shared(value))
        return await (self._once.get(value, compute, ("inspect", discover)) if shared else compute())

    async def _check_format(self, entry: Entry, owner: Parameter, scope: Scope, files: Files) -> None:
        field = (*self._field, "format")
        wanted = [name for text in as_list(owner["format"]) for name in as_list(scope.evaluate(text, field, entry))]
        for name in wanted:
            if not isinstance(name, str):
                raise scope.error(f"a format must be a string, but it is {show(name)}", field)
        wanted = [expand_prefix(name, self._process.namespaces) for name in wanted]
        actual = entry.get("format")
        if wanted and not (isinstance(actual, str) and await self._formats.accepts(wanted, actual, files)):
            has = f"the format {actual}" if actual else "no format"
            raise Invalid(f"{entry['basename']} has {has}, but must have the format {' or '.join(wanted)}")

    async def _attach(self, entry: Entry, owner: Parameter, scope: Scope, files: Files, discover: bool) -> Entry:
        attached: list[Entry] = list(entry.get("secondaryFiles", ()))
        base = entry.get("location", self._process.base)
        for wanted, required in fileobjects.secondary_candidates(owner, entry, scope, self._field, required=True):
            name = wanted.rpartition("/")[2] if isinstance(wanted, str) else wanted.get("basename")
            if any(other["basename"] == name for other in attached):
                continue
            if not isinstance(wanted, str):
                location = fileobjects.locate(wanted, base)
                if required or location is None or await files.stat(location):
                    # An expression renames a secondary file by returning it with another basename.
                    attached = [other for other in attached if location is None or other.get("location") != location]
                    attached.append(await complete(wanted, files, base))
                continue
            location = fileobjects.locate({"location": fileobjects.sibling(base, wanted)}, base)
            node = await files.stat(location) if location and discover and "location" in entry else None
            if location and node and name:
                attached.append(fileobjects.from_node(location, name, node))
            elif required and discover:
                raise Invalid(f"the secondary file {wanted} is missing beside {fileobjects.display(base)}")
            elif required:
                raise Invalid(
                    f"{entry['basename']} came without its secondary file {wanted}",
                    "Declare it in secondaryFiles of the workflow input or step output that the file comes from.",
                )
        return {**entry, "secondaryFiles": attached}


class _WrongType(Exception):
    pass


class Signature:
    """The inputs and outputs that a process declares."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.expressions = Expressions.of(process)
        formats = Formats(process.ontologies)
        self._ports = [_Port(parameter, process, self.expressions, formats) for parameter in process.inputs]
        self._inspected = [port for port in self._ports if port.inspects]
        self._checked_outputs: Memo[Any] = Memo()

    async def bind(
        self, values: Mapping[str, Any], files: Files, *, discover: bool, error: type[StreamFlowError] = DocumentError
    ) -> dict[str, Any]:
        """Exactly the declared inputs, checked and complete. An error has the input's name in its `port`.

        With `discover` the values come from the user: every file is looked up, with the secondary files beside it.
        """
        inputs: dict[str, Any] = {}
        try:
            for port in self._ports:
                given = values.get(port.name)
                value = port.default if given is None else given
                if isinstance(value, (list, dict)):
                    value = await port.load(value, files, discover or given is None)
                elif not matches(port.type, value):
                    raise _WrongType
                inputs[port.name] = value
            for port in self._inspected:
                scope = Scope(self.expressions, inputs)
                found = discover or values.get(port.name) is None
                inputs[port.name] = await port.inspect(inputs[port.name], scope, files, found)
        except _WrongType:
            wrong = mismatch(port.type, value, port.name)
            assert wrong is not None
            if value is None:
                raise self._error(error, port, f"the required input '{port.name}' has no value") from None
            if port.name in (self.process.requirement("Secrets") or {}).get("secrets", ()):
                raise self._error(error, port, f"the secret input '{port.name}' has the wrong type") from None
            raise self._error(error, port, f"input {wrong}", wrong.hint) from None
        except Invalid as problem:
            raise self._error(error, port, f"input '{port.name}': {problem.args[0]}", *problem.args[1:]) from None
        return inputs

    def _error(self, error: type[StreamFlowError], port: _Port, text: str, hint: str | None = None) -> StreamFlowError:
        raised = error(text, self.process.locate("inputs", port.name), hint)
        raised.port = port.name
        return raised

    def check_outputs(self, values: Mapping[str, Any], inputs: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """A workflow's declared outputs, checked and with their formats, whose expressions may read `inputs`.

        A file keeps a format that it already has, as in cwltool: a later step may ask for it.
        """
        for parameter in self.process.outputs:
            value = values.get(parameter["name"])
            if is_large(value):
                self._checked_outputs.get(value, lambda: self._check_output(parameter, value), parameter["name"])  # noqa: B023
            else:
                self._check_output(parameter, value)
        return self.label_outputs(values, Scope(self.expressions, inputs or {}), relabel=False)

    def _check_output(self, parameter: Parameter, value: Any) -> None:
        wrong = mismatch(parameter["type"], value, parameter["name"])
        if wrong is None or (wrong.value is None and wrong.expected == "Any"):
            return
        error = DocumentError(f"output {wrong}", self.process.locate("outputs", parameter["name"]))
        if wrong.value is not None:
            raise error
        # Published workflows link optional results to required outputs, and cwltool lets the null through.
        logging.getLogger("streamflow").warning("%s", error)

    def label_outputs(self, values: Mapping[str, Any], scope: Scope, *, relabel: bool = True) -> dict[str, Any]:
        """Exactly the declared outputs, with their formats."""

        def label(parameter: Parameter) -> Any:
            value, field = values.get(parameter["name"]), ("outputs", parameter["name"])
            if "format" not in parameter:
                return value

            def change(entry: Entry) -> Entry:
                if "format" in entry and not relabel:
                    return entry
                return fileobjects.with_format(entry, parameter, scope, field, self.process)

            return map_entries(value, change)

        return {parameter["name"]: label(parameter) for parameter in self.process.outputs}


_step_values: WeakKeyDictionary[Files, _Once] = WeakKeyDictionary()
"""For each run, what was made of the large values that passed through step inputs."""


async def _change_once(value: Any, change: Callable[[Entry], Awaitable[Entry]], files: Files, variant: Hashable) -> Any:
    if not is_large(value):
        return await change_entries(value, change)
    return await _step_values.setdefault(files, _Once()).get(value, lambda: change_entries(value, change), variant)


async def load_step_input(value: Any, step_input: StepInput, files: Files) -> Any:
    """A step input's value with its default's files complete, and with the contents and listings that it asks for."""
    is_default = value is step_input.default
    listed = step_input.load_listing not in (None, "no_listing")
    if not isinstance(value, (list, dict)) or not (is_default or step_input.load_contents or listed):
        return value

    async def change(entry: Entry) -> Entry:
        entry = await complete(entry, files, "file:///", trust=not is_default)
        if step_input.load_contents:
            entry = await fileobjects.load_contents(entry, files, "v1.2")
        return await fileobjects.load_listing(entry, step_input.load_listing, files)

    try:
        return await _change_once(value, change, files, step_input)
    except Invalid as problem:
        raise DocumentError(f"step input '{step_input.name}': {problem}") from None


async def settle(value: Any, files: Files, base: str) -> Any:
    """The result of an expression in its form between steps. Relative locations start from the document at `base`."""
    try:
        return await _change_once(value, lambda entry: complete(entry, files, base), files, base)
    except Invalid as problem:
        source = Source(fileobjects.display(base))
        raise DocumentError(f"an expression gave a wrong File or Directory: {problem}", source) from None
