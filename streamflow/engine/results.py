"""A job's result, in a form that can be recorded and later fitted to another run's inputs."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streamflow.core.secrets import Secrets
from streamflow.core.values import Entry, Memo, entries, is_large, map_entries
from streamflow.data.artifacts import Artifact, Artifacts, Producer, dump_node, load_node

Borrowed = dict[str, tuple[str | None, int | str | None, str]]


@dataclass(slots=True, eq=False)
class Result:
    outputs: dict[str, Any]
    made: Sequence[Artifact]
    borrowed: Borrowed | None
    """The files that only passed through, by location: the port, the position among its files, and the path on from
    there. For one that came from no input, or that an expression staged: None, its digest and no path."""
    origin: str
    seconds: float
    environment: str
    reuse: str = "always"
    """Or `resume` (not by other runs), `never`, or `doubted` (never, since an input changed while the job ran)."""
    setting: str | None = None
    """A digest of the deployment details under which it ran, which are no part of its identity."""
    program: Sequence[str | None] | None = None
    """The deployment, service, location, PATH and digest of the program that it ran bare."""

    def dump(self, secrets: Secrets) -> str:
        data = {
            "outputs": secrets.conceal(self.outputs),
            "made": {artifact.location: dump_node(artifact.node) for artifact in self.made},
            "borrowed": self.borrowed,
            "seconds": round(self.seconds, 3),
            "environment": self.environment,
            "reuse": self.reuse,
            "setting": self.setting,
            "program": self.program,
        }
        return json.dumps(data, separators=(",", ":"))

    @staticmethod
    def load(data: dict[str, Any], origin: str, producer: Producer, artifacts: Artifacts, secrets: Secrets) -> Result:
        """Its files are not looked at until something needs them."""
        made = [artifacts.add(place, load_node(node), producer, seen=False) for place, node in data["made"].items()]
        data.update(outputs=secrets.reveal(data["outputs"]), made=made, origin=origin)
        return Result(**data)


class PassThrough:
    """Relates the files in a job's outputs to the same files in its inputs."""

    def __init__(self) -> None:
        self._positions: Memo[tuple[list[str], dict[str, int]]] = Memo()

    def _locations(self, value: Any) -> tuple[list[str], dict[str, int]]:
        def index() -> tuple[list[str], dict[str, int]]:
            locations = [entry["location"] for entry in entries(value) if "location" in entry]
            return locations, {location: position for position, location in enumerate(locations)}

        return self._positions.get(value, index) if is_large(value) else index()

    def trace(self, artifacts: Sequence[Artifact], inputs: Mapping[str, Any]) -> Borrowed | None:
        if not artifacts:
            return None
        ports = {port: self._locations(value)[1] for port, value in inputs.items()}
        borrowed: Borrowed = {}
        for artifact in artifacts:
            location = outer = artifact.location
            borrowed[location] = (None, artifact.digest, "")
            while outer:
                if port := next((port for port, positions in ports.items() if outer in positions), None):
                    borrowed[location] = (port, ports[port][outer], location[len(outer) :])
                    break
                outer = outer.rpartition("/")[0]
        return borrowed

    def strangers(self, artifacts: Sequence[Artifact], inputs: Mapping[str, Any]) -> Borrowed:
        """Those that came from no input."""
        return {place: way for place, way in (self.trace(artifacts, inputs) or {}).items() if way[0] is None}

    def fit(self, result: Result, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs as they are for these inputs, which have the same content as the job's but may lie elsewhere."""
        if not result.borrowed:
            return result.outputs
        ports = {port: self._locations(inputs[port])[0] for port in {b[0] for b in result.borrowed.values()} if port}
        moved = {
            old: new
            for old, (port, position, inside) in result.borrowed.items()
            if port and isinstance(position, int) and (new := ports[port][position] + inside) != old
        }
        outputs: dict[str, Any] = map_entries(result.outputs, lambda e: _move(e, moved)) if moved else result.outputs
        return outputs


def _move(entry: Entry, moved: dict[str, str]) -> Entry:
    entry, old = dict(entry), entry.get("location")
    if old in moved:
        entry["location"] = moved[old]
        for inner in entry.get("listing", ()):
            if inner.get("location", "").startswith(f"{old}/"):
                moved[inner["location"]] = moved[old] + inner["location"][len(old) :]
    for key in ("secondaryFiles", "listing"):
        if key in entry:
            entry[key] = [_move(inner, moved) for inner in entry[key]]
    return entry
