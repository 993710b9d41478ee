"""Everything that is decided before a run begins."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from streamflow.config.settings import Settings, WorkflowSettings
from streamflow.core.errors import InputError, Source, UnsupportedError, UsageError, suggest
from streamflow.core.placement import ContainerBinding
from streamflow.core.plugins import PluginSettings
from streamflow.core.secrets import Secrets
from streamflow.core.sources import Sources
from streamflow.cwl import jobfile, loading
from streamflow.cwl.model import Process
from streamflow.engine.plan import Node, plan, secret_defaults, secret_inputs
from streamflow.runs.options import Options
from streamflow.store.format import SourceRow
from streamflow.store.header import Header, new_id
from streamflow.store.reader import Record

logger = logging.getLogger("streamflow")


@dataclass(kw_only=True)
class Definition:
    """With the snapshot, all that is needed to do a run again. It is recorded, with its secrets concealed."""

    config: str | None
    workflow: str
    """Its name in streamflow.yml."""
    reference: str
    settings_file: str | None = None
    requirements: list[dict[str, Any]] = field(default_factory=list)
    inputs: dict[str, Any] = field(default_factory=dict)
    """As they were given, without defaults."""
    settings_entries: dict[str, Any] = field(default_factory=dict)
    """What the settings file said, by which a fork tells what has been edited there."""
    env: dict[str, str] = field(default_factory=dict)
    salt: str = field(default_factory=lambda: os.urandom(16).hex())
    """Handed down to the runs made from this one, so that their digests of a secret agree."""
    forced: list[str] = field(default_factory=list)
    across_environments: bool = False
    on_error: str = "stop"
    cores: float | None = None
    memory: int | None = None
    container: str | None = None

    def under(self, options: Options) -> Definition:
        """With what `options` states in place of what was recorded."""
        stated = {name: getattr(options, name) for name in ("on_error", "cores", "memory", "container")}
        return replace(self, env={**self.env, **options.env}, **{n: v for n, v in stated.items() if v is not None})


@dataclass(kw_only=True)
class Code:
    """A workflow and its configuration, loaded and checked."""

    settings: Settings
    workflow: WorkflowSettings
    config_sources: Sources
    sources: Sources
    root: Node
    attachments: Sequence[SourceRow] | None = None
    """The recorded scripts and default files, if the code is replayed."""

    @property
    def process(self) -> Process:
        return self.root.process


def load_code(
    settings: Settings,
    workflow: WorkflowSettings,
    config: Sources,
    definition: Definition,
    sources: Sources | None = None,
) -> Code:
    sources = sources or Sources()
    process = loading.load(definition.reference, sources, definition.requirements)
    containers = workflow.containers
    if engine := definition.container:
        containers = [
            ContainerBinding("/", PluginSettings(engine, {"refuse_required": True} if engine == "none" else {}))
        ]
    return Code(
        settings=settings,
        workflow=workflow,
        config_sources=config,
        sources=sources,
        root=plan(process, workflow.steps, workflow.ports, containers),
    )


def read_settings_file(path: str | None, process: Process, sources: Sources | None = None) -> dict[str, Any]:
    """Its entries for the process's inputs. CWL allows others, but one that resembles an input is likely a slip."""
    entries = jobfile.load_inputs(path, process, sources) if path else {}
    names = {parameter["name"] for parameter in process.inputs}
    for key in sorted(entries.keys() - names):
        if path and ":" not in key and key[:1] not in "$_." and key != "id":
            hint = suggest(key, names - entries.keys())
            logger.warning("%s", InputError(f"the workflow has no input '{key}'", locate_entry(path, key), hint))
    return {name: value for name, value in entries.items() if name in names}


def locate_entry(path: str, name: str) -> Source:
    from streamflow.core.yamlfile import locate

    try:
        # Reading a pipe again would wait for a writer.
        return Source(path) if Path(path).is_fifo() else locate(Sources().read(path), path, [name])
    except OSError:
        return Source(path)


@dataclass(kw_only=True)
class Launch:
    header: Header
    definition: Definition
    """With its secrets in the clear."""
    code: Code
    secrets: Secrets
    options: Options
    records: str | None
    resumed: Record | None = None
    source: Record | None = None

    def __post_init__(self) -> None:
        self.secrets.add(list(secret_defaults(self.code.process)))
        for name in secret_inputs(self.code.process):
            self.secrets.add(self.definition.inputs.get(name))
            self.secrets.add(self.definition.settings_entries.get(name))

    def check_outdir(self) -> None:
        """Now, and not when the work is done."""
        outdir = nearest = self.header.outdir
        while not os.path.lexists(nearest):
            nearest = os.path.dirname(nearest)
        problem = f"the outputs cannot be written to {outdir}"
        hint = "Mend that, or choose another folder with --outdir."
        if not os.path.isdir(nearest):
            raise UsageError(f"{problem}: {nearest} is not a folder", hint=hint)
        if not os.access(nearest, os.W_OK | os.X_OK):
            if nearest != outdir:
                raise UsageError(f"{problem}: you may not write in {nearest}", hint=hint)
            logger.warning("You may not write in %s, so the run will fail if an output is a file.", outdir)

    def refuse_operations(self) -> None:
        for leaf in self.code.root.leaves:
            if type(leaf.process) is Process:
                raise UnsupportedError(f"{leaf.path} is an abstract Operation, which cannot be run", leaf.locate())


def new_header(verb: str, workflow: str, options: Options, source: Record | None = None) -> Header:
    run_id = new_id()
    name = options.name or f"{workflow.replace('/', '-')}-{run_id[-6:]}"
    outdir = os.path.abspath(options.outdir or (name if source else "."))
    labels = {**(source.header.labels if source else {}), **options.labels}
    return Header(run_id, name, workflow, verb, outdir, source.header.id if source else None, labels)
