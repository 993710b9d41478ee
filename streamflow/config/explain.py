"""Puts a schema violation in the user's terms."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any

from jsonschema import Draft202012Validator, ValidationError

from streamflow.config.schemas import Bundle
from streamflow.core.errors import suggest

if TYPE_CHECKING:
    from streamflow.config.document import Where

_TYPE_NAMES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "empty",
}
_BOUNDS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}


def explain(data: Any, bundle: Bundle, base: Where) -> tuple[str, Where, str | None] | None:
    """The message, place and hint of the most telling mistake in `data`, which lies at `base` in the file."""
    others = []
    for error in Draft202012Validator(bundle.root).iter_errors(data):
        where = (*base, *error.absolute_path)
        if error.validator not in ("additionalProperties", "unevaluatedProperties"):
            others.append((error, where))
            continue
        # An unknown key goes first: a misspelt one also makes a required one seem to be missing.
        known = bundle.properties(error.schema)
        patterns = [pattern for rule in bundle.expand(error.schema) for pattern in rule.get("patternProperties", ())]
        assert isinstance(error.instance, dict)
        for key in error.instance:
            if key not in known and not any(re.search(pattern, key) for pattern in patterns):
                hint = suggest(key, known) or "It takes no options."
                return f"unknown key '{key}' in {_name(where)}", (*where, key), hint
    if not others:
        return None
    error, where = others[0]
    problem, advice = _describe(error)
    return f"{_name(where)} {problem}", where, advice


def _name(where: Where) -> str:
    text = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in where)
    return text.removeprefix(".") or "the file"


def _describe(error: ValidationError) -> tuple[str, str | None]:
    rule: Any = error.validator_value
    value: Any = error.instance
    shown = {dict: "a mapping", list: "a list", type(None): "empty"}.get(type(value))
    shown = shown or (f"'{value}'" if isinstance(value, str) else json.dumps(value))
    match error.validator:
        case "required":
            missing = next(key for key in rule if key not in value)
            return f"needs '{missing}'", "Add the line `version: v1.0`." if missing == "version" else None
        case "type":
            wanted = [rule] if isinstance(rule, str) else rule
            hint = "Put `- ` before each entry." if wanted == ["array"] else None
            if isinstance(value, str) and re.fullmatch(r"[\d.]+|true|false", value) and "array" not in wanted:
                hint = "Remove the quotes."
            return f"must be {' or '.join(_TYPE_NAMES[name] for name in wanted)}, not {shown}", hint
        case "enum":
            return f"cannot be {shown}", suggest(str(value), map(str, rule))
        case "pattern" if rule == "^/":
            return "must start with '/'", f"Did you mean '/{value}'?"
        case "minItems" if rule == 1:
            return "must not be empty", None
        case str(keyword) if keyword in _BOUNDS:
            return f"must be {_BOUNDS[keyword]} {rule}, not {shown}", None
    return f"is not valid: {error.message}", None
