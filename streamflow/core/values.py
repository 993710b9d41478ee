"""Walking CWL values, which are plain JSON data.

Values are never changed in place. So one that many jobs share can be recognised by identity and worked on once.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, TypeVar

Entry = dict[str, Any]
"""A File or Directory object. It has an absolute `location`, unless it is a literal, which has none."""

T = TypeVar("T")

_LARGE = 32
_REMEMBERED = 64


def is_entry(value: Any) -> bool:
    return isinstance(value, dict) and value.get("class") in ("File", "Directory")


def entries(value: Any) -> Iterator[Entry]:
    """Every File and Directory in a value, with secondary files and the listings of literal directories.

    The listing of a directory that has a location only repeats what is there, and is not entered.
    """
    if isinstance(value, list):
        for item in value:
            if isinstance(item, (dict, list)):
                yield from entries(item)
    elif is_entry(value):
        yield value
        if "secondaryFiles" in value:
            yield from entries(value["secondaryFiles"])
        if "location" not in value:
            yield from entries(value.get("listing"))
    elif isinstance(value, dict):
        for key in sorted(value):
            yield from entries(value[key])


def with_secondaries(group: list[Entry]) -> Iterator[Entry]:
    for entry in group:
        yield entry
        yield from with_secondaries(entry.get("secondaryFiles", []))


def map_entries(value: Any, change: Callable[[Entry], Any]) -> Any:
    """A copy of `value` with each outermost File and Directory replaced by `change(entry)`."""
    if isinstance(value, list):
        return [map_entries(item, change) for item in value]
    if is_entry(value):
        return change(value)
    if isinstance(value, dict):
        return {key: map_entries(item, change) for key, item in value.items()}
    return value


def is_large(value: Any) -> bool:
    """Whether working on `value` once per job could make a scatter quadratic."""
    if isinstance(value, list):
        return len(value) >= _LARGE or any(is_large(item) for item in value)
    return isinstance(value, dict) and (len(value) >= _LARGE or any(is_large(item) for item in value.values()))


class Memo(Generic[T]):
    """Remembers something about the most recently used values, by identity."""

    def __init__(self) -> None:
        # The value is kept beside its result so that its id cannot be given to another.
        self._known: dict[tuple[int, Hashable], tuple[Any, T]] = {}

    def get(self, value: Any, compute: Callable[[], T], variant: Hashable = None) -> T:
        key = (id(value), variant)
        known = self._known.pop(key, None) or (value, compute())
        self._known[key] = known
        if len(self._known) > _REMEMBERED:
            del self._known[next(iter(self._known))]
        return known[1]

    def forget(self, value: Any, variant: Hashable = None) -> None:
        self._known.pop((id(value), variant), None)
