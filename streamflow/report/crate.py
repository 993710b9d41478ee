"""Writing runs as a Workflow Run RO-Crate, with whatever the user adds."""

from __future__ import annotations

import json
import os
import posixpath
import re
import zipfile
from collections.abc import Callable, Sequence
from tempfile import TemporaryFile
from typing import Any

from rocrate.model.computerlanguage import get_lang  # type: ignore[import-untyped]

from streamflow.core.errors import UsageError
from streamflow.core.sources import Sources
from streamflow.report.archive import Archive, Entity
from streamflow.report.provenance import Provenance
from streamflow.store.reader import Record

_WORKFLOW_CRATE = "https://w3id.org/workflowhub/workflow-ro-crate/1.0"
_PROFILES = {
    _WORKFLOW_CRATE: "Workflow RO-Crate",
    "https://w3id.org/ro/wfrun/process/0.5": "Process Run Crate",
    "https://w3id.org/ro/wfrun/workflow/0.5": "Workflow Run Crate",
}
_WITH_JOBS = {"https://w3id.org/ro/wfrun/provenance/0.5": "Provenance Run Crate"}


def write(
    path: str,
    records: Sequence[Record],
    sources_of: Callable[[Record], Sources],
    files: Sequence[str],
    properties: Sequence[str],
) -> None:
    """The first run's workflow is the main one. `files` and `properties` are as given on the command line."""
    extra_files = [_checked_file(_pairs(text)) for text in files]
    extra_properties = [pair for text in properties for pair in _pairs(text).items()]
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file,
        TemporaryFile("w+", dir=os.path.dirname(path)) as spool,
    ):
        archive = Archive(file, spool)
        crate, header = archive.crate, records[0].header
        crate.add(get_lang(crate, "cwl", version="v1.2"))
        workflows = [
            Provenance(archive, record, f"{record.header.id}/" if records[1:] else "", sources_of(record)).workflow
            for record in records
        ]
        crate.mainEntity = workflows[0]
        crate.name = f"Run {header.name}"
        crate.description = f"The provenance of run {header.name} of the CWL workflow {header.workflow}."
        crate.license = "notspecified"
        crate.metadata.append_to("conformsTo", {"@id": _WORKFLOW_CRATE})
        for address, name in (_PROFILES | _WITH_JOBS if all("step" in w for w in workflows) else _PROFILES).items():
            profile = archive.describe(address, "CreativeWork", name=name, version=address.rpartition("/")[2])
            crate.root_dataset.append_to("conformsTo", profile)
        for source, destination, settings in extra_files:
            if archive.has(destination):
                raise UsageError(f"the archive already has {destination}", hint=f"Give {source} another dst.")
            _set(archive, archive.add_file(destination, source), settings)
        for key, value in extra_properties:
            identifier, _, name = key.replace("\\.", ".").rpartition(".")
            if (entity := crate.get(identifier or "./")) is None:
                raise UsageError(f"the archive has no '{identifier}'", hint="Use an @id of ro-crate-metadata.json.")
            _set(archive, entity, {name: value})
        archive.finish()


def _pairs(text: str) -> dict[str, Any]:
    """`a=text,b={"c": 1, "d": 2}`. Text runs up to the next `,KEY=`."""
    found, rest = {}, text
    while rest:
        key, sign, rest = rest.partition("=")
        if not (key and sign):
            raise UsageError(f"'{text}' is not a list of KEY=VALUE")
        if rest.startswith(("{", "[", '"')):
            try:
                found[key], end = json.JSONDecoder().raw_decode(rest)
            except ValueError as error:
                raise UsageError(f"the value of '{key}' is not JSON: {error}", hint="Put it all in quotes.") from None
        else:
            end = following.start() if (following := re.search(r",[^,=\s]+=", rest)) else len(rest)
            found[key] = rest[:end]
        rest = rest[end:].removeprefix(",")
    return found


def _checked_file(settings: dict[str, Any]) -> tuple[str, str, dict[str, Any]]:
    source, destination = os.path.expanduser(str(settings.pop("src", ""))), str(settings.pop("dst", "/"))
    if not (os.path.isfile(source) and os.access(source, os.R_OK)):
        raise UsageError(f"{source} is not a file that can be read" if source else "--add-file needs src=PATH")
    path = posixpath.normpath(f"/{destination.lstrip('/')}")
    if destination.endswith("/") or path == "/":
        path = posixpath.join(path, os.path.basename(source))
    return source, path[1:], settings


def _set(archive: Archive, entity: Entity, settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        if name == "@type":
            entity.properties()[name] = value
        elif name.startswith("@"):
            raise UsageError(f"'{name}' cannot be set")
        else:
            entity[name] = _flattened(archive, value)


def _flattened(archive: Archive, value: Any) -> Any:
    """A crate has no nested objects: each becomes an entity, and a reference to it."""
    if isinstance(value, list):
        return [_flattened(archive, item) for item in value]
    if not isinstance(value, dict) or value.keys() == {"@id"}:
        return value
    identifier = str(value.get("@id", ""))
    entity = (identifier and archive.crate.get(identifier)) or archive.describe(identifier, "Thing")
    _set(archive, entity, {name: item for name, item in value.items() if name != "@id"})
    return entity
