"""The `workflows` of a streamflow.yml, with their bindings and filters."""

from __future__ import annotations

from typing import Any

from streamflow.config.deployments import Deployments
from streamflow.config.document import Document, Where
from streamflow.config.settings import WorkflowSettings
from streamflow.core.errors import suggest
from streamflow.core.placement import Binding, ContainerBinding
from streamflow.core.plugins import PluginSettings


def read_workflows(document: Document, data: dict[str, Any], deployments: Deployments) -> list[WorkflowSettings]:
    filters = {"shuffle": PluginSettings("shuffle")}
    for name, block in data.get("bindingFilters", {}).items():
        filters[name] = _filter(document, block, ("bindingFilters", name), deployments)
    return [
        _Workflow(document, deployments, filters).read(name, block) for name, block in data.get("workflows", {}).items()
    ]


def _filter(document: Document, block: dict[str, Any], where: Where, deployments: Deployments) -> PluginSettings:
    settings = document.plugin("binding_filters", block, where)
    if settings.type == "matching":
        for index, rule in enumerate(settings.config["filters"]):
            target = deployments.target(rule["target"], (*where, "config", "filters", index, "target"))
            rule["target"] = {"deployment": target.deployment} | ({"service": target.service} if target.service else {})
    return settings


class _Workflow:
    def __init__(self, document: Document, deployments: Deployments, filters: dict[str, PluginSettings]) -> None:
        self._document = document
        self._deployments = deployments
        self._filters = filters
        self._bound: dict[tuple[str, str], Where] = {}

    def read(self, name: str, block: dict[str, Any]) -> WorkflowSettings:
        config = block.get("config", {})
        steps: list[Binding] = []
        ports: list[Binding] = []
        for index, entry in enumerate(block.get("bindings", ())):
            binding = self._binding(entry, ("workflows", name, "bindings", index))
            (steps if "step" in entry else ports).append(binding)
        containers = [
            self._container(entry, ("workflows", name, "config", "docker", index))
            for index, entry in enumerate(config.get("docker", ()))
        ]
        files = [key for key in ("file", "settings") if key in config]
        named_at = {config[key]: self._document.source(("workflows", name, "config", key)) for key in files}
        return WorkflowSettings(name, config.get("file"), config.get("settings"), steps, ports, containers, named_at)

    def _claim(self, written: str, what: str, where: Where) -> str:
        """The normal form of a step or port path, which may be bound only once."""
        path = "/" + "/".join(part for part in written.split("/") if part)
        if (first := self._bound.setdefault((what, path), where)) != where:
            message = f"{what} '{path}' is already bound on line {self._document.source(first).line}"
            hint = "To give it several targets, list them under one `target`." if what == "step" else "Remove one."
            raise self._document.error(message, where, hint)
        return path

    def _binding(self, entry: dict[str, Any], where: Where) -> Binding:
        error = self._document.error
        if ("step" in entry) == ("port" in entry):
            raise error("a binding needs either 'step' or 'port'", where, "Start each binding with `- `.")
        what = "step" if "step" in entry else "port"
        path = self._claim(entry[what], what, (*where, what))
        written, place = entry["target"], (*where, "target")
        if isinstance(written, list):
            targets = [self._deployments.target(item, (*place, index)) for index, item in enumerate(written)]
        else:
            targets = [self._deployments.target(written, place)]
        if what == "port" and (len(targets) > 1 or "filters" in entry):
            raise error(f"the port '{path}' can have only one target, and no filters", place)
        if what == "port" and targets[0].workdir is None:
            hint = "Add `workdir`: the folder there that holds the data."
            raise error(f"the target of the port '{path}' needs a 'workdir'", place, hint)
        for index, name in enumerate(entry.get("filters", ())):
            if name not in self._filters:
                raise error(f"there is no filter '{name}'", (*where, "filters", index), suggest(name, self._filters))
        filters = [self._filters[name] for name in entry.get("filters", ())]
        return Binding(path, targets, filters, self._document.source((*where, what)))

    def _container(self, entry: dict[str, Any], where: Where) -> ContainerBinding:
        path = self._claim(entry["step"], "the container engine of", (*where, "step"))
        engine = self._document.plugin("container_engines", entry["deployment"], (*where, "deployment"))
        return ContainerBinding(path, engine, self._document.source((*where, "step")))
