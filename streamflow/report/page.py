"""The report as one HTML page that needs nothing else."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, TextIO

from jinja2 import Environment, PackageLoader, StrictUndefined

from streamflow import __version__
from streamflow.core.data import LOCAL
from streamflow.report import graph
from streamflow.report.activity import FAULTS, Activity, Execution, Step

# Red, amber and violet are left for failures, retries and rollbacks.
_COLOURS = ("#3b7dd8", "#2a9d8f", "#8a9a2b", "#a9714b", "#27496d", "#d985b5", "#52b6d9", "#2f6b3a")
_MOST_LISTED = 200


def write(stream: TextIO, activities: Sequence[Activity], *, by_step: bool, **spellings: Callable[[Any], str]) -> None:
    """`spellings` has `duration`, `size` and `printable`, so that the page words things as the commands do."""
    environment = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(spellings, count="{:,}".format, when=_when)
    names = {activity.header.id: activity.header.name for activity in activities}
    runs = [_View(activity) for activity in activities]
    box = {"width": graph.BOX_WIDTH, "height": graph.BOX_HEIGHT}
    template = environment.get_template("page.html")
    stream.writelines(
        template.generate(runs=runs, names=names, by_step=by_step, most=_MOST_LISTED, box=box, version=__version__)
    )


def _when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(moment))


class _View:
    """One run, arranged for the template."""

    def __init__(self, activity: Activity) -> None:
        self.activity = activity
        self.header = activity.header
        self.diagrams = graph.diagrams(activity.steps)
        deployments = {each.location: each.deployment for each in activity.executions if each.location}
        # More locations than colours can tell apart are shown by deployment.
        self._places = {name: name if len(deployments) <= len(_COLOURS) else of for name, of in deployments.items()}
        places = sorted(set(map(str, self._places.values())), key=lambda place: (place != LOCAL, place))
        self.colours = {place: _COLOURS[index % len(_COLOURS)] for index, place in enumerate(places)}
        self.failures: list[list[Execution]] = []
        self.setbacks: list[list[Execution]] = []
        """The attempts of each job that met a fault or ran again, and has not failed."""
        for _, group in groupby(activity.executions, lambda each: each.job):
            attempts = list(group)
            if attempts[-1].job_status == "failed":
                self.failures.append(attempts)
            elif attempts[-1].status in FAULTS or len(attempts) > 1:
                self.setbacks.append(attempts)
        reasons = ((each.step, each.reason) for each in activity.executions if each.reason and each.kind == "first")
        self.reasons = {
            step: Counter(reason for _, reason in group).most_common(3)
            for step, group in groupby(reasons, lambda pair: pair[0])
        }

    def places(self, steps: Sequence[Step]) -> list[str]:
        return list({str(self._places[name]): None for step in steps for name in step.locations})

    @staticmethod
    def jobs(steps: Sequence[Step]) -> Counter[str]:
        total: Counter[str] = Counter()
        for step in steps:
            total.update(step.jobs)
        return total

    def timeline(self) -> dict[str, Any]:
        """For the script. Times are milliseconds into the run, and texts are positions in `texts`."""
        activity = self.activity
        texts: dict[str | None, int] = {None: 0}

        def text(value: str | None) -> int:
            return texts.setdefault(value, len(texts))

        def offset(moment: float | None) -> float:
            return max(round(((moment or activity.until) - self.header.started) * 1000, 1), 0)

        def bar(each: Execution) -> tuple[object, ...]:
            start = offset(each.started or each.ended)
            times = (offset(each.submitted) if each.queue_id else start, start, offset(each.ended))
            place = self._places[str(each.location)]
            words = map(text, (each.step, place, each.location, each.status, each.kind, each.cause or each.reason))
            return each.job, each.attempt, each.peak_memory or 0, *times, *words

        transfers = [
            (text(f"{t.purpose}: {t.source} → {t.destination}"), t.files, t.bytes, offset(t.started), offset(t.ended))
            for t in activity.transfers
        ]
        return {
            "length": offset(None),
            "colours": list(self.colours.items()),
            "steps": [(step.path, step.jobs.get("reused", 0), step.saved_seconds * 1000) for step in activity.steps],
            "attempts": [bar(each) for each in activity.executions if each.location],
            "transfers": transfers,
            "texts": list(texts),
        }
