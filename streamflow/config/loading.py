"""streamflow.yml -> Settings."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from streamflow.config.settings import Settings, WorkflowSettings
from streamflow.core.errors import ConfigError, Source, suggest
from streamflow.core.sources import Sources

if TYPE_CHECKING:
    from streamflow.config.document import Document
    from streamflow.config.schemas import Kind
    from streamflow.core.plugins import PluginSettings


def defaults(folder: str) -> Settings:
    """The settings of a run with no streamflow.yml."""
    state = os.path.join(os.path.abspath(folder), ".streamflow")
    return Settings(file=None, records=os.path.join(state, "runs"), local_workdir=os.path.join(state, "work"))


def load(path: str, sources: Sources) -> Settings:
    """Read and check a streamflow.yml. Raises ConfigError."""
    # Imported here, so that a run with no streamflow.yml does not pay for the validator.
    from streamflow.config.deployments import Deployments
    from streamflow.config.document import Document
    from streamflow.config.workflows import read_workflows

    if path not in sources.files:
        # With links resolved, `../x` means in the file what it means to the system.
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    try:
        document = Document(path, sources.read(path))
    except OSError as error:
        hint = "Name another file, or write one with `streamflow init WORKFLOW.cwl`."
        raise ConfigError(f"cannot be read: {error.strerror}", Source(path), hint) from None
    data = document.read()
    deployments = Deployments(document, data, sources)
    fallback = defaults(document.folder)
    records = fallback.records
    if connection := data.get("database", {}).get("config", {}).get("connection"):
        records = None if connection == ":memory:" else f"{document.resolve(connection)}.runs"
    return Settings(
        file=path,
        records=records,
        local_workdir=fallback.local_workdir,
        deployments=deployments.settings(),
        workflows=read_workflows(document, data, deployments),
        checkpoint_manager=_manager(document, data, "checkpointManager", "checkpoint_managers"),
        failure_manager=_manager(document, data, "failureManager", "failure_managers"),
        drop_intermediates=data.get("dataManager", {}).get("config", {}).get("drop_intermediates", False),
    )


def require_files(workflow: WorkflowSettings) -> None:
    """Report a missing `file` or `settings` on its line. Only a fresh run needs them, so `load` does not look."""
    for path, source in workflow.named_at.items():
        if "://" not in path and not os.path.exists(path) and not os.path.isfile(path.rpartition("#")[0]):
            folder, name = os.path.split(path)
            hint = suggest(name, os.listdir(folder)) if os.path.isdir(folder) and os.access(folder, os.R_OK) else None
            raise ConfigError(f"there is no file {path}", source, hint or "A path is relative to streamflow.yml.")


def _manager(document: Document, data: dict[str, Any], key: str, kind: Kind) -> PluginSettings | None:
    return document.plugin(kind, data[key], (key,)) if key in data and data[key]["enabled"] else None
