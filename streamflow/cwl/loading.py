"""From a CWL file to a checked `Process`.

Each document is first turned into a definition, once. A process is then made for each setting that it is used in,
with the requirements and hints that it inherits there.
"""

from __future__ import annotations

import hashlib
import json
import logging
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from streamflow.core.errors import DocumentError, Source, UnsupportedError, suggest
from streamflow.core.sources import Sources
from streamflow.cwl import features, syntax
from streamflow.cwl.documents import Documents, descend, name_of, namespaces_of, plain, scoped, short_name
from streamflow.cwl.model import CommandLineTool, ExpressionTool, Process, Requirements, Workflow, WorkflowStep
from streamflow.cwl.parameters import Context, Types, as_list, documentation
from streamflow.cwl.wiring import Wiring

MAX_NESTING = 64
"""Of workflows within workflows."""
MAX_STEPS = 1_000_000
"""With every subworkflow counted each time it is used."""

_CLASSES = ("CommandLineTool", "ExpressionTool", "Workflow", "Operation")
_V1_0_HINTS: Requirements = {
    "LoadListingRequirement": {"class": "LoadListingRequirement", "loadListing": "deep_listing"},
    "NetworkAccess": {"class": "NetworkAccess", "networkAccess": True},
}


def load(reference: str, sources: Sources, requirements: Sequence[dict[str, Any]] = ()) -> Process:
    """`reference` is an absolute path or a URL, perhaps with a `#fragment`.

    `requirements` are a job file's `cwl:requirements`, which override those of the process.
    """
    return _Loader(sources).load(*Documents(sources).split(reference), requirements)


def load_all(reference: str, sources: Sources) -> list[Process]:
    """For validation: the process that `load` gives, or each one of a packed document that has no main one."""
    loader = _Loader(sources)
    uri, fragment = loader.documents.split(reference)
    document = loader.documents.get(uri)
    names = _graph(document) if not fragment and isinstance(document, dict) and "$graph" in document else {}
    return [loader.load(uri, name, ()) for name in (names if names and "main" not in names else [fragment])]


@dataclass(eq=False)
class _Definition:
    """A process as it is written: with its own requirements and hints only."""

    process: Process
    context: Context
    steps: dict[str, tuple[_Definition, Requirements]] = field(default_factory=dict)
    """What each step runs, and the step's own hints."""
    size: int = 1
    height: int = 0
    instances: list[Process] = field(default_factory=list)


