"""Finding a job's result in earlier records, and saying why when there is none."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamflow.core.errors import InputError
from streamflow.data.manager import DataManager
from streamflow.engine.identity import Body, Port
from streamflow.engine.programs import Programs
from streamflow.engine.state import JobState
from streamflow.store.format import AttemptRow, JobRow


def is_beneath(actions: Iterable[str], job: str, step: str) -> bool:
    """Whether one of the actions is that job, its step, or anything that encloses either."""
    return any(f"{path}/".startswith(f"{action.rstrip('/')}/") for action in actions for path in (job, step))


@dataclass(slots=True)
class History:
    """What earlier runners recorded."""

    own: dict[str, JobRow] = field(default_factory=dict)
    """The jobs of this same run, when it is resumed."""
    attempts: dict[str, AttemptRow] = field(default_factory=dict)
    """Their last attempts, where those did not succeed."""
    abandoned: list[AttemptRow] = field(default_factory=list)
    """Attempts that were given up, and could not be killed then."""
    attempt_counts: dict[str, int] = field(default_factory=dict)
    offered: dict[str, dict[str, JobRow]] = field(default_factory=dict)
    """The results of the runs that this one comes from, by key and then by name. Each is claimed once."""
    source: Mapping[str, JobRow] | None = None
    """The jobs of the source run, to explain misses by. None if there is no run to reuse from."""
    source_parts: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    forced: Sequence[str] = ()
    across_environments: bool = False


class Found(NamedTuple):
    row: JobRow
    result: dict[str, Any]
    own: bool


class Reuse:
    def __init__(self, history: History, data: DataManager, programs: Programs) -> None:
        self.history = history
        self._data = data
        self._programs = programs

    def restore(self, job: JobState) -> JobRow | None:
        """Carry over what an earlier runner of this run knew of the job. Returns its row, if it is still this job."""
        job.attempts = self.history.attempt_counts.pop(job.name, 0)
        job.last_attempt = self.history.attempts.pop(job.name, None)
        if not (row := self.history.own.pop(job.name, None)):
            return None
        job.causes, job.reason = tuple(json.loads(row.causes or "[]")), row.reason
        return row if row.key == job.key else None

    async def find(self, job: JobState, own: JobRow | None, body: Body, ports: Mapping[str, Port]) -> Found | None:
        """Sets `job.reason` if a source run has nothing for it."""
        if own and own.result:
            result = json.loads(own.result)
            if result["reuse"] in ("always", "resume") and await self._borrowed_files_remain(result):
                return Found(own, result, True)
        if self.history.source is None:
            return None
        if is_beneath(self.history.forced, job.name, job.node.path):
            job.reason = "forced"
        elif not (rows := self.history.offered.get(job.key)):
            job.reason = self._explain(job, body, ports)
        else:
            row = rows.pop(job.name if job.name in rows else next(iter(rows)))
            result = json.loads(row.result or "")
            job.reason = await self._objection(job, body, result)
            if job.reason is None:
                return Found(row, result | {"environment": body.environment}, False)
        return None

    async def _objection(self, job: JobState, body: Body, result: dict[str, Any]) -> str | None:
        if result["reuse"] == "doubted":
            return "an input changed while it ran"
        if result["reuse"] != "always":
            return "the tool does not allow reuse"
        if result["environment"] != body.environment and not self.history.across_environments:
            return self._edited(job, body) or "its environment changed"
        if result["program"] and (program := await self._programs.changed(job.node, result["program"])):
            return f"the program {program} changed"
        return None if await self._borrowed_files_remain(result) else "a file that it stages or passes on changed"

    async def _borrowed_files_remain(self, result: dict[str, Any]) -> bool:
        digests = {place: digest for place, (port, digest, _) in (result["borrowed"] or {}).items() if port is None}
        try:
            return not digests or [a.digest for a in await self._data.find(list(digests))] == list(digests.values())
        except InputError:
            return False

    def _edited(self, job: JobState, body: Body) -> str | None:
        before = self.history.source_parts.get(job.node.path, body.parts)
        edited = sorted(name for name in {*before, *body.parts} if before.get(name) != body.parts.get(name))
        return f"{', '.join(edited)} changed" if edited else None

    def _explain(self, job: JobState, body: Body, ports: Mapping[str, Port]) -> str:
        if job.node.path not in self.history.source_parts:
            return "the source run did not run this step"
        if edited := self._edited(job, body):
            return edited
        if not (row := (self.history.source or {}).get(job.name)):
            return "the source run did not run this job"
        before = json.loads(row.inputs)
        if changed := [name for name, port in ports.items() if before.get(name) != json.loads(port.text)]:
            return f"input {', '.join(changed)} changed"
        if not row.result:
            return "it failed in the source run" if row.status == "failed" else "it did not finish in the source run"
        return "it reads where its files are, and they moved" if body.by_location else "it is one more replicate"
