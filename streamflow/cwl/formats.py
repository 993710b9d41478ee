"""Whether one file format may stand for another, according to the ontologies that a document names."""

from __future__ import annotations

import asyncio
import functools
import logging
from collections.abc import Mapping, Sequence

from streamflow.core.data import Files
from streamflow.core.errors import StreamFlowError

_SIZE_LIMIT = 256 << 20

Broader = Mapping[str, Sequence[str]]
"""For each class, its direct superclasses and equivalents."""


class Formats:
    def __init__(self, ontologies: Sequence[str]) -> None:
        self._uris = ontologies
        self._lock = asyncio.Lock()
        self._ontologies: list[Broader | None] | None = None

    async def accepts(self, wanted: Sequence[str], actual: str, files: Files) -> bool:
        """An ontology that cannot be read gives the benefit of the doubt."""
        if actual in wanted:
            return True
        async with self._lock:
            if self._ontologies is None:
                self._ontologies = [await _read(uri, files) for uri in self._uris]
        reached, pending = {actual}, [actual]
        while pending:
            name = pending.pop()
            broader = {other for ontology in filter(None, self._ontologies) for other in ontology.get(name, ())}
            pending.extend(broader - reached)
            reached |= broader
        return not reached.isdisjoint(wanted) or None in self._ontologies


async def _read(uri: str, files: Files) -> Broader | None:
    try:
        node = await files.stat(uri)
        if node is None:
            raise OSError("it was not found")
        return await asyncio.to_thread(_parse, await files.read(uri, node.size or _SIZE_LIMIT), uri)
    except (OSError, StreamFlowError, ValueError) as error:
        logging.getLogger("streamflow").warning("File formats are not checked against %s: %s", uri, error)
        return None


@functools.lru_cache(maxsize=8)
def _parse(content: bytes, uri: str) -> Broader:
    from rdflib import OWL, RDFS, Graph

    for syntax in ("xml", "turtle"):
        try:
            graph = Graph().parse(data=content, format=syntax, publicID=uri)
        except Exception:  # Each parser has errors of its own, with no common base.
            continue
        equivalent = list(graph.subject_objects(OWL.equivalentClass))
        broader: dict[str, list[str]] = {}
        for narrow, broad in (*graph.subject_objects(RDFS.subClassOf), *equivalent, *((b, a) for a, b in equivalent)):
            broader.setdefault(str(narrow), []).append(str(broad))
        return broader
    raise ValueError("it is neither RDF/XML nor Turtle")
