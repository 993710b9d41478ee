"""Run, resume, rerun and fork. Each only decides what to launch: they are all carried out in the same way."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from streamflow.config import loading as config
from streamflow.config.settings import Settings, WorkflowSettings
from streamflow.core.data import from_uri
from streamflow.core.errors import ConfigError, InputError, Source, UsageError, suggest
from streamflow.core.secrets import Secrets, is_concealed
from streamflow.core.sources import Sources
from streamflow.cwl import jobfile
from streamflow.cwl.model import Process
from streamflow.engine.identity import canonical_json
from streamflow.engine.plan import secret_inputs
from streamflow.runs import arguments, snapshot
from streamflow.runs.arguments import Given
from streamflow.runs.launch import Code, Definition, Launch, load_code, new_header, read_settings_file
from streamflow.runs.lookup import DEFAULT_FILE
from streamflow.runs.options import Options
from streamflow.store import catalog
from streamflow.store.format import SourceRow
from streamflow.store.reader import Record

logger = logging.getLogger("streamflow")


def run(options: Options, given: Given = ()) -> list[Launch]:
    """One for each workflow in `options.file`, which may also be a lone CWL document."""
    file = options.file or DEFAULT_FILE
    file = os.path.join(file, DEFAULT_FILE) if os.path.isdir(file) else file
    sources = Sources()
    if _is_cwl(file):
        settings = config.defaults(".")
        workflows = [WorkflowSettings(_stem(file), absolute(file))]
    else:
        settings = config.load(os.path.abspath(file), sources)
        workflows = list(settings.workflows)
    if not workflows:
        raise ConfigError("there is no workflow to run", Source(file), "Add one under 'workflows'.")
    for workflow in workflows:
        config.require_files(workflow)
    launches = [_fresh(settings, workflow, sources, options) for workflow in workflows]
    # An override goes to each workflow that has that input.
    everything = replace(launches[0].code.process, inputs=[p for each in launches for p in each.code.process.inputs])
    values = arguments.read(given, everything)
    return [_with_inputs(launch, values) for launch in launches]


def run_process(reference: str, job_file: str | None, options: Options, given: Given = ()) -> Launch:
    """The `cwl-runner` way: `options.file`, if there is one, gives only bindings and deployments."""
    sources = Sources()
    workflow = WorkflowSettings(_stem(reference))
    if options.file:
        settings = config.load(os.path.abspath(options.file), sources)
        if len(settings.workflows) > 1:
            raise ConfigError("cwl-runner needs a file with one workflow, for its bindings", Source(options.file))
        workflow = next(iter(settings.workflows), workflow)
    else:
        settings = Settings(None, None, "")
    if options.workdir_prefix or not options.file:
        prefix = options.workdir_prefix or os.path.join(os.environ.get("TMPDIR") or "/tmp", "streamflow-")
        settings = replace(settings, local_workdir=os.path.abspath(prefix + os.urandom(6).hex()))
    workflow = replace(workflow, file=absolute(reference), settings=job_file and absolute(job_file))
    launch = _fresh(settings, workflow, sources, options)
    return _with_inputs(launch, arguments.read(given, launch.code.process))


def _fresh(settings: Settings, workflow: WorkflowSettings, sources: Sources, options: Options) -> Launch:
    job_sources = Sources()
    definition = _define(settings, workflow, job_sources).under(options)
    code = load_code(settings, workflow, sources, definition)
    definition.inputs = definition.settings_entries = read_settings_file(workflow.settings, code.process, job_sources)
    return Launch(
        header=new_header("run", workflow.name, options),
        definition=definition,
        code=code,
        secrets=Secrets(definition.salt),
        options=options,
        records=settings.records,
    )


def _define(settings: Settings, workflow: WorkflowSettings, job_sources: Sources | None = None) -> Definition:
    if workflow.file is None:
        raise ConfigError(f"workflow '{workflow.name}' names no CWL file", Source(settings.file or DEFAULT_FILE))
    return Definition(
        config=settings.file,
        workflow=workflow.name,
        reference=workflow.file,
        settings_file=workflow.settings,
        requirements=jobfile.read_requirements(workflow.settings, job_sources) if workflow.settings else [],
    )


def _with_inputs(launch: Launch, values: Mapping[str, Any]) -> Launch:
    names = {parameter["name"] for parameter in launch.code.process.inputs}
    inputs = launch.definition.inputs | {name: value for name, value in values.items() if name in names}
    return replace(launch, definition=replace(launch.definition, inputs=inputs))


def resume(record: Record, options: Options, given: Given = ()) -> Launch:
    header = record.header
    if header.status == "running":
        raise UsageError(
            f"run {header.name} is still alive, as process {record.lease.pid} on {record.lease.host}",
            hint=f"Wait for it, or stop it with: streamflow cancel {header.id}",
        )
    record.refuse_if_copy(f"Resume it there, or go on here with: streamflow fork {header.id} {DEFAULT_FILE}")
    header = replace(header, status="running", ended=None, error=None, session=header.session + 1)
    definition, code, secrets = _as_recorded(record, options, given, "resume", same_secrets=True)
    records = os.path.dirname(record.folder)
    return Launch(
        header=header,
        definition=definition,
        code=code,
        secrets=secrets,
        options=options,
        records=records,
        resumed=record,
    )


def rerun(record: Record, options: Options, given: Given = (), *, recover: bool, forced: Sequence[str] = ()) -> Launch:
    verb = "recover" if recover else "rerun"
    definition, code, secrets = _as_recorded(record, options, given, verb, same_secrets=recover)
    return _derived(verb, record, definition, code, secrets, options, forced)


def fork(record: Record, file: str | None, options: Options, given: Given = (), forced: Sequence[str] = ()) -> Launch:
    """With no `file`, the recorded code runs on the new inputs."""
    before = Definition(**record.definition())
    definition, code = fork_code(record, file, options)
    secrets = Secrets(before.salt)
    names = {parameter["name"] for parameter in code.process.inputs}
    inputs = {name: value for name, value in before.inputs.items() if name in names}
    if file:
        # A settings file that has been deleted changes nothing.
        readable = definition.settings_file and os.path.exists(definition.settings_file)
        entries = read_settings_file(definition.settings_file, code.process) if readable else {}
        for name in names if readable else ():
            was = before.settings_entries.get(name)
            if is_concealed(was):
                secrets.add(entries.get(name))
            if name in entries and (name not in inputs or not _same(secrets.conceal(entries[name]), was)):
                inputs[name] = entries[name]
            elif name not in entries and name in before.settings_entries:
                inputs.pop(name, None)
        definition.settings_entries = entries if readable else before.settings_entries
    values = arguments.read(given, code.process)
    definition.inputs = _restore_secrets(inputs | values, definition, code.process, secrets, same=False)
    return _derived("fork", record, definition, code, secrets, options, forced)


def fork_code(record: Record, file: str | None, options: Options) -> tuple[Definition, Code]:
    before = Definition(**record.definition()).under(options)
    if file is None:
        return before, _recorded_code(record, before)
    sources = Sources()
    if _is_cwl(file):
        settings, workflow, sources = _recorded_settings(record, before)
        definition = replace(before, reference=absolute(file))
        if before.settings_file and os.path.exists(before.settings_file):
            definition.requirements = jobfile.read_requirements(before.settings_file)
    else:
        settings = config.load(os.path.abspath(file), sources)
        workflows = {workflow.name: workflow for workflow in settings.workflows}
        if before.workflow not in workflows and len(workflows) != 1:
            hint = suggest(before.workflow, workflows)
            raise ConfigError(f"there is no workflow '{before.workflow}', which the run ran", Source(file), hint)
        workflow = workflows.get(before.workflow) or settings.workflows[0]
        gone = workflow.settings == before.settings_file and not os.path.exists(workflow.settings or "")
        now = _define(settings, replace(workflow, settings=None) if gone else workflow)
        definition = replace(before, config=now.config, workflow=now.workflow, reference=now.reference)
        if not gone:
            definition = replace(definition, settings_file=now.settings_file, requirements=now.requirements)
    return definition, load_code(settings, workflow, sources, definition)


def _derived(
    verb: str,
    source: Record,
    definition: Definition,
    code: Code,
    secrets: Secrets,
    options: Options,
    forced: Sequence[str],
) -> Launch:
    actions = _known_actions(forced, source, code)
    across = options.reuse_across_environments or (verb == "recover" and definition.across_environments)
    return Launch(
        header=new_header(verb, definition.workflow, options, source),
        definition=replace(definition, forced=actions, across_environments=across),
        code=code,
        secrets=secrets,
        options=options,
        records=os.path.dirname(source.folder),
        source=source,
    )


def _known_actions(actions: Sequence[str], source: Record, code: Code) -> list[str]:
    names = [node.path for node in code.root.walk()]
    earlier = catalog.reusable(source.header, partial(catalog.by_id, os.path.dirname(source.folder)))
    for record in (source, *earlier) if actions else ():
        names += (name for (name,) in record.query("SELECT name FROM jobs"))
    known = []
    for action in actions:
        path = f"/{action.strip('/')}"
        if any(f"{name}/".startswith(f"{path.rstrip('/')}/") for name in names):
            known.append(path)
        else:
            logger.warning("There is no action '%s', so it is ignored. %s", action, suggest(path, names[:5000]) or "")
    return known


def _as_recorded(
    record: Record, options: Options, given: Given, verb: str, *, same_secrets: bool
) -> tuple[Definition, Code, Secrets]:
    definition = Definition(**record.definition()).under(options)
    code, secrets = _recorded_code(record, definition), Secrets(definition.salt)
    hint = f"To change code or inputs, use: streamflow fork {record.header.name} FILE [--INPUT VALUE ...]"
    if not isinstance(given, Mapping) and given and not given[0].startswith("--"):
        raise UsageError(f"{verb} uses the recorded code, and takes no file", hint=hint)
    values = arguments.read(given, code.process)
    for name in values:
        if not is_concealed(definition.inputs.get(name)):
            raise UsageError(f"{verb} uses the recorded inputs, and cannot change '{name}'", hint=hint)
    inputs = _restore_secrets(definition.inputs | values, definition, code.process, secrets, same=same_secrets)
    return replace(definition, inputs=inputs), code, secrets


def _recorded_settings(record: Record, definition: Definition) -> tuple[Settings, WorkflowSettings, Sources]:
    sources = snapshot.sources_of(record, record.rows(SourceRow, "kind = 'config'"))
    settings = snapshot.settings_of(record, definition.config, sources)
    named = (workflow for workflow in settings.workflows if workflow.name == definition.workflow)
    return settings, next(named, WorkflowSettings(definition.workflow)), sources


def _recorded_code(record: Record, definition: Definition) -> Code:
    rows = record.rows(SourceRow, "kind != 'config'")
    code = load_code(*_recorded_settings(record, definition), definition, snapshot.sources_of(record, rows))
    code.attachments = [row for row in rows if row.kind != "document"]
    return code


def _restore_secrets(
    inputs: dict[str, Any], recorded: Definition, process: Process, secrets: Secrets, *, same: bool
) -> dict[str, Any]:
    """The record has only digests of secrets. Each comes from `inputs` if it is there, else from the settings file."""
    missing = [name for name, value in inputs.items() if is_concealed(value)]
    if missing and recorded.settings_file and os.path.exists(recorded.settings_file):
        entries = jobfile.load_inputs(recorded.settings_file, process)
        for name in secret_inputs(process).intersection(missing):
            secrets.add(entries.get(name))
    for name, value in recorded.inputs.items():
        if is_concealed(value) and name in inputs and name not in missing:
            secrets.add(inputs[name])
            if same and secrets.conceal(inputs[name]) != value:
                hint = "Give the same value, or fork the run to use another."
                raise InputError(f"the secret input '{name}' is not the one that the run had", hint=hint)
    inputs, recorded.env = dict(secrets.reveal(inputs)), secrets.reveal(recorded.env)
    for name in missing:
        if is_concealed(inputs[name]):
            hint = f"Add --{name} VALUE at the end of the command, or put the same value in the settings file."
            raise InputError(f"the secret input '{name}' is not recorded, and must be given again", hint=hint)
    return inputs


def _same(one: Any, other: Any) -> bool:
    """Unlike `==`, it tells 1 from 1.0 and from true."""
    return canonical_json(one) == canonical_json(other)


def _is_cwl(file: str) -> bool:
    if "://" in file or file.partition("#")[0].endswith(".cwl") or ("#" in file and not os.path.exists(file)):
        return True
    if file.endswith(DEFAULT_FILE) or not os.path.isfile(file):
        return False
    from streamflow.core.yamlfile import parse

    content = parse(Sources().read(file), file, ConfigError)
    return isinstance(content, dict) and "cwlVersion" in content


def absolute(reference: str) -> str:
    if reference.startswith("file://"):
        uri, mark, fragment = reference.partition("#")
        return from_uri(uri)[1] + mark + fragment
    return reference if "://" in reference else os.path.abspath(reference)


def _stem(reference: str) -> str:
    return os.path.splitext(os.path.basename(reference.partition("#")[0]))[0] or "workflow"
