"""The files that a CWL process is written in, with `$import`, `$include` and `$mixin` carried out."""

from __future__ import annotations

import logging
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote, urljoin

from streamflow.core import yamlfile
from streamflow.core.data import from_uri, to_uri
from streamflow.core.errors import DocumentError, Source, StreamFlowError, suggest
from streamflow.core.sources import Sources
from streamflow.cwl.locations import expand_prefix, is_url

DIRECTIVES = frozenset(("$import", "$include", "$mixin"))


class Text(str):
    """A string or key that knows where it was written, so that it can be resolved and blamed wherever it ends up."""

    __slots__ = ("path", "uri")
    uri: str
    path: tuple[str | int, ...]


def name_of(uri: str) -> str:
    """What the user calls a document: its path, or its URL."""
    return from_uri(uri)[1] if uri.startswith("file://") else uri


def short_name(identifier: str) -> str:
    """`reads`, for any of `reads`, `#reads`, `#main/reads` and `tool.cwl#reads`."""
    return str(identifier).rpartition("#")[2].rpartition("/")[2]


def scoped(scope: str, identifier: str) -> str:
    """The full name, within its file, of something declared inside `scope`."""
    if "#" in identifier:
        return identifier.rpartition("#")[2]
    return f"{scope}/{identifier}" if scope else str(identifier)


def candidates(scope: str, reference: str) -> Iterator[str]:
    """The full names that a reference made inside `scope` may mean, best first."""
    name = reference.rpartition("#")[2]
    if "#" in reference:
        yield name
    while scope:
        yield f"{scope}/{name}"
        scope = scope.rpartition("/")[0]
    yield name


def namespaces_of(node: dict[str, Any]) -> dict[str, str]:
    written = node.get("$namespaces")
    pairs = written.items() if isinstance(written, dict) else ()
    return {str(prefix): str(uri) for prefix, uri in pairs if isinstance(uri, str)}


