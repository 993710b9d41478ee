"""The file that holds a run's inputs."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import Any

from streamflow.core import yamlfile
from streamflow.core.data import to_uri
from streamflow.core.errors import DocumentError, InputError, Source
from streamflow.core.sources import Sources
from streamflow.core.values import is_entry
from streamflow.cwl.documents import DIRECTIVES, Documents, name_of, namespaces_of
from streamflow.cwl.locations import is_url, resolve
from streamflow.cwl.model import Process, Type
from streamflow.cwl.parameters import as_list

__all__ = ["load_inputs", "read_requirements", "read_tool", "resolve"]

_REQUIREMENTS = ("cwl:requirements", "https://w3id.org/cwl/cwl#requirements")
_TOOL = ("cwl:tool", "https://w3id.org/cwl/cwl#tool")
_STREAMS = ("/dev", "/dev/fd", "/proc/self/fd")
_ACCEPTS = {bool: ("boolean",), int: ("int", "long", "float", "double"), float: ("float", "double")}
_ENTRY_TEXT = ("location", "path", "basename", "contents")


def load_inputs(path: str, process: Process, sources: Sources | None = None) -> dict[str, Any]:
    """The values in a job file, with absolute locations. They are not yet checked against the process."""
    uri, job = _read(path, sources)
    _parse.cache_clear()
    namespaces = process.namespaces | namespaces_of(job)
    types = {parameter["name"]: parameter["type"] for parameter in process.inputs}
    values = {
        name: _settle(value, types.get(name))
        for name, value in job.items()
        if name in types or not (name.startswith("$") or name in _REQUIREMENTS)
    }
    return {str(name): resolve(value, uri, namespaces) for name, value in values.items()}


def read_requirements(path: str, sources: Sources | None = None) -> list[dict[str, Any]]:
    """The job file's `cwl:requirements`, for `load`."""
    uri, job = _read(path, sources)
    written = resolve(_settle(next((job[key] for key in _REQUIREMENTS if key in job), None), None), uri)
    if isinstance(written, dict):
        written = [
            {"class": name, **fields} if isinstance(fields, dict) else fields for name, fields in written.items()
        ]
    if not all(isinstance(entry, dict) and isinstance(entry.get("class"), str) for entry in as_list(written)):
        raise InputError("each of 'cwl:requirements' must be a mapping with a 'class'", Source(path))
    return as_list(written)


def read_tool(path: str) -> str | None:
    """The process that a job file names in `cwl:tool`. None for any other file, which may well be CWL."""
    if path.endswith(".cwl") or not os.path.isfile(path):
        return None
    sources = Sources()
    uri, documents = to_uri(os.path.abspath(path)), Documents(sources)
    content = documents.read(uri)
    if not any(key in yamlfile.decode(content, path, DocumentError) for key in _TOOL):
        return None
    job = _read(path, sources)[1]
    if (key := next((key for key in _TOOL if key in job), None)) is None:
        return None
    if not isinstance(job[key], str):
        raise InputError(f"'{key}' takes the name of a CWL document", yamlfile.locate(content, path, [key]))
    document, fragment = documents.target(job[key], uri)
    return name_of(document) + (fragment and f"#{fragment}")


def _read(path: str, sources: Sources | None) -> tuple[str, dict[str, Any]]:
    """The base of the file's references, and its content. A pipe can be read only once, so share `sources`."""
    uri = path if is_url(path) else to_uri(os.path.abspath(path))
    documents = Documents(sources or Sources(), InputError, spellings=True)
    job, has_directives = _parse(documents.read(uri), name_of(uri))
    if os.path.dirname(path) in _STREAMS:
        uri = to_uri(os.path.abspath("-"))
    job = documents.expand(job, uri) if has_directives else job
    if job is not None and not isinstance(job, dict):
        raise InputError("expected a mapping from the names of inputs to their values", Source(path))
    return uri, job or {}


@lru_cache(maxsize=1)
def _parse(content: bytes, name: str) -> tuple[Any, bool]:
    text = yamlfile.decode(content, name, InputError)
    return yamlfile.parse(content, name, InputError, spellings=True), any(word in text for word in DIRECTIVES)


def _settle(value: Any, type_: Type) -> Any:
    """Decide by the type whether each unquoted number or boolean is one, or is text such as `007`."""
    if not isinstance(value, (yamlfile.Unquoted, list, dict)):
        return value
    members = as_list(type_)
    schemas = [member for member in members if isinstance(member, dict)]
    if isinstance(value, yamlfile.Unquoted):
        if any(name in members for name in ("Any", *_ACCEPTS[type(value.value)])):
            return value.value
        is_text = "string" in members or any(value.text in schema.get("symbols", ()) for schema in schemas)
        return value.text if is_text else value.value
    if "Any" in members:
        schemas = []
    if isinstance(value, list):
        items = [member for schema in schemas for member in as_list(schema.get("items"))]
        return [_settle(item, items) for item in value]
    if is_entry(value):
        return {key: _settle(item, "string" if key in _ENTRY_TEXT else None) for key, item in value.items()}
    fields: dict[str, list[Type]] = {}
    for schema in schemas:
        for field in schema.get("fields", ()):
            fields.setdefault(field["name"], []).extend(as_list(field["type"]))
    return {key: _settle(item, fields.get(key)) for key, item in value.items()}
