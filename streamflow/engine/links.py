"""How values travel between steps: merging, picking and scattering."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streamflow.core.errors import DocumentError
from streamflow.core.values import Memo, is_entry, is_large
from streamflow.cwl.expressions import show
from streamflow.cwl.model import Link, WorkflowStep
from streamflow.engine.identity import canonical_json, digest_of

_MOST_ELEMENTS = 10_000_000


def follow(link: Link, ports: Mapping[str, Any], name: str) -> Any:
    """The value that arrives at the input or output `name`."""
    values = [ports.get(source) for source in link.sources]
    value: Any = values
    if link.merge is None:
        value = values[0] if values else None
    elif link.merge == "merge_flattened":
        value = [item for each in values for item in (each if isinstance(each, list) else [each])]
    if link.pick is None or not isinstance(value, list):
        return value
    present = [item for item in value if item is not None]
    if link.pick == "all_non_null":
        return present
    if not present:
        raise DocumentError(f"'{name}' has pickValue {link.pick}, and all of its sources are null")
    if link.pick == "the_only_non_null" and len(present) > 1:
        raise DocumentError(f"'{name}' has pickValue the_only_non_null, and {len(present)} of its sources are not null")
    return present[0]


class Scatter:
    """The calls that a scattered step makes, produced one at a time."""

    def __init__(self, step: WorkflowStep, values: Mapping[str, Any], marks: Memo[list[str]]) -> None:
        self._step = step
        self._values = values
        self._arrays = [values[name] for name in step.scatter]
        for name, array in zip(step.scatter, self._arrays, strict=True):
            if not isinstance(array, list):
                raise DocumentError(f"'{name}' is scattered, and is {show(array)} instead of an array")
        self._lengths = [len(array) for array in self._arrays]
        self._dot = step.scatter_method == "dotproduct"
        if self._dot and len(set(self._lengths)) > 1:
            lengths = ", ".join(f"'{name}' has {n}" for name, n in zip(step.scatter, self._lengths, strict=True))
            raise DocumentError(f"a dotproduct scatter needs arrays of one length: {lengths}")
        self.size = self._lengths[0] if self._dot else math.prod(self._lengths)
        if self.size > _MOST_ELEMENTS:
            raise DocumentError(f"the scatter has {self.size:,} elements, and the limit is {_MOST_ELEMENTS:,}")
        self._marks = [marks.get(a, lambda a=a: _marks(a)) if is_large(a) else _marks(a) for a in self._arrays]  # type: ignore[misc]

    def calls(self) -> Iterator[tuple[int, int, dict[str, Any]]]:
        """Each call's index, how many identical calls come before it, and its values."""
        combine: Any = zip if self._dot else itertools.product
        distinct = any(len(set(marks)) == len(marks) for marks in self._marks) if self._dot else None
        if distinct is None:
            distinct = all(len(set(marks)) == len(marks) for marks in self._marks)
        seen: Counter[tuple[str, ...]] = Counter()
        for index, (elements, marks) in enumerate(zip(combine(*self._arrays), combine(*self._marks), strict=True)):
            twin = 0
            if not distinct:
                twin = seen[marks]
                seen[marks] += 1
            yield index, twin, {**self._values, **dict(zip(self._step.scatter, elements, strict=True))}

    def shape(self, results: list[Any]) -> list[Any]:
        return _nest(results, self._lengths) if self._step.scatter_method == "nested_crossproduct" else results


def _marks(array: list[Any]) -> list[str]:
    """For each element, a text that only identical elements share."""
    return [
        f"{item['location']} {item.get('basename')}"
        if is_entry(item) and "location" in item
        else digest_of(canonical_json(item))
        if isinstance(item, (list, dict))
        else repr(item)
        for item in array
    ]


def _nest(flat: list[Any], lengths: Sequence[int]) -> list[Any]:
    if len(lengths) == 1:
        return flat
    width = math.prod(lengths[1:])
    return [_nest(flat[index * width : (index + 1) * width], lengths[1:]) for index in range(lengths[0])]
