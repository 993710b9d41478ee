"""The JSON Schemas of streamflow.yml and of each type's `config`: finding them, and joining them into one."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal

from streamflow.core import plugins
from streamflow.core.errors import ConfigError

Schema = dict[str, Any]
Kind = plugins.Kind | Literal["container_engines"]

ROOT = "streamflow"
ALIASES: Mapping[Kind, Mapping[str, str]] = {
    "connectors": {"helm3": "helm", "helm4": "helm"},
    "failure_managers": {"default": "rollback"},
}
BLOCKS: Mapping[Kind, str] = {
    "connectors": "deployment",
    "binding_filters": "filter",
    "scheduling_policies": "policy",
    "checkpoint_managers": "checkpointManager",
    "failure_managers": "failureManager",
    "container_engines": "engine",
}
"""For each kind, the definition in the root schema of the block that holds its `type` and `config`."""

_PACKAGE = Path(__file__).parent.parent
# A wheel has the folder inside the package, and a checkout has it beside.
_FOLDER = _PACKAGE / "schemas" if (_PACKAGE / "schemas").is_dir() else _PACKAGE.parent / "schemas"


@cache
def built_in(kind: Kind) -> list[str]:
    return sorted(file.stem for file in (_FOLDER / kind).glob("*.json"))


def types(kind: Kind) -> list[str]:
    """Every type of a kind. This reads the metadata of all installed packages, which is slow."""
    return sorted({*built_in(kind), *(() if kind == "container_engines" else plugins.installed(kind))})


@cache
def _read(name: str) -> Schema:
    kind, _, type_name = name.partition("/")
    for known in BLOCKS:
        if kind == known and known != "container_engines" and type_name not in built_in(known):
            return dict(plugins.load(known, type_name).schema or {"type": "object"})
    schema: Schema = json.loads((_FOLDER / f"{name}.json").read_bytes())
    return schema


class Bundle:
    """A self-contained schema: one document, with all those that it refers to moved into its `$defs`."""

    def __init__(self, name: str) -> None:
        """`name` is `streamflow` or `<kind>/<type>`."""
        self._name = name
        self._parts: dict[str, Any] = {}
        self.root: Schema = self._relink(_read(name), name)
        self.root["$defs"] = self._parts = self.root.get("$defs", {}) | self._parts

    def include(self, name: str) -> str:
        """Take in another document, and give the reference to it."""
        if name == self._name:
            return "#"
        key = name.replace("/", ".")
        if key not in self._parts:
            self._parts[key] = {}  # Documents may refer to each other.
            part = self._relink(_read(name), name)
            part.pop("$schema", None)
            self._parts[key] = part
        return f"#/$defs/{key}"

    def _relink(self, node: Any, name: str) -> Any:
        if isinstance(node, (list, tuple)):
            return [self._relink(item, name) for item in node]
        if not isinstance(node, Mapping):
            return node
        copy = {key: self._relink(item, name) for key, item in node.items() if key != "$id"}
        if isinstance(reference := copy.get("$ref"), str):
            file, _, pointer = reference.partition("#")
            other = posixpath.normpath(posixpath.join(posixpath.dirname(name), file)).removesuffix(".json")
            try:
                copy["$ref"] = self.include(other if file else name) + pointer
            except OSError:
                raise ConfigError(f"the schema of {name} refers to '{reference}', which is not part of it") from None
        return copy

    def expand(self, *schemas: Any) -> Iterator[Schema]:
        """Each schema, then those that it takes in by `$ref` and `allOf`."""
        for schema in schemas:
            if isinstance(schema, dict):
                yield schema
                if "$ref" in schema:
                    target = self.root
                    for part in schema["$ref"].split("/")[1:]:
                        target = target[part]
                    yield from self.expand(target)
                yield from self.expand(*schema.get("allOf", ()))

    def keyword(self, keyword: str, *schemas: Any) -> Any:
        """The first value that the schemas give to a keyword, or None."""
        return next((schema[keyword] for schema in self.expand(*schemas) if keyword in schema), None)

    def properties(self, *schemas: Any) -> dict[str, list[Schema]]:
        """Every declared key, with all the schemas that apply to its value."""
        found: dict[str, list[Schema]] = {}
        for schema in self.expand(*schemas):
            for key, item in schema.get("properties", {}).items():
                found.setdefault(key, []).append(item)
        return found


def complete() -> Schema:
    """The schema of streamflow.yml in which each installed type decides what its `config` may hold."""
    bundle = Bundle(ROOT)
    for kind, definition in BLOCKS.items():
        block = bundle.root["$defs"][definition]
        spellings = {name: name for name in types(kind)} | dict(ALIASES.get(kind, {}))
        block["properties"]["type"]["enum"] = sorted(spellings)
        implied = block["properties"]["type"].get("default")
        block["allOf"] = [
            {
                "if": {"properties": {"type": {"const": spelling}}, "required": ["type"] * (spelling != implied)},
                "then": {"properties": {"config": {"$ref": bundle.include(f"{kind}/{name}")}}},
            }
            for spelling, name in spellings.items()
        ]
    _allow_unquoted(bundle.root)
    return bundle.root


def _allow_unquoted(node: Any) -> None:
    """The loader takes `nodes: 2` as text before it validates. An editor does not."""
    if isinstance(node, dict):
        if node.get("type") == "string" and not node.keys() & {"enum", "format", "pattern"}:
            node["type"] = ["string", "number", "boolean"]
        node = list(node.values())
    if isinstance(node, list):
        for item in node:
            _allow_unquoted(item)
