"""Checks a CWL object against the schema of its version, and brings it to long form, with cwl-utils' parsers.

Three things in them are replaced. Names stay as written, where the parsers would make URIs of them and so spoil an enum
symbol such as `C#`. An object is only tried as the class that it claims to be, so the first error is the real one and
no cascade follows. And results are plain mappings that hold just the fields which the document has.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from streamflow.core.errors import suggest
from streamflow.cwl.documents import Text
from streamflow.cwl.generated import private_copy

VERSIONS = ("v1.0", "v1.1", "v1.2")

_CWL = re.compile(r"^(cwl:|https://w3id.org/cwl/cwl#)")
_SCHEMA_CLASS = re.compile(r"(Array|Enum|Record)Schema$")
_ATTRIBUTES = {"class": "class_", "in": "in_", "type": "type_"}
_KEPT_AS_WRITTEN = ("default", "hints", "requirements", "run")
"""A default is data. The others are checked when their turn comes, and not always by these rules."""
_KINDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


class SchemaError(Exception):
    def __init__(self, message: str, place: Any, hint: str | None = None) -> None:
        self.message, self.place, self.hint = message, place, hint


class _MismatchError(Exception):
    """No loader of a field takes its value. The parsers do not catch this."""

    def __init__(self, value: Any, loader: Any) -> None:
        self.value, self.loader = value, loader


def term(name: str) -> str:
    """A word of CWL's vocabulary without its optional prefix."""
    return _CWL.sub("", name) if _CWL.match(name) else name


def parse(node: dict[str, Any], name: str, version: str) -> dict[str, Any]:
    """`node` as an object of the class `name`. Raises SchemaError."""
    parser = _parser(version)
    options = parser.LoadingOptions(fetcher=object(), no_link_check=True)
    result: dict[str, Any] = getattr(parser, f"{name}Loader").load(node | {"class": name}, "", options)
    return result


@cache
def _parser(version: str) -> Any:
    parser = private_copy(f"cwl_utils.parser.cwl_{version.replace('.', '_')}")

    def load_field(value: Any, loader: Any, base: str, options: Any, lc: Any = None) -> Any:
        try:
            return loader.load(value, base, options)
        except parser.ValidationException:
            raise _MismatchError(value, loader) from None

    def load_record(loader: Any, node: Any, base: str, options: Any, *_: Any, **__: Any) -> Any:
        if not isinstance(node, dict) or not _claims_to_be(node, loader.classtype):
            raise parser.ValidationException("")
        try:
            return _load(node, loader.classtype, version, lambda fields: loader.classtype.fromDoc(fields, "", options))
        except SchemaError as mistake:
            mistake.place = [mistake.place, node]  # An empty mapping or a number has no place of its own.
            raise
        except parser.ValidationException as failure:
            # All that is left for the parser itself to find is a missing field.
            missing = re.search(r"missing (?:required field `)?(\w+)", str(failure))
            raise SchemaError(f"the field '{missing[1]}' is missing" if missing else str(failure), node) from None

    parser._expand_url = lambda name, *_, **__: term(name)
    parser._load_field = load_field
    parser._RecordLoader.load = load_record
    return parser


def _claims_to_be(node: dict[str, Any], record: Any) -> bool:
    if "class" in record.attrs:
        return bool(node.get("class") == record.__name__)
    if kind := _SCHEMA_CLASS.search(record.__name__):
        return bool(node.get("type") == kind[1].lower())
    return record.__name__ != "Dirent" or node.get("class") not in ("File", "Directory")


def _load(node: dict[str, Any], record: Any, version: str, construct: Callable[[Any], Any]) -> dict[str, Any]:
    if record.__name__ in ("File", "Directory"):
        return node
    fields, kept = {}, {}
    for written, value in node.items():
        key = term(written)
        if key not in record.attrs:
            if key == "None":  # The parsers' name for the value of a step that is no mapping.
                raise SchemaError("a step must be a mapping with 'run', 'in' and 'out'", node)
            # cwltool allows identifiers, directives and the fields of other vocabularies on any object.
            if not (key in ("id", "name") or key.startswith(("$", "@")) or ":" in written):
                raise _unknown_field(key, record, version)
        elif key in _KEPT_AS_WRITTEN:
            kept[key] = value
        elif value is not None and key != "cwlVersion":
            fields[key] = value
    try:
        loaded = construct(fields | {"run": ""} if kept.get("run") is not None else fields)
    except _MismatchError as mismatch:
        raise _wrong_value(fields, mismatch.value, mismatch.loader) from None
    return {key: getattr(loaded, _ATTRIBUTES.get(key, key)) for key in fields} | kept


def _unknown_field(key: str, record: Any, version: str) -> SchemaError:
    name = record.__name__
    for later in VERSIONS[VERSIONS.index(version) + 1 :]:
        if key in getattr(getattr(_parser(later), name, None), "attrs", ()):
            return SchemaError(f"CWL {version} has no field '{key}' here", key, f"It needs 'cwlVersion: {later}'.")
    return SchemaError(f"unknown field '{key}' in {name}", key, suggest(key, record.attrs))


def _wrong_value(fields: dict[str, Any], value: Any, loader: Any) -> SchemaError:
    key = next((key for key in fields if fields[key] is value), None)
    key = key or next((key for key in fields if _holds(fields[key], value)), None)
    found = "this mapping" if isinstance(value, dict) else "this list" if isinstance(value, list) else None
    found = found or (repr(value[:60]) if isinstance(value, str) else json.dumps(value))
    expected = list(dict.fromkeys(_expected(loader)))
    words = [word.strip("'") for word in expected if word.startswith("'")]
    if isinstance(value, str) and words:
        hint = suggest(value, words)
    else:
        kinds = [kind for kind in expected if "text" not in expected or not kind.startswith("'")]
        hint = f"Expected {' or '.join(kinds)}."
    place = [value if isinstance(value, Text) else key, value, fields]
    if value is None and key in (None, "type", "items"):
        hint = "Fill in the empty entry. The type null needs quotes: 'null'."
    return SchemaError(f"{found} is not valid" + (f" for '{key}'" if key else " here"), place, hint)


def _holds(container: Any, value: Any) -> bool:
    return isinstance(container, list) and any(item is value for item in container)


def _expected(loader: Any) -> Iterator[str]:
    kind = type(loader).__name__
    if kind == "_UnionLoader":
        for alternate in loader.alternates:
            # An array's loader tries each item as a nested array first.
            if getattr(alternate, "items", None) not in loader.alternates:
                yield from _expected(alternate)
    elif kind == "_IdMapLoader":
        yield "a list of mappings, or a mapping of mappings"
    elif hasattr(loader, "inner"):
        yield from _expected(loader.inner)
    elif kind == "_EnumLoader":
        yield from (f"'{symbol}'" for symbol in loader.symbols)
    elif kind == "_RecordLoader" and (schema := _SCHEMA_CLASS.search(loader.classtype.__name__)):
        yield f"a mapping with 'type: {schema[1].lower()}'"
    elif kind == "_PrimitiveLoader":
        yield from (_KINDS[python_type] for python_type in _KINDS if python_type is loader.tp)
    else:
        yield {"_ArrayLoader": "a list", "_ExpressionLoader": "text"}.get(kind, "a mapping")
