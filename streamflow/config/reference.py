"""The schemas as tables of options, for `ext show` and the manual."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from streamflow.config.schemas import Bundle

_TYPE_NAMES = {"string": "text", "array": "list", "object": "mapping"}


class Option(NamedTuple):
    name: str
    """Its path from the top: `nodes[].hostname`, `services.NAME.file`."""
    type: str
    default: str
    """In JSON, or `required`, or empty."""
    description: str


def options(bundle: Bundle, schema: Any, apart: Sequence[Any] = ()) -> list[Option]:
    """Every current option beneath a schema. Those of the definitions in `apart` are left for a table of their own."""
    elsewhere = bundle.properties(*(part for part in apart if part is not schema))
    return list(_options(bundle, [schema], "", {id(rule) for rules in elsewhere.values() for rule in rules}))


def _options(bundle: Bundle, rules: list[Any], prefix: str, listed: set[int]) -> Iterator[Option]:
    expanded = list(bundle.expand(*rules))
    dot = f"{prefix}." if prefix else ""
    older = bundle.properties(*(rule for rule in expanded if rule.get("deprecated")))
    # A shared option is listed only at its first and shallowest place, which also ends recursion.
    fresh = {key: found for key, found in bundle.properties(*rules).items() if id(found[-1]) not in listed}
    listed.update(id(found[-1]) for found in fresh.values())
    required = [key for rule in expanded for key in rule.get("required", ())]
    for key, found in fresh.items():
        if key not in older and not bundle.keyword("deprecated", *found):
            default = bundle.keyword("default", *found)
            shown = "required" if key in required else "" if default is None else json.dumps(default)
            yield Option(dot + key, _type(bundle, found), shown, bundle.keyword("description", *found) or "")
            yield from _options(bundle, found, dot + key, listed)
    for keyword, name in (("items", f"{prefix}[]"), ("additionalProperties", f"{dot}NAME")):
        if inner := bundle.keyword(keyword, *rules):
            yield from _options(bundle, [inner], name, listed)


def _type(bundle: Bundle, rules: list[Any]) -> str:
    if choices := bundle.keyword("enum", *rules):
        return " or ".join(json.dumps(choice) for choice in choices)
    names = bundle.keyword("type", *rules) or "any"
    spelled = _TYPE_NAMES | ({"string": "path"} if bundle.keyword("format", *rules) == "path" else {})
    return " or ".join(spelled.get(name, name) for name in ([names] if isinstance(names, str) else names))
