"""Workflow inputs given as command-line options or Python values."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from streamflow.core.data import to_uri
from streamflow.core.errors import InputError, suggest
from streamflow.core.values import is_entry
from streamflow.cwl.jobfile import resolve
from streamflow.cwl.model import Process, Type
from streamflow.cwl.parameters import as_list
from streamflow.cwl.typecheck import kind, matches, spell

Given = Mapping[str, Any] | Sequence[str]
"""Values by name, or the words of a command line."""


def read(given: Given, process: Process) -> dict[str, Any]:
    """As CWL values. Paths are relative to the current folder."""
    types = {parameter["name"]: parameter["type"] for parameter in process.inputs}
    values = dict(given) if isinstance(given, Mapping) else _parse(given, types)
    for name in values.keys() - types.keys():
        raise InputError(f"the workflow has no input '{name}'", hint=suggest(name, types))
    here = to_uri(os.getcwd().rstrip("/") + "/")
    return {name: resolve(_coerce(types[name], value), here, process.namespaces) for name, value in values.items()}


def _coerce(expected: Type, value: Any) -> Any:
    """Python's ways to spell a value: a path for a File or Directory, and a tuple or range for an array."""
    members = as_list(expected)
    if isinstance(value, (os.PathLike, str)):
        text = os.fspath(value)
        classes = [name for name in ("File", "Directory") if name in members]
        if not classes and "Any" in members and not isinstance(value, str):
            classes = ["File", "Directory"]
        if not classes or (isinstance(value, str) and matches(members, text)):
            return text
        return {"class": classes[-1 if os.path.isdir(text) else 0], "location" if "://" in text else "path": text}
    if isinstance(value, Mapping):
        fields = {f["name"]: f["type"] for m in members if kind(m) == "record" for f in m.get("fields", ())}
        return value if is_entry(value) else {key: _coerce(fields.get(key, "Any"), v) for key, v in value.items()}
    if isinstance(value, (list, tuple, range)):
        items = [item for member in members if kind(member) == "array" for item in as_list(member["items"])]
        return [_coerce(items or "Any", item) for item in value]
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers.
        return _coerce(expected, value.tolist())
    if value is not None and not isinstance(value, (bool, int, float)):
        raise InputError(f"a {type(value).__name__} cannot be the value of an input")
    return value


def _parse(words: Sequence[str], types: Mapping[str, Type]) -> dict[str, Any]:
    names = {name.replace("_", "-"): name for name in types} | {name: name for name in types}
    texts: dict[str, list[str]] = {}
    rest = list(reversed(words))
    while rest:
        word = rest.pop()
        option, has_value, text = word.removeprefix("--").partition("=")
        if not word.startswith("--"):
            raise InputError(
                f"'{word}' is not an option", hint="Give an input as --NAME VALUE; repeat it for an array."
            )
        negated = option not in names and option.startswith("no-") and option[3:] in names and not has_value
        if not (name := names.get(option[3:] if negated else option)):
            raise InputError(f"the workflow has no input '{option}'", hint=suggest(option, types))
        is_flag = "boolean" in as_list(types[name])
        if negated and not is_flag:
            raise InputError(f"--{option} is only for a boolean, and '{name}' is {spell(types[name])}")
        if not has_value:
            if is_flag and (negated or not rest or rest[-1].startswith("--")):
                text = "false" if negated else "true"
            elif not rest:
                raise InputError(f"--{option} needs a value: {spell(types[name])}")
            else:
                text = rest.pop()
        texts.setdefault(name, []).append(text)
    return {name: _value(name, types[name], given) for name, given in texts.items()}


def _value(name: str, expected: Type, texts: list[str]) -> Any:
    members = as_list(expected)
    arrays = [member for member in members if kind(member) == "array"]
    if len(texts) == 1 or not arrays:
        for value in _readings(members, texts[-1]):
            return value
    for array in arrays:
        readings = [_readings(as_list(array["items"]), text) for text in texts]
        if all(readings):
            return [reading[0] for reading in readings]
    raise InputError(f"--{name} takes {spell(expected)}, which '{' '.join(texts)}' is not")


def _readings(members: list[Type], text: str) -> list[Any]:
    """The values of the type that a word can stand for, the most likely first."""
    candidates: list[Any] = []
    for convert in (int, float, json.loads):
        try:
            value = convert(text)
        except (ValueError, RecursionError):
            continue
        if not isinstance(value, str) and not (isinstance(value, float) and not math.isfinite(value)):
            candidates.append(value)
    # Where text is allowed, "null" is the word.
    candidates = [*(c for c in candidates if c is not None or "string" not in members), text]
    return [value for value in (_coerce(members, c) for c in candidates) if matches(members, value)]


def describe(process: Process) -> str:
    """The inputs as options, for `--help`."""
    lines = []
    for parameter in process.inputs:
        name, members = parameter["name"], [m for m in as_list(parameter["type"]) if m != "null"]
        if members == ["boolean"]:
            usage = f"--{name}, --no-{name}"
        elif len(members) == 1 and kind(members[0]) == "array":
            usage = f"--{name} {_placeholder(members[0]['items'])} (repeat it)"
        else:
            usage = f"--{name} {_placeholder(members)}"
        about = parameter.get("label") or parameter.get("doc") or ""
        lines.append(f"  {usage:<36} {' '.join(' '.join(as_list(about)).split())}".rstrip())
    return "\n".join(["inputs:", *(lines or ["  (none)"])])


def _placeholder(expected: Type) -> str:
    def one(member: Type) -> str:
        if kind(member) == "enum":
            return "{" + ",".join(member["symbols"]) + "}"
        return member.upper() if isinstance(member, str) and member != "Any" else "JSON"

    return "|".join(one(member) for member in as_list(expected) if member != "null")
