"""InitialWorkDirRequirement: what a tool finds in its output folder when it starts."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from streamflow.core.command import Runtime, Staged
from streamflow.core.data import from_uri
from streamflow.core.values import Entry, is_entry, map_entries
from streamflow.cwl.expressions import Scope, as_text, is_expression, show
from streamflow.cwl.fileobjects import Invalid, locate, named, normalize, reference
from streamflow.cwl.model import Process
from streamflow.cwl.staging import InputIndex, Plan, every_entry, parents, with_paths

FIELD = ("requirements", "InitialWorkDirRequirement", "listing")


class _Item(NamedTuple):
    entry: Entry
    name: str | None = None
    writable: bool = False


class WorkDir:
    def __init__(self, process: Process, listing: Any, index: InputIndex, in_place: bool) -> None:
        self._process = process
        self._listing = listing
        self._index = index
        self._in_place = in_place

    def plan(self, scope: Scope, runtime: Runtime) -> tuple[dict[str, Any], list[Staged]]:
        """The inputs, of which those that are staged here have their new paths, and what to create."""
        plan = Plan()
        moved: dict[str, Entry] = {}
        try:
            for item in self._items(self._listing, scope, written=True):
                name = item.name or item.entry.get("basename")
                folder, basename = self._destination(name, runtime) if name else (runtime.outdir, None)
                entry = self._source({**item.entry, "basename": basename}, scope)
                plan.add(entry, folder, writable=item.writable, in_place=self._in_place)
                for old, new in zip(every_entry(item.entry), every_entry(with_paths(entry, folder)), strict=False):
                    if origin := old.get("path") or old.get("location"):
                        moved.setdefault(origin, new)
        except Invalid as problem:
            raise scope.error(f"InitialWorkDirRequirement: {problem}", FIELD) from None
        inputs = {
            name: value if not moved or self._index.of(value).keys().isdisjoint(moved) else _move(value, moved)
            for name, value in scope.inputs.items()
        }
        return inputs, list(plan.staged.values())

    def _items(self, item: Any, scope: Scope, *, written: bool) -> Iterator[_Item]:
        """Strings are expressions only where the document has `written` them, never in an expression's result."""
        if isinstance(item, list):
            for inner in item:
                yield from self._items(inner, scope, written=written)
        elif written and is_expression(item):
            yield from self._items(scope.evaluate(item, FIELD), scope, written=False)
        elif is_entry(item):
            yield _Item(item, writable=bool(item.get("writable")))
        elif isinstance(item, dict) and "entry" in item:
            content, name = item["entry"], item.get("entryname")
            if written:
                content = scope.evaluate(content, FIELD, strip=False)
            if written and content is not None:
                name = scope.expect("string?", name, (*FIELD, "entryname"))
            yield from _dirent(content, name, bool(item.get("writable")))
        elif item not in (None, ""):
            raise Invalid(f"the listing may hold Files, Directories and entries, but not {show(item)}")

    def _destination(self, name: Any, runtime: Runtime) -> tuple[str, str]:
        if not isinstance(name, str) or "\0" in name:
            raise Invalid(f"an entry's name must be a path, but it is {show(name)}")
        path = posixpath.normpath(posixpath.join(runtime.outdir, name))
        if not path.startswith(f"{runtime.outdir}/"):
            if not name.startswith("/"):
                raise Invalid(f"the name '{name}' is not inside the output folder")
            if not (runtime.in_container and "DockerRequirement" in self._process.requirements):
                raise Invalid(f"the absolute name '{name}' needs DockerRequirement under requirements, and a container")
        folder, _, basename = path.rpartition("/")
        return folder, basename

    def _source(self, entry: Entry, scope: Scope) -> Entry:
        """An entry with the location of its bytes, where an expression may have named an input by its staged path."""
        location = reference(entry, "location")
        if location is not None or "contents" in entry or "listing" in entry:
            location = location and locate(entry, self._process.base)
        else:
            location = locate(entry, self._process.base)
        if location and "size" not in entry and location.startswith("file:///"):
            holder, rest = self._index.find(scope.inputs, from_uri(location)[1]) or ({}, "")
            if "location" in holder:
                location = holder["location"] + quote(rest, errors="surrogateescape")
            elif holder and not rest:
                entry, location = {**holder, "basename": entry.get("basename") or holder["basename"]}, None
        entry = normalize(entry, location)
        for key in ("secondaryFiles", "listing"):
            if key in entry:
                entry[key] = [self._source(item, scope) for item in entry[key]]
        return entry


def _dirent(content: Any, name: str | None, writable: bool) -> Iterator[_Item]:
    if is_entry(content):
        yield _Item(content, name, writable)
    elif isinstance(content, list) and all(map(is_entry, content)) and (content or not name):
        if name:
            raise Invalid(f"the entryname '{name}' cannot name an array of files")
        yield from (_Item(entry, None, writable) for entry in content)
    elif content is not None:
        if not name:
            raise Invalid("an entry that gives a file's contents needs an entryname")
        yield _Item({"class": "File", "contents": as_text(content)}, name)


def _move(value: Any, moved: dict[str, Entry]) -> Any:
    def move(entry: Entry) -> Entry:
        if new := moved.get(entry["path"]) or moved.get(entry.get("location", "")):
            return with_paths(named(entry, new["basename"]), new["path"].rpartition("/")[0])
        return {**entry, **{key: _move(entry[key], moved) for key in ("secondaryFiles", "listing") if key in entry}}

    return map_entries(value, move)


def protect_sources(staging: list[Staged], written: Sequence[str]) -> list[Staged]:
    """Copy instead of linking wherever another entry, or a path in `written`, would be written through the link."""
    changed = {*written, *(parent for path in (*written, *(item.path for item in staging)) for parent in parents(path))}
    protected = [
        item._replace(kind="copy") if item.kind == "link" and not item.writable and item.path in changed else item
        for item in staging
    ]
    return sorted(protected, key=lambda item: item.path.count("/"))
