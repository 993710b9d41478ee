"""Laying out a workflow's steps in layers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from streamflow.report.activity import Step

BOX_WIDTH, BOX_HEIGHT = 168, 44
_MOST_UNFOLDED = 30
_PAGE_WIDTH = 1100
_MARGIN = 12
_LANE = 8
_LONGEST_ROUTED = 20
"""An edge over more layers than this gets no lanes: their number could grow with the square of the steps."""

_Slot = tuple[str, int]
"""A step in its own layer, or in a later one the lane that all its edges share."""


class Box(NamedTuple):
    path: str
    steps: list[Step]
    """The step itself, or all those in a subworkflow."""
    x: int
    y: int

    @property
    def folded(self) -> bool:
        return self.steps[0].path != self.path


class Edge(NamedTuple):
    source: str
    target: str
    line: str
    """As SVG path data."""


class Diagram(NamedTuple):
    path: str
    """Of the workflow or subworkflow that it shows."""
    width: int
    height: int
    boxes: list[Box]
    edges: list[Edge]


def diagrams(steps: Sequence[Step], prefix: str = "") -> list[Diagram]:
    """The first is of the whole. Where there are many steps, each subworkflow is a box with a diagram of its own."""

    def box_of(path: str) -> str:
        return path if len(steps) <= _MOST_UNFOLDED else f"{prefix}/{path[len(prefix) + 1 :].partition('/')[0]}"

    members: dict[str, list[Step]] = {}
    for step in steps:
        members.setdefault(box_of(step.path), []).append(step)
    if len(members) == 1 and len(steps) > 1:
        whole, *rest = diagrams(steps, *members)
        return [whole._replace(path=prefix), *rest]
    inside = {step.path for step in steps}
    needs = {
        path: sorted({box_of(need) for step in group for need in step.needs if need in inside} - {path})
        for path, group in members.items()
    }
    whole = _draw(prefix, members, needs)
    return [whole, *(each for box in whole.boxes if box.folded for each in diagrams(box.steps, box.path))]


def _draw(path: str, members: dict[str, list[Step]], needs: Mapping[str, list[str]]) -> Diagram:
    depth = _depths(needs)
    routes = {(need, name): _route(need, name, depth) for name in needs for need in needs[name]}
    layers: list[dict[_Slot, list[_Slot]]] = [{} for _ in range(max(depth.values(), default=0) + 1)]
    for name in needs:
        layers[depth[name]][name, depth[name]] = []
    for route in routes.values():
        for before, slot in pairwise(route):
            layers[slot[1]].setdefault(slot, []).append(before)

    # Left to right where that fits the page. Otherwise the longer side goes down, which is the way that pages scroll.
    widest = max(sum(depth[name] == layer for name, layer in slots) for slots in layers)
    sideways = len(layers) * (BOX_WIDTH + 48) <= _PAGE_WIDTH or len(layers) <= widest
    length, breadth, gap = (BOX_WIDTH, BOX_HEIGHT, 48) if sideways else (BOX_HEIGHT, BOX_WIDTH, 32)
    across = _spread(layers, depth, breadth + 12)

    def point(along: float, side: float) -> tuple[int, int]:
        x, y = round(along + _MARGIN), round(side + _MARGIN)
        return (x, y) if sideways else (y, x)

    def line(route: list[_Slot]) -> str:
        parts: list[str] = []
        for before, slot in pairwise(route):
            start, end = before[1] * (length + gap) + length, slot[1] * (length + gap)
            points = [(start, before), (start + gap / 2, before), (end - gap / 2, slot), (end, slot)]
            first, *curve = ("{} {}".format(*point(along, across[at])) for along, at in points)
            parts.append(f"{'L' if parts else 'M'}{first}C{' '.join(curve)}")
        return "".join(parts)

    boxes = [
        Box(name, group, *point(depth[name] * (length + gap), across[name, depth[name]] - breadth / 2))
        for name, group in members.items()
    ]
    size = point(len(layers) * (length + gap) - gap + _MARGIN, max(across.values(), default=0) + breadth / 2 + _MARGIN)
    return Diagram(path, *size, boxes, [Edge(*ends, line(route)) for ends, route in routes.items()])


def _depths(needs: Mapping[str, list[str]]) -> dict[str, int]:
    depth: dict[str, int] = {}
    first_use: dict[str, int] = {}
    for name in TopologicalSorter(needs).static_order():
        depth[name] = max((depth[need] + 1 for need in needs[name]), default=0)
        first_use |= {need: min(first_use.get(need, depth[name]), depth[name]) for need in needs[name]}
    # A step that needs nothing sits just before its first user.
    return depth | {name: layer - 1 for name, layer in first_use.items() if not needs[name]}


def _route(source: str, target: str, depth: Mapping[str, int]) -> list[_Slot]:
    layers = range(depth[source], depth[target])
    return [*((source, n) for n in (layers if len(layers) <= _LONGEST_ROUTED else layers[:1])), (target, depth[target])]


def _spread(layers: list[dict[_Slot, list[_Slot]]], depth: Mapping[str, int], breadth: int) -> dict[_Slot, float]:
    """The middle of each slot, across its layer: as near to what feeds it as its neighbours allow."""
    across: dict[_Slot, float] = {}
    for slots in layers:
        # The slight pull to the middle keeps a long workflow from wandering sideways.
        wanted = {slot: fmean(across[each] for each in before) * 0.9 for slot, before in slots.items() if before}
        wanted |= dict.fromkeys([slot for slot in slots if slot not in wanted], max(wanted.values(), default=0))
        order = sorted(wanted, key=wanted.__getitem__)
        sizes = [breadth if depth[name] == layer else _LANE for name, layer in order]
        packed = [end - size / 2 for end, size in zip(accumulate(sizes), sizes, strict=True)]
        shifts = _never_falling([wanted[slot] - middle for slot, middle in zip(order, packed, strict=True)])
        across |= {slot: middle + shift for slot, middle, shift in zip(order, packed, shifts, strict=True)}
    least = min(across.values(), default=0) - breadth / 2
    return {slot: middle - least for slot, middle in across.items()}


def _never_falling(values: list[float]) -> list[float]:
    """The nearest such sequence: each run that falls is replaced by its mean."""
    runs: list[tuple[float, int]] = []
    for total in values:
        count = 1
        while runs and runs[-1][0] / runs[-1][1] > total / count:
            earlier, more = runs.pop()
            total, count = total + earlier, count + more
        runs.append((total, count))
    return [total / count for total, count in runs for _ in range(count)]
