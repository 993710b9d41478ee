"""A streamflow.yml being read: checking its blocks against their schemas, and pointing at its lines."""

from __future__ import annotations

import copy
import os
from functools import cache
from typing import Any

from jsonschema_rs import Draft202012Validator

from streamflow.config import schemas
from streamflow.config.schemas import Bundle, Kind
from streamflow.core import yamlfile
from streamflow.core.errors import ConfigError, Source, suggest
from streamflow.core.plugins import PluginSettings

Where = tuple[str | int, ...]
"""The keys and indices that lead to a value."""

_JSON_TYPES = {bool: {"boolean"}, int: {"integer", "number"}, float: {"number"}}


@cache
def compiled(schema_name: str) -> tuple[Bundle, Draft202012Validator]:
    bundle = Bundle(schema_name)
    return bundle, Draft202012Validator(bundle.root, validate_formats=False)


class Document:
    def __init__(self, file: str, content: bytes) -> None:
        self.file = file
        self.folder = os.path.dirname(file)
        self.source = yamlfile.locator(content, file)
        self._written = yamlfile.parse(content, file, ConfigError, spellings=True)

    def read(self) -> dict[str, Any]:
        """The whole file, checked but for the `config` of its typed blocks: see `plugin`."""
        data = self._written
        if isinstance(data, dict) and "cwlVersion" in data:
            hint = f"Run it with `cwl-runner`, or bind its steps with `streamflow init {os.path.basename(self.file)}`."
            raise ConfigError("this is a CWL document, not a streamflow.yml", Source(self.file), hint)
        return self.check(data, schemas.ROOT, ())

    def error(self, message: str, where: Where, hint: str | None = None) -> ConfigError:
        return ConfigError(message, self.source(where), hint)

    def resolve(self, path: str) -> str:
        """The absolute form of a path on the runner's machine."""
        return path if "://" in path else os.path.normpath(os.path.join(self.folder, os.path.expanduser(path)))

    def plugin(self, kind: Kind, block: dict[str, Any], where: Where) -> PluginSettings:
        """A block's `type`, and its `config` checked against that type's schema."""
        name = schemas.ALIASES.get(kind, {}).get(block["type"], block["type"])
        if name not in schemas.built_in(kind) and name not in (known := schemas.types(kind)):
            message = f"'{name}' is not among the {kind.replace('_', ' ')}"
            raise self.error(message, (*where, "type"), suggest(name, known))
        # Only the type's schema can tell which of its numbers are text, so go back to what was written.
        written = self._written
        for part in where:
            written = written[part]
        return PluginSettings(name, self.check(written.get("config") or {}, f"{kind}/{name}", (*where, "config")))

    def check(self, data: Any, schema_name: str, where: Where) -> dict[str, Any]:
        """A valid copy of `data`, with defaults filled in and paths made absolute."""
        try:
            bundle, validator = compiled(schema_name)
        except ValueError as error:
            problem = str(error).partition("\n")[0]
            raise self.error(f"the plugin's own schema is not valid: {problem}", where) from None
        result: dict[str, Any] = self._prepare(data, [bundle.root], bundle)
        # jsonschema takes six times as long to import as this validator, so it only explains what is wrong.
        if not validator.is_valid(result):
            from streamflow.config.explain import explain

            if mistake := explain(result, bundle, where):
                raise self.error(*mistake)
        return result

    def _prepare(self, value: Any, rules: list[Any], bundle: Bundle) -> Any:
        if isinstance(value, list):
            items = [rule["items"] for rule in bundle.expand(*rules) if "items" in rule]
            return [self._prepare(item, items, bundle) for item in value]
        if isinstance(value, dict) or (value is None and bundle.keyword("type", *rules) == "object"):
            return self._prepare_mapping(value or {}, rules, bundle)
        if isinstance(value, yamlfile.Unquoted):
            allowed = bundle.keyword("type", *rules) or ()
            allowed = {allowed} if isinstance(allowed, str) else set(allowed)
            # As it was written, so that the account 0123 and the version 1.10 keep their zeros.
            value = value.text if "string" in allowed and not allowed & _JSON_TYPES[type(value.value)] else value.value
        return self.resolve(value) if isinstance(value, str) and bundle.keyword("format", *rules) == "path" else value

    def _prepare_mapping(self, value: dict[str, Any], rules: list[Any], bundle: Bundle) -> Any:
        declared = bundle.properties(*rules)
        others = [rule["additionalProperties"] for rule in bundle.expand(*rules) if "additionalProperties" in rule]
        # An option with nothing after its colon, as when its entries are commented out, is one left out.
        given = {key: item for key, item in value.items() if item is not None or key not in declared}
        for key, item_rules in declared.items():
            if key not in given and (default := bundle.keyword("default", *item_rules)) is not None:
                given[key] = copy.deepcopy(default)
        return {key: self._prepare(item, declared.get(key, others), bundle) for key, item in given.items()}
