"""What streamflow.yml says, checked and in one normal spelling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from streamflow.core.deployment import DeploymentSettings
from streamflow.core.errors import Source
from streamflow.core.placement import Binding, ContainerBinding
from streamflow.core.plugins import PluginSettings


@dataclass(frozen=True, slots=True)
class WorkflowSettings:
    name: str
    file: str | None = None
    """An absolute path or a URL, perhaps with a `#fragment`. None in a file that only gives `cwl-runner` bindings."""
    settings: str | None = None
    """The absolute path of the inputs file."""
    steps: Sequence[Binding] = ()
    ports: Sequence[Binding] = ()
    containers: Sequence[ContainerBinding] = ()
    named_at: Mapping[str, Source] = field(default_factory=dict)
    """Where streamflow.yml names `file` and `settings`, by their paths."""


@dataclass(frozen=True, slots=True)
class Settings:
    file: str | None
    """The absolute path of streamflow.yml, if there is one."""
    records: str | None
    """The folder that holds a folder for each run's record. None keeps no record."""
    local_workdir: str
    workflows: Sequence[WorkflowSettings] = ()
    deployments: Mapping[str, DeploymentSettings] = field(default_factory=dict)
    """Only those that the file declares, or implies by inline SSH options. `local` needs no entry."""
    checkpoint_manager: PluginSettings | None = None
    """None, here and below, if it is left out or not enabled."""
    failure_manager: PluginSettings | None = None
    drop_intermediates: bool = False