def plain(value: Any) -> Any:
    """A copy with ordinary strings."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, str) else value


class Documents:
    """Reads each file once. Strings in what it returns are `Text`."""

    def __init__(self, sources: Sources, error: type[StreamFlowError] = DocumentError, spellings: bool = False) -> None:
        self._sources = sources
        self._error = error
        self._spellings = spellings
        self._parsed: dict[str, Any] = {}
        self._expanded: dict[tuple[str, str], tuple[Any, int, int]] = {}
        self._names: dict[str, dict[str, tuple[Any, tuple[str | int, ...]]]] = {}
        self._locators: dict[str, Callable[[Sequence[str | int]], Source]] = {}
        self._importing: list[tuple[str, str]] = []
        self._count = self._repeated = self._deepest = 0

    def source(self, place: Any) -> Source | None:
        """Where a string was written, or the first thing in a list or mapping. For errors: it is slow."""
        if isinstance(place, Text):
            name = name_of(place.uri)
            if name not in self._locators:
                self._locators[name] = yamlfile.locator(self._sources.read(name), name)
            return self._locators[name](place.path)
        parts = place.items() if isinstance(place, dict) else place if isinstance(place, (list, tuple)) else ()
        return next(filter(None, map(self.source, parts)), None)

    def error(self, message: str, place: Any, hint: str | None = None) -> StreamFlowError:
        return self._error(message, self.source(place), hint)

    def warn(self, message: str, place: Any, hint: str | None = None) -> None:
        logging.getLogger("streamflow").warning("%s", self.error(message, place, hint))

    def get(self, uri: str, fragment: str = "", asker: Any = None, depth: int = 0) -> Any:
        """A whole file, or the object in it with that `id` or `name`."""
        key = (uri, fragment)
        if key in self._importing:
            raise self.error(f"'{asker}' imports itself", asker)
        if key in self._expanded:
            value, size, height = self._expanded[key]
            if depth:
                self._count, self._repeated = self._count + size, self._repeated + size
                self._descend(depth + height, asker)
            if self._repeated > yamlfile.MAX_ALIASED:
                raise self.error(f"repeated imports expand past the limit of {yamlfile.MAX_ALIASED:,} values", asker)
            return value
        node, path = self._find(uri, fragment, asker)
        count, deepest, self._deepest = self._count, self._deepest, depth
        self._importing.append(key)
        value = self.expand(node, uri, path, depth)
        self._importing.pop()
        self._expanded[key] = (value, self._count - count, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def expand(self, node: Any, uri: str, path: tuple[str | int, ...] = (), depth: int = 0) -> Any:
        """`node`, which is at `path` in a file, with its directives carried out."""
        self._count += 1
        if isinstance(node, str):
            return _text(node, uri, path)
        if isinstance(node, list):
            self._descend(depth + 1, _text("", uri, path))
            items: list[Any] = []
            for index, item in enumerate(node):
                value = self.expand(item, uri, (*path, index), depth + 1)
                is_spliced = isinstance(item, dict) and "$import" in item and isinstance(value, list)
                items += value if is_spliced else [value]
            return items
        if not isinstance(node, dict):
            return node
        self._descend(depth + 1, _text("", uri, path))
        mapping = {}
        for key, item in node.items():
            here = (*path, key)
            mapping[_text(key, uri, here)] = self.expand(item, uri, here, depth + 1)
        return mapping if DIRECTIVES.isdisjoint(mapping) else self._carry_out(mapping, uri, depth + 1)

    def _descend(self, depth: int, place: Any) -> None:
        if depth > yamlfile.MAX_DEPTH:
            raise self.error(f"imports nest deeper than the limit of {yamlfile.MAX_DEPTH} levels", place)
        self._deepest = max(self._deepest, depth)

    def _carry_out(self, mapping: dict[Text, Any], base: str, depth: int) -> Any:
        directive = next(key for key in mapping if key in DIRECTIVES)
        reference = mapping.pop(directive)
        if not isinstance(reference, str):
            raise self.error(f"'{directive}' takes the name of a file", directive)
        if mapping and directive != "$mixin":
            raise self.error(f"'{directive}' must be the only field of its object", directive)
        uri, fragment = self.target(reference, base)
        if directive == "$include":
            text = yamlfile.decode(self.read(uri, reference), name_of(uri), self._error)
            # With no BOM or CR, a script that was saved on Windows still runs.
            return _text(text.replace("\r\n", "\n"), base, directive.path)
        value = self.get(uri, fragment, reference, depth)
        if directive == "$import":
            return value.get("$graph", value) if isinstance(value, dict) else value
        if not isinstance(value, dict):
            raise self.error(f"'{reference}' must hold a mapping", reference)
        return value | mapping

    def expand_prefix(self, name: str, namespaces: Mapping[str, str]) -> str:
        """The file that a name was written in may add to `namespaces`."""
        own = self._parsed.get(name.uri) if isinstance(name, Text) and ":" in name else None
        return expand_prefix(name, {**namespaces, **namespaces_of(own)} if isinstance(own, dict) else namespaces)

    def target(self, reference: str, base: str) -> tuple[str, str]:
        """The file and fragment that a reference names. `base` counts if it does not know its own file."""
        base = getattr(reference, "uri", base)
        file, _, fragment = self.expand_prefix(reference, {}).partition("#")
        try:
            uri = urljoin(base, file) if file else base
            return to_uri(name_of(uri)) if uri.startswith("file://") else uri, unquote(fragment)
        except ValueError as failure:
            raise self.error(f"'{reference}' is not a valid address: {failure}", reference) from None

    def split(self, reference: str) -> tuple[str, str]:
        """The file and fragment of an absolute path or a URL that the user gave."""
        if is_url(reference):
            return self.target(reference, reference)
        path, fragment = reference, ""
        if "#" in posixpath.basename(reference):
            try:
                self._sources.read(reference)
            except OSError:
                path, _, fragment = reference.rpartition("#")
        return to_uri(posixpath.normpath(path)), fragment

    def read(self, uri: str, asker: Any = None) -> bytes:
        name = name_of(uri)
        if not uri.startswith(("file://", "http://", "https://")):
            raise self.error(f"cannot read '{name}': only paths and http(s) addresses are supported", asker)
        try:
            return self._sources.read(name)
        except (OSError, ValueError) as failure:
            reason = getattr(failure, "strerror", None) or failure
            raise self.error(f"cannot read {name}: {reason}", asker) from None

    def _find(self, uri: str, fragment: str, asker: Any) -> tuple[Any, tuple[str | int, ...]]:
        if uri not in self._parsed:
            content = self.read(uri, asker)
            self._parsed[uri] = yamlfile.parse(content, name_of(uri), self._error, spellings=self._spellings)
        if not fragment:
            return self._parsed[uri], ()
        if uri not in self._names:
            self._names[uri] = {name: (node, path) for name, node, path in reversed([*_named(self._parsed[uri])])}
        if fragment not in self._names[uri]:
            hint = suggest(fragment, self._names[uri])
            raise self.error(f"there is no '#{fragment}' in {name_of(uri)}", asker, hint)
        return self._names[uri][fragment]


def _text(value: str, uri: str, path: tuple[str | int, ...]) -> Text:
    text = Text(value)
    text.uri, text.path = uri, path
    return text


def _named(node: Any, scope: str = "", path: tuple[str | int, ...] = ()) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(node, dict) and isinstance(name := node.get("id", node.get("name")), str):
        scope = scoped(scope, name)
        yield scope, node, path
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        if isinstance(child, (dict, list)):
            yield from _named(child, scope, (*path, key))


def descend(node: Any, path: Sequence[str | int]) -> Any:
    """The key at `path`, or the last on the way that exists. It sees through both the list and the map form."""
    place = node
    for part in path:
        if isinstance(node, dict):
            entries = [(key, key, value) for key, value in node.items()]
        elif isinstance(node, list):
            entries = [(_identifier(item) or str(index), item, item) for index, item in enumerate(node)]
        else:
            break
        found = next((entry for entry in entries if str(part) in (entry[0], short_name(entry[0]))), None)
        if found is None:
            break
        _, place, node = found
    return place


def _identifier(item: Any) -> str | None:
    names = (item.get(key) for key in ("id", "name", "class")) if isinstance(item, dict) else [item]
    return next((name for name in names if isinstance(name, str)), None)
