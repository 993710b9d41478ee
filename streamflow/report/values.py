"""A run's files and values as entities of a crate, in the profile's mapping of CWL's types."""

from __future__ import annotations

import itertools
import json
import mimetypes
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from streamflow.core.data import Node
from streamflow.core.values import Entry, entries, is_entry, map_entries
from streamflow.report.archive import Archive, Entity, link
from streamflow.report.originals import Originals, Unavailable, fingerprint

_TYPES = {
    **dict.fromkeys(("string", "enum"), "Text"),
    **dict.fromkeys(("int", "long"), "Integer"),
    **dict.fromkeys(("float", "double"), "Float"),
    "boolean": "Boolean",
    "File": "File",
    "Directory": "Dataset",
    "record": "PropertyValue",
}
_NUMBERED = re.compile(r"^(.[^.]*)_\d+(?=\.|$)")
"""How delivery tells outputs of one name apart."""


def escaped(text: str) -> str:
    return quote(text, errors="surrogatepass")


def formal_parameter(archive: Archive, identifier: str, parameter: dict[str, Any]) -> Entity:
    kinds = list(_kinds(parameter["type"]))
    types = {_TYPES.get(kind, "DataType"): None for kind in kinds if kind not in ("null", "array")}
    mapped = ["Collection" if kind == "File" and "secondaryFiles" in parameter else kind for kind in types]
    return archive.describe(
        identifier,
        "FormalParameter",
        name=parameter["id"].rpartition("/")[2],
        description=parameter.get("doc") or parameter.get("label"),
        additionalType=mapped[0] if len(mapped) == 1 else mapped or "DataType",
        multipleValues="True" if {"array", "record"} & set(kinds) else None,
        valueRequired="False" if "null" in kinds or "default" in parameter else None,
    )


def _kinds(type_: Any) -> Iterator[str]:
    if isinstance(type_, list):
        for member in type_:
            yield from _kinds(member)
    elif isinstance(type_, dict):
        yield type_["type"]
        yield from _kinds(type_.get("items", []))
    else:
        yield type_


