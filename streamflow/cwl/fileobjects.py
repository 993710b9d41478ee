"""File and Directory objects: their names, locations, contents and listings.

Between steps an object has no `path` or `dirname`, and a literal has no `location`.
"""

from __future__ import annotations

import hashlib
import json
import posixpath
import re
import sys
from collections.abc import Awaitable, Callable, Iterator
from typing import Any
from urllib.parse import quote, unquote

from streamflow.core.data import Files, Node, from_uri
from streamflow.core.values import Entry, is_entry
from streamflow.cwl.expressions import Field, Scope, is_expression, show
from streamflow.cwl.locations import expand_prefix, resolve
from streamflow.cwl.model import Parameter, Process
from streamflow.cwl.parameters import as_list

CONTENTS_LIMIT = 64 * 1024

_SCHEME = re.compile(r"file:|[a-zA-Z][a-zA-Z0-9+.-]*://")


class Invalid(Exception):
    """Something is wrong with a File or Directory. Whoever knows its port turns this into an error for the user."""


async def change_entries(value: Any, change: Callable[[Entry], Awaitable[Entry]]) -> Any:
    """`value` with each outermost File and Directory changed. Whatever stays the same keeps its identity."""
    if isinstance(value, list):
        return same_or(value, [await change_entries(item, change) for item in value])
    if is_entry(value):
        return await change(value)
    if isinstance(value, dict):
        return same_or(value, {key: await change_entries(item, change) for key, item in value.items()})
    return value


def same_or(old: Any, new: Any) -> Any:
    return old if old == new else new


def named(entry: Entry, basename: str) -> Entry:
    """A copy of `entry` under that name."""
    if not isinstance(basename, str) or basename in ("", ".", "..") or "/" in basename or "\0" in basename:
        raise Invalid(f"a basename must be a plain file name, but it is {show(basename)}")
    if entry["class"] != "File":
        return {**entry, "basename": basename}
    # The jobs of a scatter tend to give their files the same names.
    basename, root, extension = map(sys.intern, (str(basename), *posixpath.splitext(basename)))
    return {**entry, "basename": basename, "nameroot": root, "nameext": extension}


def is_uri(text: str) -> bool:
    return _SCHEME.match(text) is not None


def reference(entry: Entry, key: str) -> str | None:
    """An entry's `location` or `path`, unless it is absent or the blank identifier of a literal."""
    text = entry.get(key)
    if text is not None and not isinstance(text, str):
        raise Invalid(f"the {key} of a {entry['class']} must be a string, but it is {show(text)}")
    return text if text and not text.startswith("_:") else None


def locate(entry: Entry, base: str) -> str | None:
    """The absolute location of an entry, spelled canonically, or None for a literal."""
    written = {"class": "File", "location": reference(entry, "location"), "path": reference(entry, "path")}
    location: str | None = resolve(written, base).get("location")
    return location


def _quote(path: str) -> str:
    return quote(path, errors="surrogateescape")


def sibling(location: str, name: str) -> str:
    return f"{location.rpartition('/')[0]}/{_quote(name)}"


def display(location: str) -> str:
    """A location as a user would write it."""
    return from_uri(location)[1] if location.startswith("file:///") else location


def normalize(entry: Entry, location: str | None) -> Entry:
    """A copy of `entry` at `location` with all its names and no path. Entries within it are left as they are."""
    plain = {key: item for key, item in entry.items() if key not in ("location", "path", "dirname")}
    for key in ("secondaryFiles", "listing"):
        if plain.get(key) is None:
            plain.pop(key, None)
        elif not isinstance(plain[key], list):
            raise Invalid(f"'{key}' must be an array, but it is {show(plain[key])}")
        else:
            plain[key] = list(_flatten(plain[key], key))
    if location is not None:
        plain["location"] = location
        last = location.partition("?")[0].rstrip("/").rpartition("/")[2]
        return named(plain, plain.get("basename") or unquote(last, errors="surrogateescape"))
    if plain["class"] == "Directory":
        if "listing" not in plain:
            raise Invalid("a Directory needs a location, a path or a listing")
        return named(plain, plain.get("basename") or _sha1(json.dumps(plain["listing"], sort_keys=True).encode()))
    if not isinstance(plain.get("contents"), str):
        raise Invalid("a File needs a location, a path or contents")
    content = plain["contents"].encode(errors="replace")
    plain.update(size=len(content), checksum=f"sha1${_sha1(content)}")
    return named(plain, plain.get("basename") or _sha1(content))


def _flatten(items: list[Any], key: str) -> Iterator[Entry]:
    for item in items:
        if isinstance(item, list):
            yield from _flatten(item, key)
        elif is_entry(item):
            yield item
        elif item is not None:
            raise Invalid(f"'{key}' may hold only Files and Directories, not {show(item)}")


