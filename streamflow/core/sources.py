"""The one way in for the files that define a run, so that they can be recorded and replayed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import BinaryIO

from streamflow.core.yamlfile import MAX_BYTES


class Sources:
    """Reads streamflow.yml, templates and CWL documents, and remembers what it read."""

    def __init__(self, recorded: Mapping[str, bytes] | None = None) -> None:
        """Anything in `recorded` is taken from there, whatever is on disk now."""
        self.files: dict[str, bytes] = dict(recorded or {})

    def read(self, name: str) -> bytes:
        """The content at an absolute path or an http(s) URL. Raises OSError."""
        if name not in self.files:
            with _open(name) as stream:
                self.files[name] = stream.read(MAX_BYTES + 1)  # Enough for the parser to refuse it.
        return self.files[name]


def _open(name: str) -> BinaryIO:
    if not name.startswith(("http://", "https://")):
        return open(name, "rb")
    from urllib.request import urlopen

    response: BinaryIO = urlopen(name, timeout=30)
    return response
