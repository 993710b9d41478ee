"""An RO-Crate that is written to a zip file as it is described."""

from __future__ import annotations

import hashlib
import io
import json
import os
import stat
import time
import zipfile
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from rocrate.model import ContextEntity  # type: ignore[import-untyped]
from rocrate.rocrate import ROCrate  # type: ignore[import-untyped]

from streamflow.core.errors import StreamFlowError
from streamflow.report.tables import write_object

Entity = Any
Content = str | bytes
"""The path of a file on this machine, or the bytes themselves."""

_CHUNK = 2**20
_encode = json.JSONEncoder(default=lambda entity: {"@id": entity.id}).encode


def chunks(content: Content) -> Iterator[bytes]:
    if isinstance(content, bytes):
        yield content
        return
    with open(content, "rb") as stream:
        while chunk := stream.read(_CHUNK):
            yield chunk


class Reference(dict[str, str]):
    """Stands for an entity that has been written, wherever another names it."""

    __slots__ = ()

    @property
    def id(self) -> str:
        return self["@id"]


def link(entity: Entity, name: str, other: Entity) -> None:
    """Add `other` to a property that has few values, unless it is there."""
    if {"@id": other.id} not in entity.properties().get(name, ()):
        entity.append_to(name, other)


class Archive:
    """rocrate's own zip writer is not used: it cannot check what it copies, and drops modes and empty folders."""

    def __init__(self, file: zipfile.ZipFile, spool: IO[str]) -> None:
        self.crate = ROCrate(version="1.1")
        self.crate.metadata.extra_terms["sha1"] = "https://w3id.org/ro/terms/workflow-run#sha1"
        self._file = file
        self._spool = spool
        self._taken = {self.crate.metadata.id}

    def describe(self, identifier: str, kind: str | list[str], **properties: Any) -> Entity:
        """Add an entity that has no bytes in the archive."""
        return self.crate.add(ContextEntity(self.crate, identifier, {"@type": kind} | _stated(properties)))

    def note(self, identifier: str, kind: str, **properties: Any) -> Reference:
        """Like `describe`, for an entity that is complete. It is not kept in memory: there may be millions."""
        print(_encode({"@id": identifier, "@type": kind} | _stated(properties)), file=self._spool)
        return Reference({"@id": identifier})

    def has(self, path: str) -> bool:
        return path in self._taken

    def _claim(self, path: str) -> str:
        """A zip file's names are UTF-8, which a file's need not be."""
        path = path.encode(errors="replace").decode()
        while path in self._taken:
            path += "_"
        self._taken.add(path)
        return path

    def add_folder(self, path: str, **properties: Any) -> Entity:
        self._file.mkdir(path := self._claim(path), 0o755)
        return self.crate.add_dataset(dest_path=path, properties=_stated(properties))

    def add_file(
        self, path: str, content: Content, sha1: str | None = None, executable: bool = False, **properties: Any
    ) -> Entity:
        member = zipfile.ZipInfo(path := self._claim(path), time.localtime()[:6])
        member.compress_type = zipfile.ZIP_DEFLATED
        member.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
        member.file_size = len(content) if isinstance(content, bytes) else os.path.getsize(content)
        digest = hashlib.sha1()
        with self._file.open(member, "w") as stream:
            for chunk in chunks(content):
                digest.update(chunk)
                stream.write(chunk)
        if sha1 not in (None, digest.hexdigest()):
            raise StreamFlowError(f"{content!s} changed while it was being packed")
        facts = {"name": os.path.basename(path), "sha1": digest.hexdigest(), "contentSize": str(member.file_size)}
        return self.crate.add_file(dest_path=path, properties=facts | _stated(properties))

    def finish(self) -> None:
        metadata = self.crate.metadata.generate()
        self._spool.seek(0)
        graph = chain(map(_encode, metadata["@graph"]), map(str.rstrip, self._spool))
        with io.TextIOWrapper(self._file.open(self.crate.metadata.id, "w", force_zip64=True), "utf-8") as stream:
            write_object(stream, {"@context": metadata["@context"]}, {"@graph": graph})


def _stated(properties: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in properties.items() if value is not None and value != []}