class Values:
    """One name with one content is one entity, which joins the job that made a file to those that read it."""

    def __init__(self, archive: Archive, originals: Originals, folder: str, *, with_checksums: bool) -> None:
        """`with_checksums` concerns the files that are not packed."""
        self._with_checksums = with_checksums
        self.left_out: list[str] = []
        self._archive = archive
        self._originals = originals
        self._folder = folder
        self._known: dict[tuple[str, str], Entity] = {}
        self._packed: dict[tuple[str, str], Entity] = {}
        """By content and location."""
        self._groups: dict[tuple[str, ...], Entity] = {}

    def pack_recorded(self, path: str, content: bytes, executable: bool) -> None:
        """Add a file that the record itself holds."""
        entity = self._archive.add_file(self._folder + path, content, executable=executable)
        self._known[fingerprint(self._originals.hold(content)), os.path.basename(path)] = entity

    def pack(self, value: Any, folder: str, refusal: str | None = None) -> Any:
        """Put the files of `value` beneath `folder`. Returns it with their locations in the archive."""

        numbers = itertools.count(2)

        def place(entry: Entry, folder: str) -> Entry:
            name, location = entry.get("basename", ""), entry.get("location", "")
            node = self._originals.node_of(entry)
            try:
                if refusal or not node:
                    raise Unavailable(refusal or "its content was not recorded, as it is over 1 GiB or was never read")
                key = (fingerprint(node), location)
                entity = self._packed.get(key) or self._pack(entry, node, f"{self._folder}{folder}/{name}")
                if location:
                    self._packed[key] = entity
                moved = _relocated(entry, entity.id.removeprefix(self._folder).rstrip("/"))
            except Unavailable as why:
                self.left_out.append(f"{name}: {why}")
                # An address may carry a password or a token.
                address = urlsplit(location)
                moved = _relocated(entry, f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}")
                was = f" It was at {unquote(moved['location'])}" if location else ""
                self._data(entry)["description"] = f"Not packed: {why}.{was}"
            if "secondaryFiles" in entry:
                moved["secondaryFiles"] = [place(inner, folder) for inner in entry["secondaryFiles"]]
            return moved

        def place_apart(entry: Entry) -> Entry:
            names = [each.get("basename", "") for each in entries(entry)]
            clash = any(self._archive.has(f"{self._folder}{folder}/{name}") for name in names)
            return place(entry, f"{folder}~{next(numbers)}" if clash else folder)

        return map_entries(value, place_apart)

    def _pack(self, entry: Entry, node: Node, path: str) -> Entity:
        contents = self._originals.contents(node, entry.get("location", ""))
        made: dict[str, Entity] = {}
        for inside, each in node.walk():
            if each.children is not None:
                made[inside] = self._archive.add_folder(path + inside, name=os.path.basename(path + inside))
            else:
                content = contents[inside]
                executable = each.executable or (isinstance(content, str) and os.access(content, os.X_OK))
                kind = (not inside and entry.get("format")) or _media_type(path + inside)
                made[inside] = self._archive.add_file(
                    path + inside, content, each.sha1, executable, encodingFormat=kind
                )
            if inside:
                made[inside.rpartition("/")[0]].append_to("hasPart", made[inside])
            self._known.setdefault((fingerprint(each), os.path.basename(path + inside)), made[inside])
        self._known.setdefault((fingerprint(node), _NUMBERED.sub(r"\1", os.path.basename(path))), made[""])
        return made[""]

    def _data(self, entry: Entry) -> Entity:
        location, name = entry.get("location", ""), entry.get("basename", "")
        if node := self._originals.node_of(entry):
            content = fingerprint(node)
        else:
            digest = entry.get("digest") or self._originals.digest_of_external(location) or location
            content = self._originals.fingerprints.get(digest) or digest.removesuffix("x")
        if (content, location) in self._packed:
            return self._packed[content, location]
        if (content, name) not in self._known:
            is_file = entry["class"] == "File"
            self._known[content, name] = self._archive.describe(
                f"#{self._folder}data/{len(self._known)}",
                "File" if is_file else "Dataset",
                name=name,
                sha1=content if is_file and self._with_checksums and re.fullmatch("[0-9a-f]{40}", content) else None,
                encodingFormat=entry.get("format"),
            )
        if "size" in entry:
            self._known[content, name]["contentSize"] = str(entry["size"])
        return self._known[content, name]

    def group(self, parts: list[Entity], **properties: Any) -> Entity:
        key = tuple(part.id for part in parts)
        if key not in self._groups:
            identifier = f"#{self._folder}collection/{len(self._groups)}"
            self._groups[key] = self._archive.describe(identifier, "Collection", hasPart=parts, **properties)
            self._archive.crate.root_dataset.append_to("mentions", self._groups[key])
        return self._groups[key]

    def realise(self, value: Any, identifier: str, name: str, parameter: Entity | None) -> list[Entity]:
        """The entities that stand for a value of a parameter."""
        return list({entity.id: entity for entity in self._entities(value, identifier, name, parameter)}.values())

    def _entities(self, value: Any, identifier: str, name: str, parameter: Entity | None) -> Iterator[Entity]:
        def note(value: Any) -> Entity:
            return self._archive.note(identifier, "PropertyValue", name=name, value=value, exampleOfWork=parameter)

        if is_entry(value):
            entity = self._data(value)
            if others := [self._data(inner) for inner in entries(value.get("secondaryFiles"))]:
                entity = self.group([entity, *others], mainEntity=entity, name=value.get("basename"))
            if parameter is not None:
                link(entity, "exampleOfWork", parameter)
            yield entity
        elif isinstance(value, dict):
            fields = (self._field(item, f"{identifier}/{escaped(key)}", f"{name}/{key}") for key, item in value.items())
            yield note([entity for field in fields for entity in field])
        elif isinstance(value, list) and _is_structured(value):
            for index, item in enumerate(value):
                yield from self._entities(item, f"{identifier}/{index}", name, parameter)
        elif value is not None:
            yield note(list(map(_text, value)) if isinstance(value, list) else _text(value))

    def _field(self, value: Any, identifier: str, name: str) -> list[Entity]:
        parts = self.realise(value, identifier, name, None)
        if is_entry(value) or (isinstance(value, list) and _is_structured(value)):
            return [self._archive.note(identifier, "PropertyValue", name=name, value=parts)]
        return parts


def _relocated(entry: Entry, location: str) -> Entry:
    """As an inputs file gives it."""

    def within(group: list[Entry], folder: str) -> list[Entry]:
        return [_relocated(inner, f"{folder}/{escaped(inner['basename'])}") for inner in group]

    moved: Entry = {key: entry[key] for key in ("class", "basename", "format") if key in entry}
    if "listing" in entry:
        moved["listing"] = within(entry["listing"], location)
    if "secondaryFiles" in entry:
        moved["secondaryFiles"] = within(entry["secondaryFiles"], location.rpartition("/")[0])
    return moved | {"location": location}


def _is_structured(items: list[Any]) -> bool:
    return any(isinstance(item, dict) or (isinstance(item, list) and _is_structured(item)) for item in items)


def _text(value: Any) -> str:
    return json.dumps(value) if value is None or isinstance(value, list) else str(value)


def _media_type(path: str) -> str | None:
    kind, compression = mimetypes.guess_type(path)
    return None if compression else kind
