"""The one way in for the files that define a run, so that they can be recorded and replayed."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path


class Sources:
    """Reads streamflow.yml, templates and CWL documents, and remembers what it read."""

    def __init__(self, recorded: Mapping[str, bytes] | None = None) -> None:
        """Anything in `recorded` is taken from there, whatever is on disk now."""
        self.files: dict[str, bytes] = dict(recorded or {})

    def read(self, name: str) -> bytes:
        """The content at an absolute path or an http(s) URL. Raises OSError."""
        if name not in self.files:
            self.files[name] = _fetch(name) if name.startswith(("http://", "https://")) else Path(name).read_bytes()
        return self.files[name]


def _fetch(url: str) -> bytes:
    from urllib.request import urlopen

    with urlopen(url, timeout=30) as response:
        content: bytes = response.read()
    return content
