"""Brings parameters and their types, as the parser leaves them, to the model's form."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from streamflow.core.errors import UnsupportedError, suggest
from streamflow.cwl.documents import Documents, candidates, plain, scoped, short_name
from streamflow.cwl.locations import resolve
from streamflow.cwl.model import Parameter, Type

PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "string", "File", "Directory", "Any")


@dataclass(frozen=True)
class Context:
    """Where in which document something is written."""

    documents: Documents
    uri: str
    scope: str
    version: str
    namespaces: dict[str, str]


@dataclass
class _Named:
    schema: dict[str, Any]
    context: Context
    converted: dict[bool, Type] = field(default_factory=dict)
    """For outputs and for inputs, whose defaults differ."""
    is_open: bool = False
    is_recursive: bool = False


class Types:
    """The named types of all the documents of one load. A tool may use those of the workflow that runs it."""

    def __init__(self) -> None:
        self._defined: dict[tuple[str, str], _Named] = {}

    def define(self, type_: Any, context: Context) -> None:
        """Take note of every definition with a name in a type."""
        for schema in _schemas(type_):
            if name := schema.get("name"):
                uri = context.documents.target(name, context.uri)[0] if "#" in name else name.uri
                self._defined[uri, scoped(context.scope if uri == context.uri else "", name)] = _Named(schema, context)

    def parameters(self, written: list[dict[str, Any]], context: Context, *, is_input: bool) -> list[Parameter]:
        """The inputs or outputs of a process, or the fields of a record."""
        result: list[Parameter] = []
        names = set()
        for fields in written:
            identifier = fields["id"] if "id" in fields else fields["name"]
            name = short_name(identifier)
            if name in names:
                context.documents.warn(f"'{name}' is declared twice", identifier)
            names.add(name)
            if "type" not in fields:
                raise context.documents.error(f"'{name}' has no type", identifier)
            type_ = self._convert(fields["type"], identifier, context, is_input)
            result.append({"name": name, "type": type_} | _details(fields, context, is_input))
        return result

    def _convert(self, type_: Any, owner: str, context: Context, is_input: bool) -> Type:
        if isinstance(type_, list):
            members = [self._convert(member, owner, context, is_input) for member in type_]
            union = [one for member in members for one in (member if isinstance(member, list) else [member])]
            return union[0] if len(union) == 1 else union
        if isinstance(type_, str):
            return str(type_) if type_ in PRIMITIVES else self._named(type_, owner, context, is_input)
        result: dict[str, Any] = {"type": str(type_["type"])}
        if result["type"] == "array":
            result["items"] = self._convert(type_["items"], owner, context, is_input)
        elif result["type"] == "enum":
            result["symbols"] = [_symbol(symbol, context) for symbol in type_["symbols"]]
        else:
            result["fields"] = self.parameters(type_.get("fields", []), context, is_input=is_input)
        return result | {key: plain(type_[key]) for key in ("inputBinding", "outputBinding") if key in type_}

    def _named(self, name: str, owner: str, context: Context, is_input: bool) -> Type:
        named = self._look_up(name, owner, context)
        schema = named.schema
        if named.is_open:
            # The model has no cycles. So the inner levels of a recursive type are passed on unchecked.
            named.is_recursive = True
            return "Any"
        if is_input not in named.converted:
            named.is_open = True
            named.converted[is_input] = self._convert(schema, schema["name"], named.context, is_input)
            named.is_open = False
        if named.is_recursive and any("inputBinding" in member for member in schema.get("fields", ())):
            source = context.documents.source(schema["name"])
            raise UnsupportedError("a type that contains itself cannot have an inputBinding", source)
        return named.converted[is_input]

    def _look_up(self, name: str, owner: str, context: Context) -> _Named:
        home = getattr(name, "uri", getattr(owner, "uri", context.uri))
        uri = context.documents.target(name, home)[0] if "#" in name else home
        for full_name in candidates(context.scope, name):
            if found := self._defined.get((uri, full_name)):
                return found
        alike = [found for (_, full_name), found in self._defined.items() if short_name(full_name) == short_name(name)]
        if len(alike) == 1:
            return alike[0]
        known = [*PRIMITIVES, *(short_name(full_name) for _, full_name in self._defined)]
        raise context.documents.error(f"unknown type '{name}'", [name, owner], suggest(short_name(name), known))


def _schemas(type_: Any) -> Iterator[dict[str, Any]]:
    if isinstance(type_, list):
        for member in type_:
            yield from _schemas(member)
    elif isinstance(type_, dict):
        yield type_
        yield from _schemas([type_.get("items"), *(member["type"] for member in type_.get("fields", ()))])


def _symbol(symbol: str, context: Context) -> str:
    """Packing turns a symbol into an identifier, `#main/mode/fast`. One that is not an identifier stays whole."""
    file, mark, name = context.documents.expand_prefix(symbol, context.namespaces).partition("#")
    is_identifier = (mark and name and (not file or "." in file)) or "://" in file
    return short_name(f"{file}{mark}{name}") if is_identifier else str(symbol)


def _details(fields: dict[str, Any], context: Context, is_input: bool) -> Parameter:
    copied = ("inputBinding", "outputBinding", "loadContents", "loadListing", "label")
    details = {key: plain(fields[key]) for key in copied if key in fields}
    if details.get("inputBinding", {}).get("loadContents"):
        details["loadContents"] = True
    if "doc" in fields:
        details["doc"] = documentation(fields["doc"])
    if "default" in fields:
        details["default"] = resolve(fields["default"], context.uri, context.namespaces)
    if "format" in fields:
        formats = [context.documents.expand_prefix(name, context.namespaces) for name in as_list(fields["format"])]
        details["format"] = formats if isinstance(fields["format"], list) else formats[0]
    if "secondaryFiles" in fields:
        patterns = [{"pattern": one} if isinstance(one, str) else one for one in as_list(fields["secondaryFiles"])]
        details["secondaryFiles"] = [{"required": is_input} | plain(pattern) for pattern in patterns]
    return details


def documentation(doc: str | list[str]) -> str:
    return "\n".join(map(str, as_list(doc)))


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
