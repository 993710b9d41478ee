"""Collecting a tool's outputs from what it left in its output folder."""

from __future__ import annotations

import fnmatch
import json
import posixpath
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from streamflow.core.data import Files, Node, Produced, from_uri
from streamflow.core.errors import ToolError
from streamflow.core.values import Entry, map_entries
from streamflow.cwl import fileobjects
from streamflow.cwl.expressions import Field, Scope, show
from streamflow.cwl.fileobjects import Invalid, change_entries, reference
from streamflow.cwl.model import CommandLineTool, Parameter
from streamflow.cwl.parameters import as_list
from streamflow.cwl.staging import InputIndex, parents, with_paths
from streamflow.cwl.typecheck import kind, matches, mismatch

REPORT = "cwl.output.json"

_WILDCARD = re.compile(r"[*?\[\\]")


def globbed(parameters: Sequence[Parameter], field: Field = ("outputs",)) -> Iterator[tuple[Field, Mapping[str, Any]]]:
    """The output bindings that have a glob, with where each is."""
    for parameter in parameters:
        here = (*field, parameter["name"])
        if "glob" in parameter.get("outputBinding", ()):
            yield here, parameter["outputBinding"]
        if kind(parameter["type"]) == "record":
            yield from globbed(parameter["type"].get("fields", ()), (*here, "type", "fields"))


def glob_patterns(binding: Mapping[str, Any], scope: Scope, field: Field, outdir: str) -> list[str]:
    """A binding's patterns, relative to the output folder."""
    field = (*field, "outputBinding", "glob")
    patterns = []
    for text in as_list(binding["glob"]):
        for pattern in filter(None, as_list(scope.evaluate(text, field))):
            if not isinstance(pattern, str) or "\0" in pattern:
                raise scope.error(f"a glob must be a string, but it is {show(pattern)}", field)
            if f"{pattern}/".startswith(f"{outdir}/"):
                pattern = pattern[len(outdir) :].lstrip("/") or "."
            if f"{posixpath.normpath(pattern)}/".startswith(("/", "../")):
                raise scope.error(f"the glob '{pattern}' is not inside the output folder", field)
            patterns.append(pattern)
    return patterns


