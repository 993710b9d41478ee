"""Finding the records that belong to a streamflow.yml."""

from __future__ import annotations

import os
from collections.abc import Mapping

from streamflow.core.errors import ConfigError, UsageError
from streamflow.store import catalog
from streamflow.store.reader import Record

DEFAULT_FILE = "streamflow.yml"


def records_folder(file: str | None = None) -> str:
    """Where the runs of `file` are recorded; by default, those of the current folder.

    Only the `database` setting is read, so that runs can be found while the file is broken, or gone.
    """
    path = os.path.abspath(file or DEFAULT_FILE)
    path = os.path.join(path, DEFAULT_FILE) if os.path.isdir(path) else path
    folder = os.path.realpath(os.path.dirname(path))
    default = os.path.join(folder, ".streamflow", "runs")
    if not os.path.isfile(path):
        if file and not os.path.isdir(default):
            raise UsageError(f"{file} does not exist")
        return default
    from streamflow.core.yamlfile import parse

    try:
        with open(path, "rb") as stream:
            setting = parse(stream.read(), path, ConfigError)
    except (ConfigError, OSError) as error:
        if os.path.isdir(default):
            return default
        raise error if isinstance(error, ConfigError) else UsageError(f"cannot read {path}: {error}") from None
    for key in ("database", "config", "connection"):
        setting = setting.get(key) if isinstance(setting, Mapping) else None
    if not isinstance(setting, str) or setting == ":memory:":
        return default
    return os.path.normpath(os.path.join(folder, os.path.expanduser(setting))) + ".runs"


def find(reference: str, file: str | None = None, beside: str | None = None) -> Record:
    """`reference` is an id, a name (its latest run) or `last`. If this folder has no runs, `beside`'s are tried."""
    records = records_folder(file)
    if beside and not file and not os.path.isdir(records) and os.path.isfile(beside):
        records = records_folder(beside)
    return catalog.find(records, reference)
