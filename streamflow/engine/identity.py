"""What makes two jobs the same job: the step, the tool's body, and the content of the inputs."""

from __future__ import annotations

import asyncio
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from streamflow.core.errors import InputError
from streamflow.core.secrets import Secrets
from streamflow.core.values import Memo, entries, is_entry, is_large
from streamflow.cwl.identity import ENVIRONMENT_PARTS, describe
from streamflow.cwl.model import ExpressionTool
from streamflow.data.artifacts import UNCHECKED, Artifact
from streamflow.data.manager import DataManager
from streamflow.engine.plan import Node
from streamflow.store.format import ValueRow
from streamflow.store.writer import Recorder

_INLINE = 400
"""A value whose text is longer is recorded once, and jobs refer to it by digest."""
_DERIVED = frozenset(("location", "path", "dirname", "nameroot", "nameext", "size", "checksum", "contents", "listing"))

canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(slots=True, eq=False)
class Port:
    """One input value, looked at once however many jobs share it."""

    text: str
    """Canonical JSON, with digests in place of locations."""
    artifacts: list[Artifact]
    shared: bool = False
    ensured: int = UNCHECKED
    """The epoch in which a shared value's files were last known to exist."""
    bytes_held: dict[str, int] | None = None


@dataclass(frozen=True, slots=True)
class Body:
    """A tool's part in the identity of its jobs."""

    parts: dict[str, str]
    digest: str
    """Of the step's path, and of all parts but those that name the environment."""
    environment: str
    by_location: bool
    """Its results depend on where its input files are, and not only on what they hold."""
    files: frozenset[str]
    """The locations of the files whose content is part of it."""


class Identity:
    def __init__(self, data: DataManager, secrets: Secrets, recorder: Recorder) -> None:
        self._data = data
        self._secrets = secrets
        self._recorder = recorder
        self._shared: Memo[asyncio.Task[Port]] = Memo()
        self._bodies: dict[Node, Body] = {}

    def forget_shared(self) -> None:
        """For when the content behind a location has changed."""
        self._shared = Memo()

    async def examine(self, inputs: Mapping[str, Any]) -> dict[str, Port]:
        ports = {}
        for name, value in inputs.items():
            if not isinstance(value, (list, dict)):
                ports[name] = Port(self._text(value), [])
            elif is_large(value):
                ports[name] = await self._examine_shared(value)
            else:
                ports[name] = await self._examine(value, shared=False)
        return ports

    async def _examine_shared(self, value: Any) -> Port:
        task = self._shared.get(value, lambda: self._data.background.start(self._examine(value, shared=True)))
        try:
            return await asyncio.shield(task)
        except Exception:
            self._shared.forget(value)
            raise

    async def _examine(self, value: Any, *, shared: bool) -> Port:
        artifacts = await self._data.find_in(value)
        return Port(self._text(self.by_content(value)), artifacts, shared)

    def _text(self, value: Any) -> str:
        text = canonical_json(self._secrets.conceal(value))
        if len(text) <= _INLINE:
            return text
        self._recorder.put(ValueRow(digest := digest_of(text), text))
        return f'{{"$value":"{digest}"}}'

    def by_content(self, value: Any) -> Any:
        """`value` with each location replaced by a digest. Its artifacts must have been found."""
        if isinstance(value, list):
            return [self.by_content(item) for item in value]
        if not isinstance(value, dict):
            return value
        if not (is_entry(value) and "location" in value):
            return {key: self.by_content(item) for key, item in value.items()}
        artifact = self._data.artifacts.get(value["location"])
        found = {key: self.by_content(item) for key, item in value.items() if key not in _DERIVED}
        found["digest"] = artifact.digest if artifact else None
        if "listing" in value:
            found["listing"] = [inner.get("basename") for inner in value["listing"]]
        return found

    async def body(self, node: Node) -> Body:
        if node not in self._bodies:
            described = describe(node.process)
            try:
                files = await self._data.find_in(described)
            except InputError as error:
                raise InputError(error.message, node.process.source) from error
            parts = {name: digest_of(canonical_json(self.by_content(part))) for name, part in described.items()}
            own = {name: digest for name, digest in parts.items() if name not in ENVIRONMENT_PARTS}
            environment = {name: digest for name, digest in parts.items() if name in ENVIRONMENT_PARTS}
            self._bodies[node] = Body(
                parts,
                digest_of(canonical_json([node.path, own])),
                digest_of(canonical_json(environment)) if environment else "",
                _depends_on_location(node, described),
                frozenset(file.location for file in files),
            )
        return self._bodies[node]


def _depends_on_location(node: Node, described: dict[str, Any]) -> bool:
    if isinstance(node.process, ExpressionTool):
        # It may turn a path into a value. Evaluating it again is cheap, and what follows is matched by content.
        return any(word in canonical_json(described) for word in ("location", "path", "dirname"))
    return bool(getattr(node.tool, "updates_in_place", False))


def inputs_text(ports: Mapping[str, Port]) -> str:
    return "{" + ",".join(f"{canonical_json(name)}:{port.text}" for name, port in ports.items()) + "}"


def job_key(body: Body, inputs: Mapping[str, Any], ports: Mapping[str, Port], twins: tuple[int, ...]) -> str:
    """`twins` tells identical elements of a scatter apart: they are replicates, and each is a job of its own."""
    text = "\0".join(f"{name}\0{ports[name].text}" for name in sorted(ports))
    if body.by_location:
        text += canonical_json([entry.get("location") for entry in entries(inputs)])
    return digest_of(f"{body.digest}\0{[twin for twin in twins if twin]}\0{text}")
