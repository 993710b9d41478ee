"""How a run ended: for its record, and for whoever started it."""

from __future__ import annotations

import signal
import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from streamflow.core.data import LOCAL, from_uri
from streamflow.core.values import entries
from streamflow.data.delivery import Delivery
from streamflow.engine.context import Context
from streamflow.engine.dispatch import setting_of
from streamflow.engine.jobs import Jobs
from streamflow.runs.control import Control
from streamflow.runs.outcome import JobSummary, Run, StepSummary
from streamflow.store.header import Header
from streamflow.store.writer import fact, long_fact


class Closing:
    def __init__(self, header: Header, context: Context, jobs: Jobs, control: Control) -> None:
        self._header = header
        self._context = context
        self._jobs = jobs
        self._control = control

    def conclude(
        self,
        outputs: dict[str, Any] | None,
        crash: BaseException | None,
        finished: Mapping[str, Any],
        delivery: Delivery,
    ) -> Run:
        context, header, control = self._context, self._header, self._control
        dry, recorder = context.options.dry_run, context.recorder
        failure = context.failures[0] if context.failures else None
        if outputs is not None or (dry and not failure and not control.request):
            header.status, exit_code = "planned" if dry else "succeeded", 0
        elif control.request:
            header.status, exit_code = control.request, 128 + (control.signal or signal.SIGINT)
        else:
            header.status, exit_code = "failed", failure.exit_code if failure else 1
        header.ended = time.time()
        if header.status == "failed":
            header.error = context.secrets.redact(context.first_report or repr(crash))
        jobs = [job for job in self._jobs.all.values() if job.status and job.status != "superseded"]
        outcome = {
            "exit_code": exit_code,
            "seconds_saved": sum(job.result.seconds for job in jobs if job.status == "reused" and job.result),
            "reused_elsewise": self._reused_elsewise(),
            "finished_outputs": _places(finished) if outputs is None else {},
            "bytes_left": context.data.bytes_held() if context.deployments.folders else {},
        }
        nothing: dict[str, Any] = {}
        for job in jobs:  # Their memory serves to describe the outputs, which may be as many.
            job.result, job.inputs = None, nothing
        outputs = None if outputs is None or dry else delivery.describe(outputs)
        context.tally.record()
        if recorder.folder:
            for piece in long_fact("outputs", context.secrets.conceal(outputs)):
                recorder.put(piece)
            recorder.put(fact("outcome", context.secrets.conceal(outcome)))
        recorder.put(fact("header", asdict(header)))
        recorder.close()
        summaries = [
            JobSummary(job.name, job.node.path, job.status or "", job.attempts, job.location, job.reason)
            for job in jobs
        ]
        return Run(
            id=header.id,
            name=header.name,
            status=header.status,
            outdir=header.outdir,
            outputs=outputs,
            error=header.error,
            source=header.source,
            labels=header.labels,
            steps=[StepSummary(path, dict(+counts)) for path, counts in context.tally.counts.items()],
            _jobs=lambda: summaries,
            **outcome,  # type: ignore[arg-type]
        )

    def _reused_elsewise(self) -> list[str]:
        deployments, env = self._context.deployments.settings, self._context.options.env
        return [
            node.path
            for node, settings in self._jobs.settings_reused.items()
            if settings - {setting_of(target, deployments, env) for target in node.binding.targets}
        ]


def _places(outputs: Mapping[str, Any]) -> dict[str, list[str]]:
    def where(location: str) -> str:
        filesystem, path = from_uri(location)
        return path if filesystem == LOCAL else f"{filesystem}:{path}"

    found = {
        name: [where(entry["location"]) for entry in entries(value) if entry.get("location", "")[:5] == "file:"]
        for name, value in outputs.items()
    }
    return {name: paths for name, paths in found.items() if paths}