class Collector:
    """Gathers the outputs of one finished job. Entries keep their `path` until the very end, for expressions."""

    def __init__(
        self,
        tool: CommandLineTool,
        scope: Scope,
        index: InputIndex,
        outdir: str,
        patterns: Mapping[Field, Sequence[str]],
        streams: Container[str | None],
        produced: Produced,
        files: Files,
    ) -> None:
        """`streams` holds the names of the stdout and stderr files, which are never patterns."""
        self._streams = streams
        self._tool = tool
        self._scope = scope
        self._index = index
        self._outdir = outdir
        self._patterns = patterns
        self._produced = produced
        self._files = files
        self._folders: dict[str, list[str] | None] = {}
        self._claims: dict[str, tuple[str, Node] | None] = {}
        self._claimed_paths: dict[str, str] = {}

    async def collect(self, parameters: Sequence[Parameter]) -> dict[str, Any]:
        report = await self._read_report() if REPORT in (await self._names(self._outdir) or ()) else None
        outputs = {}
        for parameter in parameters:
            name = parameter["name"]
            try:
                if report is None:
                    value = await self._output(parameter, ("outputs", name))
                else:
                    value = await change_entries(report.get(name), self._resolve)
            except Invalid as problem:
                raise ToolError(f"output '{name}': {problem}", self._tool.locate("outputs", name)) from None
            if (wrong := mismatch(parameter["type"], value, name)) and (value, wrong.expected) != (None, "Any"):
                raise ToolError(f"output {wrong}", self._tool.locate("outputs", name))
            outputs[name] = map_entries(value, _without_paths)
        return outputs

    async def _read_report(self) -> dict[str, Any] | None:
        path = f"{self._outdir}/{REPORT}"
        if (claim := await self._claim(path)) is None:
            return None
        try:
            report = json.loads(await self._produced.read(path, claim[1].size))
        except (ValueError, RecursionError) as error:
            raise ToolError(f"the tool's {REPORT} is not valid JSON: {error}", self._tool.source) from None
        if not isinstance(report, dict):
            raise ToolError(f"the tool's {REPORT} must hold an object, not {show(report)}", self._tool.source)
        return report

    async def _output(self, parameter: Parameter, field: Field) -> Any:
        expected, value = parameter["type"], None
        if (binding := parameter.get("outputBinding")) is not None:
            value = await self._matches(binding, field)
            if "outputEval" in binding:
                value = self._scope.evaluate(binding["outputEval"], (*field, "outputBinding", "outputEval"), value)
                value = await change_entries(value, self._resolve)
            if isinstance(value, list):
                value = self._fit(value, as_list(expected), field)
        if not value and kind(expected) == "record":
            inner = (*field, "type", "fields")
            return {f["name"]: await self._output(f, (*inner, f["name"])) for f in expected.get("fields", ())}
        if "secondaryFiles" not in parameter and "format" not in parameter:
            return value

        async def finish(entry: Entry) -> Entry:
            if parameter.get("secondaryFiles") and entry["class"] == "File":
                entry = await self._attach(entry, parameter, field)
            return fileobjects.with_format(entry, parameter, self._scope, field, self._tool)

        return await change_entries(value, finish)

    def _fit(self, found: list[Any], members: list[Any], field: Field) -> Any:
        """A list of matches as the declared type wants it: as one entry, as null, or as it is."""
        if not found and "null" in members:
            return None
        if "File" not in members and "Directory" not in members:
            return found
        if len(found) == 1:
            return found[0]
        if matches(members, found):
            return found
        patterns = " or ".join(f"'{pattern}'" for pattern in self._patterns.get(field, ())) or "its binding"
        raise Invalid(
            f"{len(found)} files match {patterns}, but it takes one" if found else f"nothing matches {patterns}"
        )

    async def _matches(self, binding: Mapping[str, Any], field: Field) -> list[Entry]:
        # Only an expression can see a listing, since outputs do not keep theirs.
        listing = None
        if "outputEval" in binding:
            listing = binding.get("loadListing") or fileobjects.default_listing(self._tool)
        found = []
        for pattern in self._patterns.get(field, ()):
            for path in await self._glob(pattern):
                entry = await self._entry_at(path, listing)
                if entry is None or (pattern.endswith("/") and entry["class"] == "File"):
                    continue
                if binding.get("loadContents") and entry["class"] == "File":
                    content = await self._produced.read(path, fileobjects.CONTENTS_LIMIT + 1)
                    entry["contents"] = fileobjects.decode_contents(content, entry["basename"], self._tool.version)
                found.append(entry)
        return found

    async def _glob(self, pattern: str) -> list[str]:
        """The paths that may match, in order. Those that needed no wildcard are not known to exist."""
        if pattern in self._streams:
            return [f"{self._outdir}/{pattern}"]
        paths = [self._outdir]
        for segment in posixpath.normpath(pattern).split("/"):
            if _WILDCARD.search(segment):
                paths = [f"{path}/{name}" for path in paths for name in _filter(await self._names(path) or [], segment)]
            elif segment != ".":
                paths = [f"{path}/{segment}" for path in paths]
        return sorted(paths)

    async def _names(self, folder: str) -> list[str] | None:
        if folder not in self._folders:
            self._folders[folder] = await self._produced.names(folder)
        return self._folders[folder]

    async def _claim(self, path: str) -> tuple[str, Node] | None:
        if path not in self._claims:
            self._claims[path] = claim = await self._produced.claim(path)
            if claim is not None:
                self._claimed_paths[claim[0]] = path
        return self._claims[path]

    async def _entry_at(self, path: str, listing: str | None = None) -> Entry | None:
        if (claim := await self._claim(path)) is None:
            return None
        folder, _, name = path.rpartition("/")
        return with_paths(fileobjects.from_node(claim[0], name, claim[1], listing), folder)

    async def _attach(self, primary: Entry, parameter: Parameter, field: Field) -> Entry:
        attached = {entry["basename"]: entry for entry in primary.get("secondaryFiles", ())}
        folder = primary.get("dirname", self._outdir)
        for wanted, required in fileobjects.secondary_candidates(
            parameter, primary, self._scope, field, required=False
        ):
            if isinstance(wanted, str):
                found = attached.get(wanted) or await self._entry_at(posixpath.normpath(posixpath.join(folder, wanted)))
                if found is None and required:
                    raise Invalid(f"the secondary file {wanted} of {primary['basename']} is missing")
            else:
                path = self._path_of(wanted)
                found = await self._resolve(wanted) if required or path is None or await self._claim(path) else None
            if found is not None:
                attached[found["basename"]] = found
        return {**primary, "secondaryFiles": list(attached.values())}

    def _path_of(self, entry: Entry) -> str | None:
        """Where the tool saw what an entry names. None for a literal, and for an address on the web."""
        path, location = reference(entry, "path"), reference(entry, "location")
        if path is not None and not path.startswith("file://"):
            return posixpath.normpath(posixpath.join(self._outdir, path))
        if (location := path or location) is None:
            return None
        if not fileobjects.is_uri(location):
            return posixpath.normpath(posixpath.join(self._outdir, unquote(location, errors="surrogateescape")))
        location = fileobjects.locate({"location": location}, self._tool.base) or location
        for holder in (location, *parents(location)):
            if holder in self._claimed_paths:
                return self._claimed_paths[holder] + unquote(location[len(holder) :], errors="surrogateescape")
        if found := self._index.find(self._scope.inputs, location):
            return f"{found[0]['path']}{unquote(found[1], errors='surrogateescape')}"
        return from_uri(location)[1] if location.startswith("file:") else None

    async def _resolve(self, entry: Entry) -> Entry:
        """Check and complete an entry that an expression or the tool's report gave."""
        path = self._path_of(entry)
        if path is None and reference(entry, "location"):
            return await fileobjects.complete(entry, self._files, self._tool.base)
        if path is not None and not f"{path}/".startswith(f"{self._outdir}/"):
            given, rest = self._index.find(self._scope.inputs, path) or ({}, "")
            if given and not rest and "location" not in given:
                entry, path = {**given, **entry}, None
        if path is None:
            entry = fileobjects.normalize(entry, None)
        else:
            folder, _, name = path.rpartition("/")
            location, node = await self._claim(path) or (path, None)
            entry = fileobjects.normalize(
                {**entry, "basename": entry.get("basename") or name, "listing": None}, location
            )
            fileobjects.measure(entry, node, path.removeprefix(f"{self._outdir}/")).update(path=path, dirname=folder)
        for key in ("secondaryFiles", "listing"):
            if key in entry:
                entry[key] = [await self._resolve(item) for item in entry[key]]
        return entry


def _filter(names: list[str], segment: str) -> list[str]:
    """The names that a pattern matches as in glob(3), and the pattern itself: it is often an input's name."""
    pattern = re.sub(r"\\(.)|\[\^", lambda m: "[!" if not m[1] else f"[{m[1]}]" if m[1] in "*?[" else m[1], segment)
    visible = names if pattern.startswith(".") else [name for name in names if not name.startswith(".")]
    return fnmatch.filter(visible, pattern) or ([segment] if segment in names else [])


def _without_paths(entry: Entry) -> Entry:
    plain = {key: item for key, item in entry.items() if key not in ("path", "dirname")}
    for key in ("secondaryFiles", "listing"):
        if key in plain:
            plain[key] = [_without_paths(item) for item in plain[key]]
    return plain