class _Loader:
    def __init__(self, sources: Sources) -> None:
        self.documents = Documents(sources)
        self.types = Types()
        self._definitions: dict[int, _Definition] = {}
        self._open: list[int] = []
        self._folder = ""

    def load(self, uri: str, fragment: str, requirements: Sequence[dict[str, Any]]) -> Process:
        self._folder = posixpath.dirname(uri)
        try:
            definition = self._referenced(uri, fragment, None)
            job, context = {"requirements": list(requirements)}, replace(definition.context, version="v1.2")
            definition.process.requirements |= features.convert(job, "requirements", context, self.types)
        except syntax.SchemaError as mistake:
            source = self.documents.source(mistake.place) or Source(name_of(uri))
            raise DocumentError(mistake.message, source, mistake.hint) from None
        except RecursionError:
            raise DocumentError("types or workflows are nested too deeply", Source(name_of(uri))) from None
        return _instantiate(definition, {}, {})

    def _referenced(self, uri: str, fragment: str, asker: Any) -> _Definition:
        """A process that stands alone in a file or in its `$graph`, and so goes by that file's version."""
        document = self.documents.get(uri, asker=asker)
        whole = Source(name_of(uri))
        if document is None:
            raise DocumentError("the file is empty", whole)
        if not isinstance(document, dict):
            raise DocumentError(
                "this is not a CWL document", whole, "Expected a mapping with 'cwlVersion' and 'class'."
            )
        version = document.get("cwlVersion")
        if not isinstance(version, str):
            raise DocumentError("'cwlVersion' is missing or is not text", whole, "Start with 'cwlVersion: v1.2'.")
        if syntax.term(version) not in syntax.VERSIONS:
            hint = "Use v1.0, v1.1 or v1.2. cwl-upgrader converts older documents."
            raise self.documents.error(f"cwlVersion '{version}' is not supported", version, hint)
        if fragment:
            node = _graph(document).get(fragment) or self.documents.get(uri, fragment, asker)
        elif "$graph" not in document:
            node = document
        elif not (node := _graph(document).get("main")):
            names = ", ".join(f"#{name}" for name in _graph(document))
            raise DocumentError("the file has no '#main' process", whole, f"Add one of these to its name: {names}")
        context = Context(self.documents, uri, "", str(syntax.term(version)), namespaces_of(document))
        return self._define(node, context, asker, document)

    def _define(self, node: dict[str, Any], outer: Context, asker: Any, document: Any = None) -> _Definition:
        """`document` is None for a process that is written inside a step."""
        if id(node) in self._open:
            raise self.documents.error(f"the workflow '{asker}' runs itself", asker)
        if id(node) not in self._definitions and len(self._open) <= MAX_NESTING:
            self._open.append(id(node))
            definition = self._definitions[id(node)] = self._build(node, self._class(node, outer, asker), outer)
            self._open.pop()
            if document is not None and outer.version == "v1.0":
                definition.process.hints = _V1_0_HINTS | definition.process.hints
            names = [*as_list((document or {}).get("$schemas")), *as_list(node.get("$schemas"))]
            ontologies = [self.documents.target(name, outer.uri)[0] for name in names if isinstance(name, str)]
            definition.process.ontologies = list(dict.fromkeys(ontologies))
        elif id(node) not in self._definitions or len(self._open) + self._definitions[id(node)].height > MAX_NESTING:
            raise self.documents.error(f"workflows nest deeper than the limit of {MAX_NESTING} levels", asker)
        return self._definitions[id(node)]

    def _build(self, node: dict[str, Any], kind: str, outer: Context) -> _Definition:
        fields = syntax.parse(node, kind, outer.version)
        uri = getattr(node["class"], "uri", outer.uri)
        scope = outer.scope if uri == outer.uri else ""
        scope = scoped(scope, fields["id"]) if "id" in fields else scope
        context = replace(outer, uri=uri, scope=scope, namespaces=outer.namespaces | namespaces_of(node))
        common: dict[str, Any] = {
            "version": context.version,
            "source": Source(name_of(uri)),
            "base": uri,
            "namespaces": context.namespaces,
            "doc": documentation(fields["doc"]) if "doc" in fields else None,
            "locator": lambda path: self.documents.source(descend(node, path)),
            "requirements": features.convert(fields, "requirements", context, self.types),
            "hints": features.convert(fields, "hints", context, self.types),
        }
        if kind == "CommandLineTool":
            self._desugar_streams(fields, context)
        self.types.define([parameter.get("type") for parameter in fields["inputs"] + fields["outputs"]], context)
        common["inputs"] = self.types.parameters(fields["inputs"], context, is_input=True)
        common["outputs"] = self.types.parameters(fields["outputs"], context, is_input=False)
        self._check_secrets(node, common)
        if kind == "Workflow":
            return self._workflow(fields, context, common)
        if kind == "ExpressionTool":
            return _Definition(ExpressionTool(**common, expression=str(fields["expression"])), context)
        return _Definition(_tool(fields, common) if kind == "CommandLineTool" else Process(**common), context)

    def _class(self, node: dict[str, Any], context: Context, asker: Any) -> str:
        written = node.get("class")
        if not isinstance(written, str):
            raise syntax.SchemaError("'class' is missing or is not text", [node, asker], suggest("", _CLASSES))
        kind = str(syntax.term(written))
        if kind.endswith("ProcessGenerator"):
            raise UnsupportedError(f"{written} is not supported", self.documents.source(written))
        if kind not in _CLASSES:
            raise syntax.SchemaError(f"unknown class '{written}'", written, suggest(kind, _CLASSES))
        if kind == "Operation" and context.version != "v1.2":
            raise syntax.SchemaError(f"CWL {context.version} has no Operation", written, "It needs 'cwlVersion: v1.2'.")
        return kind

    def _check_secrets(self, node: dict[str, Any], common: dict[str, Any]) -> None:
        names = [parameter["name"] for parameter in common["inputs"]]
        for key in ("requirements", "hints"):
            for secret in common[key].get("Secrets", {}).get("secrets", ()):
                if secret not in names:
                    message = f"the secret '{secret}' is not an input, so it hides nothing"
                    self.documents.warn(message, descend(node, [key]), suggest(secret, names))

    def _desugar_streams(self, fields: dict[str, Any], context: Context) -> None:
        for parameter in fields["inputs"]:
            if parameter.get("type") == "stdin" and context.version != "v1.0":
                if "stdin" in fields or "inputBinding" in parameter:
                    message = "'type: stdin' allows neither an inputBinding nor another 'stdin'"
                    raise self.documents.error(message, parameter["id"])
                name = json.dumps(short_name(parameter["id"]), ensure_ascii=False)
                fields["stdin"], parameter["type"] = f"$(inputs[{name}].path)", "File"
        for parameter in fields["outputs"]:
            if (stream := parameter.get("type")) in ("stdout", "stderr"):
                if "outputBinding" in parameter:
                    raise self.documents.error(f"'type: {stream}' allows no outputBinding", parameter["id"])
                # Tools get different names, and keep them when they are edited or the project is moved.
                identity = f"{posixpath.relpath(context.uri, self._folder)}#{context.scope}/{stream}"
                if stream not in fields:
                    fields[stream] = hashlib.sha1(identity.encode(errors="replace")).hexdigest()
                    fields.setdefault("generated", []).append(fields[stream])
                parameter.update(type="File", outputBinding={"glob": fields[stream]})

    def _workflow(self, fields: dict[str, Any], context: Context, common: dict[str, Any]) -> _Definition:
        workflow = Workflow(**common, steps=[], links={})
        definition = _Definition(workflow, context)
        wiring = Wiring(context, fields["inputs"], workflow.inputs)
        for written in fields["steps"]:
            inner = replace(context, scope=scoped(context.scope, written["id"]))
            requirements = features.convert(written, "requirements", inner, self.types)
            hints = features.convert(written, "hints", inner, self.types)
            run = self._run(written, inner)
            step = wiring.declare(written, run.process, requirements.pop("Loop", None))
            step.requirements = requirements
            definition.steps[step.name] = (run, hints)
            definition.size += run.size
            definition.height = max(definition.height, run.height + 1)
            if definition.size > MAX_STEPS:
                raise self.documents.error(
                    f"the workflow has more than the limit of {MAX_STEPS:,} steps", written["id"]
                )
        workflow.steps = wiring.connect_steps()
        for written, output in zip(fields["outputs"], workflow.outputs, strict=True):
            name = output["name"]
            workflow.links[name] = wiring.link(written, "outputSource", output["type"], f"the output '{name}'")
        return definition

    def _run(self, step: dict[str, Any], context: Context) -> _Definition:
        run = step["run"]
        if isinstance(run, str):
            return self._referenced(*self.documents.target(run, context.uri), run)
        if isinstance(run, list) and (main := _graph({"$graph": run}).get("main")):
            run = main
        if not isinstance(run, dict):
            raise self.documents.error("'run' takes a process, or the name of a file that holds one", step["id"])
        return self._define(run, replace(context, scope=f"{context.scope}/run"), step["id"])


