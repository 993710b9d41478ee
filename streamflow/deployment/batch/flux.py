"""Flux. It has no job arrays, and does not schedule memory."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from streamflow.deployment.batch.connector import QueueConnector
from streamflow.deployment.batch.dialect import (
    TAG,
    Dialect,
    Entry,
    Options,
    Rejection,
    Request,
    State,
    Stated,
    count,
    header,
    read_flags,
    spread,
)
from streamflow.deployment.options import flags
from streamflow.deployment.quoting import quote

_DIRECTIVE = r"\W*(flux|FLUX):"
_SHORT = {"N": "nodes", "n": "nslots", "c": "coresPerSlot", "g": "gpusPerSlot", "t": "timeLimit"}
# `flux batch` counts in slots what `flux run` counts in tasks.
_SLOTS = {"ntasks": "nslots", "cores": "nslots", "coresPerTask": "coresPerSlot", "gpusPerTask": "gpusPerSlot"}
_UNITS = {"ms": 0.001, "s": 1, "m": 60, None: 60, "h": 3600, "d": 86400}
_STATES: dict[str, State] = {
    "NEW": "queued",
    "DEPEND": "queued",
    "PRIORITY": "queued",
    "SCHED": "queued",
    "COMPLETED": "exited",
    "FAILED": "exited",
    "CANCELED": "killed",
    "TIMEOUT": "time",
}
_EXCEPTIONS: dict[str, State] = {"node-failure": "lost", "prolog": "lost", "preempt": "lost", "oom": "memory"}
_JOBS = (
    "flux",
    "jobs",
    "-n",
    "-c",
    "0",
    "-o",
    "{id.f58}|{status}|{returncode}|{exception.type}|{exception.note}|{cwd}",
)
_RECORD = re.compile(r"^([fƒ]\w+)\|([A-Z]+)\|(-?\d{0,9})\|([^|\n]*)\|([^|]*)\|", re.MULTILINE)


class Flux(Dialect):
    own_id = '"$(flux getattr jobid)"'

    def directives(self, script: str, options: Options) -> list[str]:
        return header(script, _DIRECTIVE)

    def merge(self, directives: Sequence[str], options: Options) -> Options:
        return dict(read_flags(directives, _DIRECTIVE, _SHORT)) | _in_slots(options)

    def stated(self, merged: Options) -> Stated:
        slots = max(1, count(merged.get("nslots")) // (count(merged.get("nodes")) or 1))
        limit = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)(ms|[smhd])?", merged.get("timeLimit", ""))
        return Stated(
            cores=count(merged.get("coresPerSlot", 1)) * slots if merged.keys() & {"coresPerSlot", "nslots"} else None,
            time=int(float(limit[1]) * _UNITS[limit[2]]) if limit else 0 if "timeLimit" in merged else None,
            gpus="gpusPerSlot" in merged or "gpusPerNode" in merged,
            name="jobName" in merged,
        )

    def submit(self, options: Options, merged: Options, request: Request, folder: str, count: int) -> list[str]:
        added = {
            "nslots": None if merged.keys() & {"nslots", "nodes"} else 1,
            "jobName": request.name,
            "coresPerSlot": request.cores,
            "gpusPerSlot": request.gpus,
            "timeLimit": request.time and f"{request.time}s",
            "cwd": folder,
            "output": "0/flux.log",
            "error": "0/flux.log",
        }
        options = _in_slots(options) | {name: value for name, value in added.items() if value}
        return ["flux", "batch", *flags(spread(options), {})]

    def accepted(self, reply: str) -> tuple[str, str] | None:
        found = re.findall(r"^[fƒ][1-9A-HJ-NP-Za-km-z]+$", reply, re.MULTILINE)
        return (found[-1], "") if found else None

    def rejection(self, reply: str) -> Rejection:
        if re.search(r"max active jobs", reply):
            return "limit"
        return "unsure" if re.search(r"Unable to connect|Connection re|timed out|Broken pipe", reply) else "final"

    def listing(self, cluster: str) -> str:
        return quote(*_JOBS)

    def history(self, cluster: str, ids: Sequence[str]) -> str:
        return quote(*_JOBS, *ids)

    def entries(self, output: str) -> Iterator[Entry]:
        fields = _RECORD.split(output)[1:]
        for start in range(0, len(fields), 6):
            job, label, code, exception, note, folder = fields[start : start + 6]
            if not (tag := re.search(rf"/({TAG})$", folder, re.MULTILINE)):
                continue
            state = _STATES.get(label, "running")
            if exception and label in ("FAILED", "CANCELED"):
                state = "impossible" if exception == "alloc" else _EXCEPTIONS.get(exception, state)
                label = f"{label} ({exception}: {note})" if note else f"{label} ({exception})"
            yield Entry(tag[1], None, job, state, label, int(code) if code.strip("-") else 0)

    def cancel(self, cluster: str, ids: Sequence[str]) -> list[str]:
        return ["flux", "cancel", *ids]


def _in_slots(options: Options) -> Options:
    return {_SLOTS.get(name, name): value for name, value in options.items()}


class FluxConnector(QueueConnector):
    dialect = Flux
