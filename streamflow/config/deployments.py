"""The `deployments` of a streamflow.yml, and the targets that name them."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from streamflow.config.document import Document, Where, compiled
from streamflow.config.schemas import built_in, types
from streamflow.core.data import LOCAL
from streamflow.core.deployment import DeploymentSettings, Target
from streamflow.core.errors import ConfigError, Source, suggest
from streamflow.core.plugins import PluginSettings
from streamflow.core.sources import Sources

_QUEUES = ("slurm", "pbs", "flux")
_SCRIPTED = ("ssh", *_QUEUES)
_ON_THEIR_HOST = ("local", "docker", "singularity", *_QUEUES)
"""The types whose work folder is on the machine that they wrap."""


class Deployments:
    def __init__(self, document: Document, data: dict[str, Any], sources: Sources) -> None:
        self._document = document
        self._sources = sources
        self._blocks: dict[str, dict[str, Any]] = {}
        self._places: dict[str, Where] = {}
        self._connectors: dict[str, PluginSettings] = {}
        for section in ("deployments", "models"):
            for name, block in data.get(section, {}).items():
                if name in self._blocks:
                    raise document.error(f"'{name}' is in both deployments and models", (section, name), "Remove one.")
                self._add(name, block, (section, name), document.plugin("connectors", block, (section, name)))
        self._declared = {LOCAL, *self._blocks}
        # `local` is always the runner's own machine and filesystem, so anything else of that name needs another.
        self._renamed = {}
        if LOCAL in self._connectors and self._connectors[LOCAL].type != "local":
            self._renamed[LOCAL] = self._unused_name(f"{LOCAL}-{self._connectors[LOCAL].type}")
        self._logins: dict[str, str] = {}
        self._wraps = {name: self._read_wraps(name) for name in list(self._blocks)}
        policies = data.get("scheduling", {}).get("policies", {})
        self._policies = {
            name: document.plugin("scheduling_policies", block, ("scheduling", "policies", name))
            for name, block in policies.items()
        }

    def settings(self) -> dict[str, DeploymentSettings]:
        return {(found := self._settings(name)).name: found for name in self._blocks}

    def target(self, block: str | dict[str, Any], where: Where) -> Target:
        """What a binding or a filter's rule names."""
        name, service = self._named(block, where)
        options = {} if isinstance(block, str) else block
        locations = self._either(options, "locations", "resources", where) or 1
        return Target(self._renamed.get(name, name), service, self._workdir(name, options.get("workdir")), locations)

    def _add(self, name: str, block: dict[str, Any], where: Where, connector: PluginSettings) -> None:
        self._blocks[name], self._places[name], self._connectors[name] = block, where, connector

    def _unused_name(self, stem: str) -> str:
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        return next(name for name in names if name not in self._blocks and name != LOCAL)

    def _either(self, block: dict[str, Any], key: str, older: str, where: Where) -> Any:
        if key in block and older in block:
            raise self._document.error(f"'{older}' is another spelling of '{key}'", (*where, older), "Remove one.")
        return block.get(key, block.get(older))

    def _named(self, block: str | dict[str, Any], where: Where) -> tuple[str, str | None]:
        """The deployment and service in a reference to them, both known to exist."""
        block = {"deployment": block} if isinstance(block, str) else block
        name, service = self._either(block, "deployment", "model", where), block.get("service")
        if name is None:
            raise self._document.error("a target needs 'deployment'", where)
        if name not in self._declared:
            place = (*where, "model" if "model" in block else "deployment")
            raise self._document.error(f"there is no deployment '{name}'", place, suggest(name, self._declared))
        # The services of other types, such as the containers of a pod, are only known once it runs.
        connector = self._connectors.get(name)
        if service is not None and connector and connector.type in _SCRIPTED:
            known = connector.config.get("services", {})
            if service not in known:
                hint = suggest(service, known) or "Declare it under `services` in that deployment's `config`."
                raise self._document.error(f"'{name}' has no service '{service}'", (*where, "service"), hint)
        return name, service

    def _read_wraps(self, name: str) -> tuple[str, str | None] | None:
        block, where, connector = self._blocks[name], self._places[name], self._connectors[name]
        login = self._take_inline_ssh(name) if connector.type in _QUEUES else None
        if login and "wraps" in block:
            hint = "Remove `wraps`, or `hostname` and the other SSH options."
            raise self._document.error(f"'{name}' has both `wraps` and a `hostname`", (*where, "wraps"), hint)
        if login:
            return login, None
        return self._named(block["wraps"], (*where, "wraps")) if "wraps" in block else None

    def _take_inline_ssh(self, name: str) -> str | None:
        """Move a queue's SSH options to a deployment of their own, and give its name."""
        where, queue = self._places[name], self._connectors[name]
        inline, _ = compiled("shared/inline_ssh")
        keys = inline.properties(inline.root)
        options = {key: value for key, value in queue.config.items() if key in keys}
        self._connectors[name] = PluginSettings(queue.type, {k: v for k, v in queue.config.items() if k not in keys})
        if (hostname := options.pop("hostname", None)) is None:
            stray = sorted(options.keys() & {"username", "sshKey", "passwordFile", "tunnel"})
            if stray and "wraps" not in self._blocks[name]:
                message = f"'{stray[0]}' is for logging in, but '{name}' names no host"
                raise self._document.error(message, (*where, "config", stray[0]), "Add `hostname`, or remove it.")
            return None
        config = self._document.check(options | {"nodes": [hostname]}, "connectors/ssh", (*where, "config"))
        # Queues that log in alike share one connection, and with it one filesystem.
        if (alike := json.dumps(config, sort_keys=True)) not in self._logins:
            self._logins[alike] = login = self._unused_name(re.sub(r"[^\w.-]", "-", hostname))
            self._add(login, {"external": False, "lazy": True}, where, PluginSettings("ssh", config))
        return self._logins[alike]

    def _chain(self, name: str) -> Iterator[str]:
        """A deployment, then each that it wraps."""
        seen: list[str] = []
        while name in self._blocks:
            if name in seen:
                message = f"deployments wrap each other in a circle: {' -> '.join([*seen[seen.index(name) :], name])}"
                raise self._document.error(message, (*self._places[name], "wraps"), "Remove one `wraps`.")
            seen.append(name)
            yield name
            if not (inner := self._wraps.get(name)):
                return
            name = inner[0]

    def _workdir(self, name: str, workdir: str | None) -> str | None:
        chain = [self._connectors[link].type for link in self._chain(name)]
        is_here = all(link in _ON_THEIR_HOST for link in chain)
        return self._document.resolve(workdir) if workdir is not None and is_here else workdir

    def _settings(self, name: str) -> DeploymentSettings:
        block, where, connector = self._blocks[name], self._places[name], self._connectors[name]
        inner = self._wraps.get(name)
        return DeploymentSettings(
            name=self._renamed.get(name, name),
            type=connector.type,
            config=self._with_templates(name) if connector.type in _SCRIPTED else connector.config,
            workdir=self._workdir(name, block.get("workdir")),
            wraps=Target(self._renamed.get(inner[0], inner[0]), inner[1]) if inner else None,
            external=block["external"],
            lazy=block["lazy"],
            scheduling_policy=self._policy(block.get("scheduling_policy"), (*where, "scheduling_policy")),
            source=self._document.source(where),
        )

    def _policy(self, name: str | None, where: Where) -> PluginSettings | None:
        if name is None or name in self._policies:
            return self._policies.get(name or "")
        if name not in built_in("scheduling_policies") and name not in (known := types("scheduling_policies")):
            hint = suggest(name, [*known, *self._policies])
            raise self._document.error(f"there is no scheduling policy '{name}'", where, hint)
        return PluginSettings(name, self._document.check({}, f"scheduling_policies/{name}", where))

    def _with_templates(self, name: str) -> dict[str, Any]:
        """The `config`, with a `template` beside each `file`. A service that has none takes the deployment's."""
        config, where = dict(self._connectors[name].config), (*self._places[name], "config")
        if "file" in config:
            config["template"] = self._template(config["file"], (*where, "file"))
        inherited = {key: config[key] for key in ("file", "template") if key in config}
        services = {}
        for key, service in config.get("services", {}).items():
            own = {"file": service} if isinstance(service, str) else dict(service)
            if "file" in own:
                own["template"] = self._template(own["file"], (*where, "services", key, "file"))
            services[key] = inherited | own
        return config | {"services": services}

    def _template(self, file: str, where: Where) -> str:
        from jinja2 import Environment, TemplateSyntaxError, nodes

        try:
            text = self._sources.read(file).decode("utf-8-sig").replace("\r\n", "\n")
            names = {node.name for node in Environment().parse(text).find_all(nodes.Name)}
        except OSError as error:
            raise self._document.error(f"cannot read the template {file}: {error.strerror or error}", where) from None
        except UnicodeDecodeError:
            raise ConfigError("this template is not UTF-8 text", Source(file), "Save it as UTF-8.") from None
        except TemplateSyntaxError as error:
            hint = "Put shell text that holds '{#' or '{%' between {% raw %} and {% endraw %}."
            raise ConfigError(f"invalid template: {error.message}", Source(file, error.lineno), hint) from None
        if "streamflow_command" not in names:
            hint = "Add a line `{{ streamflow_command }}` where the job's command should run."
            raise self._document.error(f"the template {file} does not use streamflow_command", where, hint)
        return text