def _graph(document: dict[str, Any]) -> dict[str, Any]:
    nodes = [node for node in as_list(document.get("$graph", document)) if isinstance(node, dict)]
    return {scoped("", node["id"]): node for node in nodes if isinstance(node.get("id"), str)}


def _tool(fields: dict[str, Any], common: dict[str, Any]) -> CommandLineTool:
    return CommandLineTool(
        **common,
        base_command=plain(as_list(fields.get("baseCommand"))),
        arguments=plain([{"valueFrom": one} if isinstance(one, str) else one for one in fields.get("arguments", ())]),
        stdin=plain(fields.get("stdin")),
        stdout=plain(fields.get("stdout")),
        stderr=plain(fields.get("stderr")),
        generated_names=frozenset(fields.get("generated", ())),
        success_codes=fields.get("successCodes", []),
        temporary_fail_codes=fields.get("temporaryFailCodes", []),
        permanent_fail_codes=fields.get("permanentFailCodes", []),
    )


def _instantiate(
    definition: _Definition, requirements: Requirements, hints: Requirements, ontologies: Sequence[str] = ()
) -> Process:
    own = definition.process
    requirements, hints = requirements | own.requirements, hints | own.hints
    ontologies = list(dict.fromkeys([*own.ontologies, *ontologies]))
    for known in definition.instances[-8:]:
        if (known.requirements, known.hints, known.ontologies) == (requirements, hints, ontologies):
            return known
    process = replace(own, requirements=requirements, hints=hints, ontologies=ontologies)
    if isinstance(process, Workflow):
        steps = []
        for step in process.steps:
            run, step_hints = definition.steps[step.name]
            required, hinted = requirements | step.requirements, hints | step_hints
            steps.append(replace(step, requirements=hinted | required))
            _check_features(process, steps[-1])
            steps[-1].run = _instantiate(run, required, hinted, ontologies)
        process.steps = steps
    definition.instances.append(process)
    return process


def _check_features(workflow: Workflow, step: WorkflowStep) -> None:
    # cwltool finds the last two only on reaching the step, and calls the document valid. Its meaning is plain anyway.
    for name, is_needed, is_fatal in (
        ("SubworkflowFeatureRequirement", isinstance(step.run, Workflow), True),
        ("ScatterFeatureRequirement", bool(step.scatter), True),
        ("MultipleInputFeatureRequirement", any(len(entry.link.sources) > 1 for entry in step.inputs), False),
        ("StepInputExpressionRequirement", any(entry.value_from is not None for entry in step.inputs), False),
    ):
        if is_needed and name not in step.requirements:
            hint = f"Add '{name}: {{}}' to the workflow's requirements."
            error = DocumentError(f"step '{step.name}' needs {name}", workflow.locate("steps", step.name), hint)
            if is_fatal:
                raise error
            logging.getLogger("streamflow").warning("%s", error)
