"""Building a tool's command line from its bindings."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import Any

from streamflow.core.values import Memo, is_entry, is_large
from streamflow.cwl.expressions import Field, Scope, as_text, is_expression
from streamflow.cwl.model import CommandLineTool, Parameter, Type
from streamflow.cwl.typecheck import declarations, kind, select

Binding = Mapping[str, Any]
Key = tuple[tuple[bool, Any], ...]
"""Positions, indices and names, each marked as text or not, so that numbers sort first."""
Piece = tuple[Key, list[str]]

_ANY_ARRAY = {"type": "array", "items": "Any"}


class CommandLine:
    def __init__(self, tool: CommandLineTool) -> None:
        self._tool = tool
        self._shell = tool.requirement("ShellCommandRequirement") is not None
        self._base = self._quoted(tool.base_command, {})
        self._bound = [
            (parameter, not any(is_expression(b.get("valueFrom")) or is_expression(b.get("position")) for b in found))
            for parameter in tool.inputs
            if (found := [item["inputBinding"] for item in declarations(parameter) if "inputBinding" in item])
        ]
        self._shared: Memo[list[Piece]] = Memo()

    def build(self, scope: Scope) -> list[str]:
        pieces: list[Piece] = []
        for index, binding in enumerate(self._tool.arguments):
            field = ("arguments", str(index))
            key = ((False, _position(binding, None, scope, field)), (False, index))
            pieces.append((key, self._words(binding, None, scope, field)))
        for parameter, constant in self._bound:
            pieces += self._input(parameter, constant, scope)
        pieces.sort(key=itemgetter(0))
        words = list(self._base)
        for _, more in pieces:
            words += more
        return ["/bin/sh", "-c", " ".join(words)] if self._shell else words

    def _input(self, parameter: Parameter, constant: bool, scope: Scope) -> list[Piece]:
        name = parameter["name"]
        value = scope.inputs.get(name)
        if value is None:
            return []

        def bind() -> list[Piece]:
            field = ("inputs", name, "inputBinding")
            return self._bind(parameter["type"], parameter.get("inputBinding"), value, (), name, scope, field)

        return self._shared.get(value, bind, name) if constant and is_large(value) else bind()

    def _bind(
        self, expected: Type, binding: Binding | None, value: Any, index: Key, name: str, scope: Scope, field: Field
    ) -> list[Piece]:
        """The pieces for a value and all within it. They stay together, as one, if the value has a binding."""
        inner: list[Piece] = []
        if isinstance(value, (list, dict, str)) and (binding is None or "valueFrom" not in binding):
            expected = select(expected, value)
            if expected == "Any" and isinstance(value, list):
                expected = _ANY_ARRAY
            if kind(expected) == "array":
                each = expected.get("inputBinding")
                if each is None and binding is not None and "itemSeparator" not in binding:
                    each = {}
                if each is not None or not isinstance(expected["items"], str):
                    outer = () if each is None else index
                    for number, item in enumerate(value):
                        place = ((False, number), *outer)
                        inner += self._bind(expected["items"], each, item, place, name, scope, field)
            elif isinstance(expected, dict) and "inputBinding" in expected:
                bare = {key: item for key, item in expected.items() if key != "inputBinding"}
                inner = self._bind(bare, expected["inputBinding"], value, index, name, scope, field)
            elif kind(expected) == "record" and isinstance(value, dict):
                for member in expected.get("fields", ()):
                    if (item := value.get(member["name"])) is not None:
                        own = member.get("inputBinding")
                        inner += self._bind(member["type"], own, item, index, member["name"], scope, field)
        if binding is None:
            return inner
        words = self._words(binding, value, scope, field)
        for _, more in sorted(inner, key=itemgetter(0)):
            words += more
        return [((*index, (False, _position(binding, value, scope, field)), (True, name)), words)]

    def _words(self, binding: Binding, value: Any, scope: Scope, field: Field) -> list[str]:
        """What a binding itself adds, without the bindings nested in its type."""
        computed = "valueFrom" in binding
        if computed:
            value = scope.evaluate(binding["valueFrom"], (*field, "valueFrom"), value)
        prefix = binding.get("prefix")
        words = [prefix] if prefix else []
        if value is None or value is False or (value == [] and not computed):
            return []
        if isinstance(value, list):
            if not (value and binding.get("itemSeparator")):
                return self._quoted([*words, *map(_text, _flat(value))] if computed else words, binding)
            value = binding["itemSeparator"].join(map(_text, _flat(value)))
        if value is True or (isinstance(value, dict) and not is_entry(value)):
            return self._quoted(words, binding)
        if is_entry(value) and "path" not in value:
            raise scope.error(f"a {value['class']} on the command line must be one of the inputs", field)
        text = _text(value)
        if prefix is not None and binding.get("separate", True):  # Even an empty prefix, as in cwltool.
            return self._quoted([prefix, text], binding)
        return self._quoted([(prefix or "") + text], binding)

    def _quoted(self, words: list[str], binding: Binding) -> list[str]:
        return list(map(shlex.quote, words)) if self._shell and binding.get("shellQuote", True) else words


def _position(binding: Binding, value: Any, scope: Scope, field: Field) -> int:
    position = binding.get("position", 0)
    return position if isinstance(position, int) else scope.expect("int?", position, (*field, "position"), value) or 0


def _flat(items: list[Any]) -> Iterator[Any]:
    for item in items:
        if isinstance(item, list):
            yield from _flat(item)
        elif item is not None:
            yield item


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float) and "e" in repr(value):
        from decimal import Decimal

        return format(Decimal(repr(value)), "f")
    if is_entry(value) and "path" in value:
        return str(value["path"])
    return str(value) if isinstance(value, (int, float)) else as_text(value)
