"""Giving files the paths at which a tool will see them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from streamflow.core.command import Staged
from streamflow.core.errors import DocumentError
from streamflow.core.values import Entry, Memo, entries, is_large, map_entries
from streamflow.cwl.fileobjects import Invalid


class Plan:
    """What to create, in order, with at most one thing at each path."""

    def __init__(self) -> None:
        self.staged: dict[str, Staged] = {}

    def add(self, entry: Entry, folder: str, *, writable: bool = False, in_place: bool = False) -> None:
        """Stage an entry in a folder, with its secondary files beside it."""
        path = f"{folder}/{entry['basename']}"
        if "location" in entry:
            if writable and not in_place:
                self._put(Staged("copy", path, entry["location"]))
            else:
                self._put(Staged("link", path, entry["location"], writable, entry["class"] == "Directory"))
        elif entry["class"] == "File":
            self._put(Staged("text", path, entry["contents"]))
        else:
            self._put(Staged("folder", path))
            for item in entry["listing"]:
                self.add(item, path, writable=writable, in_place=in_place)
        for item in entry.get("secondaryFiles", ()):
            self.add(item, folder, writable=writable, in_place=in_place)

    def _put(self, new: Staged) -> None:
        old = self.staged.setdefault(new.path, new)
        if old == new:
            return
        if old.source != new.source or not {old.kind, new.kind} <= {"link", "copy"}:
            raise Invalid(f"two different things would be staged as '{new.path.rpartition('/')[2]}'")
        if new.kind == "copy" or new.writable:
            self.staged[new.path] = new


def with_paths(entry: Entry, folder: str) -> Entry:
    """A copy of an entry as the tool sees it in `folder`."""
    path = f"{folder}/{entry['basename']}"
    placed = {**entry, "path": path}
    if entry["class"] == "File":
        placed["dirname"] = folder
    if "listing" in entry:
        placed["listing"] = [with_paths(item, path) for item in entry["listing"]]
    if "secondaryFiles" in entry:
        placed["secondaryFiles"] = [with_paths(item, folder) for item in entry["secondaryFiles"]]
    return placed


def _names(entry: Entry) -> Iterator[str]:
    yield entry["basename"]
    for item in entry.get("secondaryFiles", ()):
        yield from _names(item)


def place(value: Any, folder: str) -> tuple[Any, list[Staged]]:
    """One input's value with paths beneath `folder`, and what to create there.

    Everything goes into `folder` itself, except that the second file of a name goes into a subfolder, the third
    into another, and so on.
    """
    if not isinstance(value, (list, dict)):
        return value, []
    plan = Plan()
    folders = [folder]
    next_free: dict[str, int] = {}
    spare_names = _spare_names(value)

    def put(entry: Entry) -> Entry:
        names = list(_names(entry))
        level = max(next_free.get(name, 0) for name in names)
        next_free.update(dict.fromkeys(names, level + 1))
        if level == len(folders):
            folders.append(f"{folder}/{next(spare_names)}")
        plan.add(entry, folders[level])
        return with_paths(entry, folders[level])

    try:
        placed = map_entries(value, put)
    except Invalid as problem:
        raise DocumentError(f"an input cannot be staged: {problem}") from None
    return (placed if plan.staged else value), list(plan.staged.values())


def _spare_names(value: Any) -> Iterator[str]:
    taken = {entry["basename"] for entry in entries(value)}
    yield from (name for name in map(str, itertools.count(2)) if name not in taken)


def every_entry(value: Any) -> Iterator[Entry]:
    """Like `entries`, but also through the listings of directories that have a location."""
    for entry in entries(value):
        yield entry
        if "location" in entry:
            yield from every_entry(entry.get("listing"))


class InputIndex:
    """Finds a job's inputs by the `path` or `location` that an expression or the tool gave back."""

    def __init__(self) -> None:
        self._shared: Memo[dict[str, Entry]] = Memo()

    def of(self, value: Any) -> dict[str, Entry]:
        """The entries of one placed input, by path and by location."""

        def index() -> dict[str, Entry]:
            return {entry[key]: entry for entry in every_entry(value) for key in ("path", "location") if key in entry}

        return self._shared.get(value, index) if is_large(value) else index()

    def find(self, inputs: Mapping[str, Any], name: str) -> tuple[Entry, str] | None:
        """The input that is or holds a path or location, and the rest of `name` beneath it."""
        indices = [self.of(value) for value in inputs.values()]
        for holder in (name, *parents(name)):
            for index in indices:
                if holder in index:
                    return index[holder], name[len(holder) :]
        return None


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
