"""Brings the `requirements` and `hints` of a process or step to the model's form."""

from __future__ import annotations

from typing import Any

from streamflow.core.errors import UnsupportedError, suggest
from streamflow.cwl import syntax
from streamflow.cwl.documents import short_name
from streamflow.cwl.locations import resolve
from streamflow.cwl.model import Requirements
from streamflow.cwl.parameters import Context, Types

_STANDARD = (
    "DockerRequirement",
    "EnvVarRequirement",
    "InitialWorkDirRequirement",
    "InlineJavascriptRequirement",
    "MultipleInputFeatureRequirement",
    "ResourceRequirement",
    "ScatterFeatureRequirement",
    "SchemaDefRequirement",
    "ShellCommandRequirement",
    "SoftwareRequirement",
    "StepInputExpressionRequirement",
    "SubworkflowFeatureRequirement",
)
_SINCE_V1_1 = ("InplaceUpdateRequirement", "LoadListingRequirement", "NetworkAccess", "ToolTimeLimit", "WorkReuse")
CWLTOOL = "http://commonwl.org/cwltool#"
OWN_EXTENSIONS = ("CUDARequirement", "Loop", "MPIRequirement", "Secrets", "ShmSize")
"""Those of cwltool's that no version of CWL has taken over."""
_EXTENSIONS = {
    **{f"{CWLTOOL}{name}": name for name in OWN_EXTENSIONS + _SINCE_V1_1},
    f"{CWLTOOL}TimeLimit": "ToolTimeLimit",
    "http://arvados.org/cwl#ReuseRequirement": "WorkReuse",
}
_DEFAULTS: Requirements = {"WorkReuse": {"enableReuse": True}, "Loop": {"outputMethod": "last", "loop": []}}
"""Those of the schemas, which the parsers leave out."""


def convert(owner: dict[str, Any], key: str, context: Context, types: Types) -> Requirements:
    """`key` is `requirements` or `hints`, and `owner` is the process or step as the parser left it."""
    required = key == "requirements"
    result: Requirements = {}
    for label, fields in _entries(owner, key):
        # A forgotten `$namespaces` must not cost a secret its protection.
        name = syntax.term(context.documents.expand_prefix(label, {"cwltool": CWLTOOL} | context.namespaces))
        is_extension = name in _EXTENSIONS
        if not (is_extension or name in _STANDARD or (name in _SINCE_V1_1 and context.version != "v1.0")):
            if required:
                raise _unknown(name, label, context)
            continue
        name = _EXTENSIONS.get(name, name)
        if name == "Loop" and not (required and "run" in owner):
            raise context.documents.error(f"{label} belongs under the requirements of a step", label)
        fields = _DEFAULTS.get(name, {}) | fields
        try:
            parsed = syntax.parse(fields, name, syntax.VERSIONS[-1] if is_extension else context.version)
        except syntax.SchemaError as mistake:
            if required or not is_extension or name == "Secrets":
                raise context.documents.error(mistake.message, [mistake.place, label], mistake.hint) from None
            context.documents.warn(f"ignoring the hint {label}: {mistake.message}", label, mistake.hint)
            continue
        if name == "SchemaDefRequirement":
            types.define(parsed["types"], context)
            continue
        if name == "Secrets":
            parsed["secrets"] = [short_name(secret) for secret in parsed["secrets"]]
        # A loop is wired like its step, so its names must still know where they were written.
        result[name] = parsed if name == "Loop" else resolve(parsed, context.uri, context.namespaces)
    return result


def _entries(owner: dict[str, Any], key: str) -> list[tuple[str, dict[str, Any]]]:
    written = owner.get(key)
    entries: list[tuple[Any, Any]]
    if isinstance(written, dict):
        entries = [(name, {} if value is None else value) for name, value in written.items() if name[:1] != "$"]
    else:
        items = written if isinstance(written, list) else [] if written is None else [written]
        entries = [(item.get("class") if isinstance(item, dict) else None, item) for item in items]
    for label, fields in entries:
        if not isinstance(label, str) or not isinstance(fields, dict):
            message = f"each of the {key} must be a mapping with a 'class'"
            raise syntax.SchemaError(message, [label, fields, [field for field in owner if field == key]])
    return entries


def _unknown(name: str, label: str, context: Context) -> Exception:
    if name in _SINCE_V1_1:
        return context.documents.error(f"CWL v1.0 has no {name}", label, "It needs 'cwlVersion: v1.1'.")
    hint = "Move it to 'hints' if the tool can do without." if ":" in name else suggest(name, _STANDARD + _SINCE_V1_1)
    return UnsupportedError(f"the requirement '{label}' is not supported", context.documents.source(label), hint)
