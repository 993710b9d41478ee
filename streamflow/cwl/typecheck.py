"""Whether a value is of a CWL type, and if not, why."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from streamflow.core.errors import suggest
from streamflow.cwl.expressions import show
from streamflow.cwl.model import Type


def matches(expected: Type, value: Any) -> bool:
    if isinstance(expected, str):
        if expected == "string":
            return isinstance(value, str)
        if expected in ("File", "Directory"):
            return isinstance(value, dict) and value.get("class") == expected
        if value is None:
            return expected == "null"
        if expected == "Any":
            return True
        if isinstance(value, bool):
            return expected == "boolean"
        if expected in ("int", "long"):
            bound = 1 << (31 if expected == "int" else 63)
            return isinstance(value, int) and -bound <= value < bound
        return expected in ("float", "double") and isinstance(value, (int, float))
    if isinstance(expected, list):
        return select(expected, value) is not None
    if expected["type"] == "array":
        items = expected["items"]
        return isinstance(value, list) and all(matches(items, item) for item in value)
    if expected["type"] == "enum":
        return isinstance(value, str) and value in expected["symbols"]
    return isinstance(value, dict) and all(
        matches(field["type"], value.get(field["name"])) for field in expected.get("fields", ())
    )


def select(expected: Type, value: Any) -> Type:
    """The first member of a union that `value` belongs to, or None. Any other type is returned unchecked."""
    if not isinstance(expected, list):
        return expected
    for member in expected:
        if matches(member, value):
            return select(member, value)
    return None


def kind(expected: Type) -> str | None:
    """`array`, `record` or `enum`, or None for a primitive or a union."""
    return expected["type"] if isinstance(expected, dict) else None


def declarations(node: Any) -> Iterator[dict[str, Any]]:
    """A parameter with the compound types and record fields within it."""
    if isinstance(node, list):
        for item in node:
            yield from declarations(item)
    elif isinstance(node, dict):
        yield node
        yield from declarations([node.get("type"), node.get("items"), node.get("fields")])


def spell(expected: Type) -> str:
    if isinstance(expected, list):
        return " or ".join(map(spell, expected))
    if kind(expected) == "array":
        items = expected["items"]
        return f"({spell(items)})[]" if isinstance(items, list) else f"{spell(items)}[]"
    return kind(expected) or str(expected)


class Mismatch(NamedTuple):
    """The innermost part of a value that has the wrong type."""

    where: str
    expected: Type
    value: Any

    def __str__(self) -> str:
        wanted = "one of its symbols" if kind(self.expected) == "enum" else f"of type {spell(self.expected)}"
        return f"'{self.where}' must be {wanted}, but it is {show(self.value)}"

    @property
    def hint(self) -> str | None:
        if kind(self.expected) == "enum":
            return suggest(str(self.value), self.expected["symbols"])
        if self.expected == "string" and isinstance(self.value, (int, float)):
            return "Put it in quotes."
        if self.expected in ("int", "long", "float", "double") and re.fullmatch(r"'-?[\d.]+'", repr(self.value)):
            return "Remove the quotes."
        if self.expected in ("File", "Directory") and isinstance(self.value, str):
            return f"Write it as {{class: {self.expected}, path: ...}}."
        return None


def mismatch(expected: Type, value: Any, where: str) -> Mismatch | None:
    if matches(expected, value):
        return None
    if isinstance(expected, list) and len(members := [member for member in expected if member != "null"]) == 1:
        expected = members[0]
    inner: Any = ()
    if kind(expected) == "array" and isinstance(value, list):
        inner = (mismatch(expected["items"], item, f"{where}[{index}]") for index, item in enumerate(value))
    elif kind(expected) == "record" and isinstance(value, dict):
        inner = (mismatch(f["type"], value.get(f["name"]), f"{where}.{f['name']}") for f in expected["fields"])
    return next(filter(None, inner), Mismatch(where, expected, value))
