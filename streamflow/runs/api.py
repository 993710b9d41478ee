"""The Python API. `streamflow/__init__.py` exports it."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack

from streamflow.runs import lookup, verbs
from streamflow.runs.control import Control
from streamflow.runs.launch import Launch
from streamflow.runs.options import Options
from streamflow.runs.outcome import Run, stored
from streamflow.runs.session import execute
from streamflow.store import catalog
from streamflow.store.reader import Record

Path = str | os.PathLike[str]


class ContextKeywords(TypedDict, total=False):
    name: str | None
    env_vars: Mapping[str, str] | None
    """Set in every job's environment."""
    labels: Mapping[str, str] | None
    outdir: Path | None
    file: Path | None
    """The streamflow.yml to run, or through which earlier runs are found."""
    on_error: Literal["stop", "continue", "abort"] | None
    cores: float | None
    memory: int | None
    """In MiB."""
    dry_run: bool
    reuse_across_environments: bool


class Runner:
    """The verbs, under one set of options.

    Each blocks until the run has ended, and returns it however it ended: look at its `status`. A mistake that is found
    before the run begins raises StreamFlowError. `run` is a Run, an id, a name (its latest run) or `last`. Inputs are
    CWL values, and a path will do for a File or Directory.
    """

    def __init__(self, options: Options) -> None:
        self._options = options

    def run(self, file: Path | None = None, /, **inputs: Any) -> Run:
        """Run a streamflow.yml or a CWL document. Of several workflows, it returns the last, or the one that failed."""
        options = replace(self._options, file=os.fspath(file)) if file else self._options
        for launch in verbs.run(options, inputs):
            if (run := _execute(launch)).exit_code:
                break
        return run

    def resume(self, run: Run | str, **secrets: Any) -> Run:
        """Continue a run that was interrupted, was cancelled or failed."""
        return _execute(verbs.resume(self._find(run), self._options, secrets))

    def rerun(
        self, run: Run | str, recover: bool = False, force_rerun_actions: Iterable[str] = (), **secrets: Any
    ) -> Run:
        """Make a new run with the recorded code and inputs. With `recover`, it reuses what succeeded."""
        forced = _names(force_rerun_actions)
        return _execute(verbs.rerun(self._find(run), self._options, secrets, recover=recover, forced=forced))

    def fork(
        self, run: Run | str, workflow: Path | None = None, force_rerun_actions: Iterable[str] = (), **inputs: Any
    ) -> Run:
        """Make a new run with other inputs, and with `workflow` as it is now, reusing all that is not affected.

        `workflow` is a streamflow.yml or a CWL document. Without it, the recorded code runs.
        """
        file = os.fspath(workflow) if workflow else None
        record = self._find(run, file)
        return _execute(verbs.fork(record, file, self._options, inputs, _names(force_rerun_actions)))

    def get_run(self, run: str = "last") -> Run:
        """A recorded run, which may still be going on."""
        return stored(self._find(run))

    def list_runs(self) -> list[Run]:
        """Newest first."""
        return [stored(record) for record in catalog.all_runs(lookup.records_folder(self._options.file))]

    def _find(self, run: Run | str, beside: str | None = None) -> Record:
        if isinstance(run, Run) and run.record:
            return Record(run.record)
        return lookup.find(run.id if isinstance(run, Run) else run, self._options.file, beside)


def _names(actions: Iterable[str]) -> list[str]:
    return [actions] if isinstance(actions, str) else list(actions)


def _execute(launch: Launch) -> Run:
    control = Control()
    run = execute(launch, control)
    if control.signal:  # The run has ended in good order, and now the program gets the signal that was meant for it.
        signal.raise_signal(control.signal)
    return run


def with_runcontext(**keywords: Unpack[ContextKeywords]) -> Runner:
    """A runner whose verbs use these options."""
    stated: dict[str, Any] = {name: value for name, value in keywords.items() if value is not None}
    for name in stated.keys() - ContextKeywords.__annotations__.keys():
        raise TypeError(f"unexpected keyword '{name}'")
    paths = {name: os.fspath(stated[name]) for name in ("file", "outdir") if name in stated}
    return Runner(Options(env=stated.pop("env_vars", {}), **stated | paths))


with_forkcontext = with_runcontext

_default = Runner(Options())
run, resume, rerun, fork = _default.run, _default.resume, _default.rerun, _default.fork
get_run, list_runs = _default.get_run, _default.list_runs
