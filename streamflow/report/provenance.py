"""One run in the terms of the Workflow Run RO-Crate profiles: its code, its jobs, and what passed between them."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from streamflow.core.data import from_uri
from streamflow.core.errors import StreamFlowError
from streamflow.core.secrets import Secrets, is_concealed, load_blanked
from streamflow.core.sources import Sources
from streamflow.core.values import is_entry
from streamflow.cwl import jobfile, loading
from streamflow.cwl.packing import pack
from streamflow.engine.plan import secret_defaults, secret_inputs
from streamflow.report.archive import Archive, Entity, link
from streamflow.report.originals import Originals, jobs_of
from streamflow.report.tables import timestamp
from streamflow.report.values import Values, escaped, formal_parameter
from streamflow.store import catalog
from streamflow.store.format import JobRow, SourceRow
from streamflow.store.reader import Record

logger = logging.getLogger("streamflow")

_STATUSES = {"succeeded": "Completed", "reused": "Completed", "running": "Active"}
_WORKFLOW = ["SoftwareSourceCode", "ComputationalWorkflow"]
_MOST_REPEATED = 32
_MOST_NAMED = 10
_INPUTS_WITH_SECRETS = (
    "SELECT * FROM (SELECT inputs AS text FROM jobs UNION ALL SELECT value FROM long_values)"
    " WHERE instr(text, 'secret:')"
)
_CANNOT_SEARCH = "it may hold a secret, which is not in the settings file and so cannot be looked for"


def _status(status: str) -> str:
    return f"http://schema.org/{_STATUSES.get(status, 'Failed')}ActionStatus"


class Provenance:
    """Adds a run to an archive, with its files beneath `folder`."""

    def __init__(self, archive: Archive, record: Record, folder: str, sources: Sources) -> None:
        self._archive, self._record, self._folder = archive, record, folder
        self._definition = definition = record.definition()
        self._process = loading.load(definition["reference"], sources, definition["requirements"])
        self._hidden = list(secret_defaults(self._process))
        secrets = self._recall_secrets()
        given = [json.loads(text) for (text,) in record.query(_INPUTS_WITH_SECRETS)]
        self._refusal = _CANNOT_SEARCH if is_concealed(secrets.reveal(given)) else None
        # A short secret could be guessed from the checksum of a small file that holds it.
        self._values = Values(archive, Originals(record, secrets.texts), folder, with_checksums=not is_concealed(given))
        document = self._for_publishing(pack(self._process), self._pack_attachments())
        self._graph = {process["id"]: process for process in document["$graph"]}
        self._steps = {step["id"]: step for process in document["$graph"] for step in process.get("steps", ())}
        self._entities: dict[str, Entity] = {}
        """By their ids in the packed document."""
        self._controls: dict[str, Entity] = {}
        self._calls: dict[str, Entity] = {}
        self._long_values: dict[tuple[str, str], list[Entity]] = {}
        self._attempts: dict[str, dict[str, Any]] = {}
        self._language = archive.crate.get("https://w3id.org/workflowhub/workflow-ro-crate#cwl")
        self.workflow = archive.add_file(
            f"{folder}packed.cwl", json.dumps(document, indent=2).encode(), encodingFormat="application/json"
        )
        self._entities["#main"] = self._complete(self.workflow, self._graph["#main"], ["File", *_WORKFLOW])
        self.workflow["name"] = record.header.workflow
        self._describe_run()

    def _recall_secrets(self) -> Secrets:
        """The record has only their digests. To keep them out of the archive, they are read from the settings."""
        secrets = Secrets(self._definition["salt"])
        secrets.add(self._hidden)
        if (names := secret_inputs(self._process)) and (path := self._definition["settings_file"]):
            with suppress(StreamFlowError):
                secrets.add(
                    [value for name, value in jobfile.load_inputs(path, self._process).items() if name in names]
                )
        return secrets

    def _pack_attachments(self) -> dict[str, str]:
        """The scripts and default files that the documents name. Returns where each location now is."""
        hidden = {value.get("location") for value in self._hidden if is_entry(value)}
        rows = self._record.rows(SourceRow, "kind IN ('file', 'program', 'folder') ORDER BY name")
        rows = [row for row in rows if not any(f"{row.name}/".startswith(f"{each}/") for each in hidden)]
        paths = [from_uri(row.name)[1] for row in rows]
        top = os.path.commonpath([os.path.dirname(path) for path in paths] or ["/"])
        moved = {}
        for row, path in zip(rows, paths, strict=True):
            path = f"workflow/{os.path.relpath(path, top)}"
            moved[row.name] = escaped(path)
            if row.kind == "folder":
                self._archive.add_folder(self._folder + path, name=os.path.basename(path))
            else:
                self._values.pack_recorded(path, row.content, row.kind == "program")
        return moved

    def _for_publishing(self, node: Any, moved: dict[str, str]) -> Any:
        if isinstance(node, list):
            return [self._for_publishing(item, moved) for item in node]
        if not isinstance(node, dict):
            return node
        if is_entry(node) and node.get("location") in moved:
            node = {key: item for key, item in node.items() if key != "path"} | {"location": moved[node["location"]]}
        kept = (key for key in node if not (key == "default" and node[key] in self._hidden))
        return {key: self._for_publishing(node[key], moved) for key in kept}

    def _identifier(self, packed_id: str) -> str:
        return f"{self.workflow.id}#{escaped(packed_id[1:])}"

    def _tool(self, packed_id: str) -> Entity:
        """Described on first use, since the profile wants an action for every tool."""
        if packed_id not in self._entities:
            process = self._graph[packed_id]
            entity = self._archive.describe(self._identifier(packed_id), "SoftwareApplication", name=packed_id[1:])
            self._entities[packed_id] = self._complete(entity, process, _WORKFLOW if "steps" in process else None)
        return self._entities[packed_id]

    def _complete(self, entity: Entity, process: dict[str, Any], workflow_types: list[str] | None) -> Entity:
        if workflow_types:
            entity.properties()["@type"] = workflow_types + (["HowTo"] if process.get("steps") else [])
            entity["programmingLanguage"] = self._language
        if "doc" in process:
            entity["description"] = process["doc"]
        for side in ("input", "output"):
            for parameter in process[f"{side}s"]:
                # A tool may have an input and an output of one name.
                identifier = self._identifier(parameter["id"])
                identifier += "/output" if side == "output" and f"input {parameter['id']}" in self._entities else ""
                described = formal_parameter(self._archive, identifier, parameter)
                self._entities[f"{side} {parameter['id']}"] = described
                entity.append_to(side, described)
        return entity

    def _ports(self, values: dict[str, Any], side: str, process: str, action: str) -> list[Entity]:
        found = []
        for name, value in values.items():
            parameter = self._entities.get(f"{side} {process}/{name}")
            identifier = f"{action}/{side}/{escaped(name)}"
            if side == "input" and process != "#main" and isinstance(value, dict) and "$value" in value:
                found += self._long_value(value["$value"], identifier, name, parameter)
            else:
                found += self._values.realise(value, identifier, name, parameter)
        return found

    def _long_value(self, digest: str, identifier: str, name: str, parameter: Entity | None) -> list[Entity]:
        key = (digest, parameter.id if parameter is not None else "")
        if key not in self._long_values:
            ((text,),) = self._record.query("SELECT value FROM long_values WHERE digest = ?", digest)
            found = self._values.realise(load_blanked(text), identifier, name, parameter)
            # Listed in full by each job of a scatter, it would make the crate grow with the square of the run.
            if len(found) > _MOST_REPEATED:
                found = [self._values.group(found, name=name)]
                if parameter is not None:
                    link(found[0], "exampleOfWork", parameter)
            self._long_values[key] = found
        return self._long_values[key]

    def _describe_run(self) -> None:
        archive, header, values = self._archive, self._record.header, self._values
        secret = secret_inputs(self._process)
        given, outputs = load_blanked(
            json.dumps([self._record.fact("inputs"), self._record.long_fact("outputs") or {}])
        )
        inputs = {name: "(secret)" if name in secret else value for name, value in given.items()}
        job = {name: values.pack(v, f"inputs/{name}") for name, v in inputs.items() if name not in secret}
        values.pack(outputs, "outputs", self._refusal)
        if left_out := values.left_out:
            more = [f"and {len(left_out) - _MOST_NAMED} more"] if left_out[_MOST_NAMED:] else []
            lines = "\n  ".join(left_out[:_MOST_NAMED] + more)
            logger.warning("These files of run %s are described, but not packed:\n  %s", header.name, lines)
        identifier = f"#{header.id}"
        origin = f", a {header.verb} of run {header.source}" if header.source else ""
        run = self._action(
            identifier,
            self.workflow,
            name=f"Run {header.name}",
            description=f"Run {header.id}{origin}: {header.status}",
            actionStatus=_status(header.status),
            error=header.error,
            startTime=timestamp(header.started),
            endTime=timestamp(header.ended),
            object=self._ports(inputs, "input", "#main", identifier),
            result=self._ports(outputs, "output", "#main", identifier),
        )
        text = json.dumps(job, indent=2).encode()
        archive.add_file(f"{self._folder}inputs.json", text, encodingFormat="application/json", about=run)
        for row in jobs_of(self._record) if self._steps else ():
            if row.status in ("succeeded", "reused", "failed"):
                self._describe_job(row)
        if self._controls:
            engine = archive.describe(
                f"{identifier}/engine",
                "SoftwareApplication",
                name="streamflow",
                softwareVersion=self._record.fact("version"),
            )
            archive.describe(
                f"{identifier}/orchestration",
                "OrganizeAction",
                name=f"Orchestration of run {header.name}",
                instrument=engine,
                object=list(self._controls.values()),
                result=run,
            )

    def _action(self, identifier: str, instrument: Entity, **properties: Any) -> Entity:
        action = self._archive.describe(identifier, "CreateAction", instrument=instrument, **properties)
        self._archive.crate.root_dataset.append_to("mentions", action)
        return action

    def _attempt(self, job: JobRow) -> tuple[str, tuple[Any, ...] | None]:
        """The run that executed the job, and there the number, location, start and end of its last attempt."""
        run, name = self._record.header.id, job.name
        if job.status == "reused" and job.origin:
            run, _, name = job.origin.rpartition(" ")[0].partition(" ")
        if run not in self._attempts:
            record = catalog.by_id(os.path.dirname(self._record.folder), run)
            query = "SELECT job, max(number), location, coalesce(started, submitted), ended FROM attempts GROUP BY job"
            self._attempts[run] = {row[0]: row[1:] for row in record.query(query)} if record else {}
        return run, self._attempts[run].get(name)

    def _describe_job(self, job: JobRow) -> None:
        run, attempt = self._attempt(job)
        number, location, started, ended = attempt or (None, None, None, None)
        where = f"Attempt {number}, on {location}" if attempt else "Its execution is not recorded"
        *outer, (name, step) = self._calls_of(job.name)
        identifier, tool = f"#{self._record.header.id}/job{escaped(name)}", self._tool(step["run"])
        outputs = load_blanked(job.result)["outputs"] if job.result and job.status != "failed" else {}
        times = {"startTime": timestamp(started), "endTime": timestamp(ended)}
        action = self._archive.note(
            identifier,
            "CreateAction",
            instrument=tool,
            name=name,
            description=f"Reused from run {run}. {where}" if job.status == "reused" else where,
            actionStatus=_status(job.status),
            object=self._ports(load_blanked(job.inputs), "input", step["run"], identifier),
            result=self._ports(outputs, "output", step["run"], identifier),
            **times,
        )
        self._archive.crate.root_dataset.append_to("mentions", action)
        self._control(step).append_to("object", action)
        for name, step in outer:
            # The record has no row for a subworkflow's execution: it spans the jobs inside it.
            if name not in self._calls:
                identifier = f"#{self._record.header.id}/job{escaped(name)}"
                self._calls[name] = self._action(identifier, self._tool(step["run"]), name=name)
                self._control(step).append_to("object", self._calls[name])
            call = self._calls[name]
            for key, outermost in (("startTime", min), ("endTime", max)):
                if moment := times[key]:
                    call[key] = outermost(moment, call.get(key, moment))
            if job.status == "failed":
                call["actionStatus"] = _status(job.status)

    def _calls_of(self, job: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """The name and step of each subworkflow call around a job, and then of the job."""
        process, name, parts = "#main", "", iter(job.split("/")[1:])
        for part in parts:
            step = self._steps[f"{process}/{part}"]
            name += f"/{part}/{next(parts)}" if "scatter" in step else f"/{part}"
            process = step["run"]
            yield name, step

    def _control(self, step: dict[str, Any]) -> Entity:
        if step["id"] not in self._controls:
            owner, _, name = step["id"].rpartition("/")
            workflow, tool = self._tool(owner), self._tool(step["run"])
            position = str(self._graph[owner]["steps"].index(step))
            # A step may have the name of one of its workflow's parameters.
            identifier = self._identifier(step["id"])
            identifier += "/step" if identifier in self._archive.crate else ""
            described = self._archive.describe(identifier, "HowToStep", name=name, position=position, workExample=tool)
            workflow.append_to("step", described)
            link(workflow, "hasPart", tool)
            self._controls[step["id"]] = self._archive.describe(
                f"#{self._record.header.id}/step/{escaped(step['id'][1:])}",
                "ControlAction",
                name=f"Step {name}",
                instrument=described,
            )
        return self._controls[step["id"]]