def _sha1(content: bytes) -> str:
    return hashlib.sha1(content).hexdigest()


def class_of(node: Node) -> str:
    return "File" if node.children is None else "Directory"


def measure(entry: Entry, node: Node | None, shown: str) -> Entry:
    """Fill in what `node` says of a new entry, after checking that it is there and of the right class."""
    if node is None:
        raise Invalid(f"the {entry['class'].lower()} {shown} does not exist")
    if entry["class"] != class_of(node):
        raise Invalid(f"{shown} is a {class_of(node)}, not a {entry['class']}")
    if node.children is None:
        entry["size"] = node.size
        if node.sha1:
            entry["checksum"] = f"sha1${node.sha1}"
        else:
            entry.pop("checksum", None)
    return entry


def from_node(location: str, basename: str, node: Node, listing: str | None = None) -> Entry:
    """The entry for something that was found. `listing` is a value of `loadListing`."""
    entry = measure(named({"class": class_of(node), "location": location}, basename), node, location)
    if node.children is not None and listing in ("shallow_listing", "deep_listing"):
        deeper = listing if listing == "deep_listing" else None
        entry["listing"] = [
            from_node(f"{location}/{_quote(name)}", name, child, deeper)
            for name, child in sorted(node.children.items())
        ]
    return entry


async def complete(entry: Entry, files: Files, base: str, *, trust: bool = False) -> Entry:
    """An entry in its form between steps. With `trust`, one that looks as if it came from a step is not looked up."""
    if trust and "basename" in entry and "path" not in entry and ("size" in entry or entry["class"] != "File"):
        return entry
    location = locate(entry, base)
    entry = normalize(entry, location)
    if location is not None:
        measure(entry, await files.stat(location), display(location))
    for key in ("secondaryFiles", "listing"):
        if key in entry:
            entry[key] = [await complete(item, files, base) for item in entry[key]]
    return entry


def default_listing(process: Process) -> str:
    return str((process.requirement("LoadListingRequirement") or {}).get("loadListing") or "no_listing")


async def load_listing(entry: Entry, mode: str | None, files: Files) -> Entry:
    if entry["class"] != "Directory" or mode in (None, "no_listing"):
        return entry
    if "listing" in entry:
        if mode == "shallow_listing":
            return entry
        listing = [await load_listing(item, mode, files) for item in entry["listing"]]
        return entry if listing == entry["listing"] else {**entry, "listing": listing}
    node = await files.stat(entry["location"])
    measure(entry, node, display(entry["location"]))
    assert node is not None
    return {**entry, **from_node(entry["location"], entry["basename"], node, mode)}


def decode_contents(content: bytes, basename: str, version: str) -> str:
    """The `contents` of a file, of which one byte more than the limit was asked for."""
    if len(content) > CONTENTS_LIMIT and version not in ("v1.0", "v1.1"):
        raise Invalid(f"{basename} is larger than the 64 KiB that loadContents may read")
    return content[:CONTENTS_LIMIT].decode(errors="replace")


async def load_contents(entry: Entry, files: Files, version: str) -> Entry:
    if entry["class"] != "File" or "location" not in entry:
        return entry
    content = await files.read(entry["location"], CONTENTS_LIMIT + 1)
    return {**entry, "contents": decode_contents(content, entry["basename"], version)}


def secondary_candidates(
    parameter: Parameter, primary: Entry, scope: Scope, field: Field, *, required: bool
) -> Iterator[tuple[str | Entry, bool]]:
    """What a parameter's patterns ask for: names beside the primary, or whole entries; and whether each must exist."""
    field = (*field, "secondaryFiles")
    for item in parameter["secondaryFiles"]:
        needed = required
        if item.get("required") is not None:
            needed = bool(scope.expect("boolean?", item["required"], (*field, "required"), primary))
        pattern = item["pattern"]
        if not is_expression(pattern):
            name, suffix = primary["basename"], pattern.lstrip("^")
            for _ in range(len(pattern) - len(suffix)):
                name = name.rpartition(".")[0] if "." in name else name
            yield name + suffix, needed
            continue
        for result in filter(None, as_list(scope.evaluate(pattern, field, primary))):
            if not isinstance(result, str) and not is_entry(result):
                raise scope.error(f"a secondary file must be a name, a File or a Directory, not {show(result)}", field)
            yield result, needed


def with_format(entry: Entry, parameter: Parameter, scope: Scope, field: Field, process: Process) -> Entry:
    """An output with the format that its parameter declares."""
    if entry["class"] != "File" or "format" not in parameter:
        return entry
    name = scope.expect("string?", parameter["format"], (*field, "format"), entry)
    return entry if name is None else {**entry, "format": expand_prefix(name, process.namespaces)}
