"""What is said when a run has ended."""

from __future__ import annotations

import os
import shlex
from collections import Counter
from collections.abc import Mapping

from streamflow.cli.terminal import duration, logger, size, table
from streamflow.runs.launch import Launch
from streamflow.runs.lookup import records_folder
from streamflow.runs.outcome import Run

_SHOWN = 5


def _totals(run: Run) -> Counter[str]:
    return sum((Counter(step.counts) for step in run.steps), Counter[str]())


def _reasons(run: Run) -> dict[str, str]:
    """By step, why its jobs were not reused."""
    found: dict[str, Counter[str]] = {}
    for job in run.jobs:
        if job.reason and job.status != "reused":
            found.setdefault(job.step, Counter())[job.reason] += 1
    return {
        step: "; ".join(f"{reason} ({n})" if len(reasons) > 1 else reason for reason, n in reasons.most_common(3))
        for step, reasons in found.items()
    }


def plan(run: Run) -> str:
    """What a dry run found."""
    reasons, totals = _reasons(run), _totals(run)
    rows: list[tuple[object, ...]] = [("STEP", "REUSE", "RUN", "UNKNOWN", "WHY")]
    for path, counts in run.steps:
        why = reasons.get(path) or ("it depends on results not yet known" if counts.get("blocked") else "")
        rows.append((path, counts.get("reused", 0), _executed(counts), counts.get("blocked", 0), why))
    total = f"{totals['reused']} reused, {_executed(totals)} to run, {totals['blocked']} not yet known."
    return "\n".join([table(rows), total, *_elsewise(run)])


def _executed(counts: Mapping[str, int]) -> int:
    return sum(counts.get(status, 0) for status in ("succeeded", "planned", "failed"))


def _elsewise(run: Run) -> list[str]:
    if not run.reused_elsewise:
        return []
    force = " ".join(f"--force-rerun-action {shlex.quote(path)}" for path in run.reused_elsewise)
    steps = ", ".join(run.reused_elsewise)
    return [f"Reused, though they ran under another image, template or --env: {steps}", f"  To run them: {force}"]


def conclude(run: Run, launch: Launch) -> None:
    header, totals = launch.header, _totals(run)
    if run.source and header.verb != "rerun":
        reasons = _reasons(run)
        rows = [(p, counts.get("reused", 0), _executed(counts), reasons.get(p, "")) for p, counts in run.steps]
        logger.info("%s", table([("STEP", "REUSED", "RAN", "WHY"), *rows]))
        logger.info(
            "%d reused, %d ran. Time saved: %s.", totals["reused"], _executed(totals), duration(run.seconds_saved)
        )
        if lines := _elsewise(run):
            logger.warning("%s", "\n".join(lines))
    counts = ", ".join(
        f"{totals[s]} {s}" for s in ("succeeded", "reused", "failed", "cancelled", "retried") if totals[s]
    )
    ending = f"Run {run.name} {run.status} after {duration((header.ended or 0) - header.started)}"
    if run.status == "succeeded":
        logger.info("%s. Jobs: %s. Outputs are in %s", ending, counts or "none", run.outdir)
    else:
        logger.error("%s", "\n".join([f"{ending}. Jobs: {counts or 'none'}.", *_what_is_left(run, launch)]))
    if run.record and any(run.bytes_left.values()):
        left = ", ".join(f"{size(count)} on {name}" for name, count in run.bytes_left.items() if count)
        logger.info("It keeps %s for later forks: `streamflow clean` frees that.", left)


def _what_is_left(run: Run, launch: Launch) -> list[str]:
    lines = []
    for name, paths in run.finished_outputs.items():
        more = f" and {len(paths) - _SHOWN} more" if len(paths) > _SHOWN else ""
        lines.append(f"  The finished output '{name}' is kept at {', '.join(paths[:_SHOWN])}{more}")
    if not run.record:
        return lines
    config = launch.definition.config
    here = os.path.dirname(run.record) == records_folder()
    reference = run.id if here or not config else f"--file {shlex.quote(os.path.relpath(config))} {run.id}"
    if _totals(run)["succeeded"]:
        lines.append(f"  To see where each finished job's outputs are: streamflow status --all {reference}")
    lines.append(f"  To continue it: streamflow resume {reference}")
    if run.status == "failed":
        file = shlex.quote(os.path.relpath(config) if config else launch.definition.reference)
        lines.append(f"  To go on with fixed code or inputs: streamflow fork {reference} {file}")
    return lines
