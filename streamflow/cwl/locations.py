"""Giving the files and directories that users name an absolute location, in one spelling."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote, urljoin

from streamflow.core.data import LOCAL, from_uri, to_uri
from streamflow.core.values import Entry

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://|file:/")


def resolve(value: Any, base_uri: str, namespaces: Mapping[str, str] | None = None) -> Any:
    """A copy in which each File and Directory has an absolute `location` (none for a literal) and a full `format`.

    `base_uri` is that of the file that holds the value, or of a folder with a final slash. Nothing is looked up on
    disk, and fields of the wrong type are left for the input checks to report.
    """
    if isinstance(value, list):
        return [resolve(item, base_uri, namespaces) for item in value]
    if not isinstance(value, dict):
        return str(value) if isinstance(value, str) else value
    result = {str(key): resolve(item, base_uri, namespaces) for key, item in value.items()}
    if result.get("class") in ("File", "Directory"):
        _place(result, value, base_uri, namespaces or {})
        if namespaces and isinstance(result.get("format"), str):
            result["format"] = expand_prefix(result["format"], namespaces)
    return result


def expand_prefix(name: str, namespaces: Mapping[str, str]) -> str:
    prefix, colon, rest = name.partition(":")
    return namespaces[prefix] + rest if colon and prefix in namespaces else str(name)


def is_url(text: str) -> bool:
    return _URL.match(text) is not None


def _place(entry: Entry, written: Entry, base: str, namespaces: Mapping[str, str]) -> None:
    location, path = written.get("location"), written.get("path")
    reference = path if location is None else location
    if reference is None or (isinstance(location, str) and location.startswith("_:")):
        entry.pop("location", None)
    elif isinstance(reference, str) and reference:
        name = str(reference) if location is None else expand_prefix(reference, namespaces)
        entry["location"] = _absolute(name, location is not None, getattr(reference, "uri", base))
    else:
        entry["location"] = reference
    entry.pop("path", None)
    if entry.get("location") == "file:///dev/null" and entry["class"] == "File":
        # The usual way to say "an empty file". A device has no content that could be hashed or copied.
        del entry["location"]
        entry.update(basename=entry.get("basename", "null"), contents="")


def _absolute(reference: str, is_encoded: bool, base: str) -> str:
    if reference.startswith("file:/"):
        base, reference = reference if reference.startswith("file://") else f"file://{reference[5:]}", ""
    elif is_url(reference):
        return reference
    elif not base.startswith("file://"):
        return urljoin(base, "./" * (reference[0] != "/") + (reference if is_encoded else quote(reference)))
    # No URL parser is used for local names: `#`, `?` and `:` in them are part of the name.
    filesystem, path = from_uri(base)
    if reference:
        name = unquote(reference, errors="surrogateescape") if is_encoded else reference
        path = posixpath.join(posixpath.dirname(path), name)
    return to_uri(posixpath.normpath("/" + path.lstrip("/")), LOCAL if filesystem == "localhost" else filesystem)
