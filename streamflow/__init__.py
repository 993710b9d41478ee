"""A hybrid runner for CWL workflows.

The API is imported on first use, so that the commands start quickly.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from streamflow.core.errors import StreamFlowError
    from streamflow.runs.api import (
        Runner,
        fork,
        get_run,
        list_runs,
        rerun,
        resume,
        run,
        with_forkcontext,
        with_runcontext,
    )
    from streamflow.runs.outcome import JobSummary, Run, StepSummary

__version__ = "1.0.0"

__all__ = [
    "JobSummary",
    "Run",
    "Runner",
    "StepSummary",
    "StreamFlowError",
    "fork",
    "get_run",
    "list_runs",
    "rerun",
    "resume",
    "run",
    "with_forkcontext",
    "with_runcontext",
]

_MODULES = {"StreamFlowError": "core.errors"} | dict.fromkeys(("JobSummary", "Run", "StepSummary"), "runs.outcome")


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'streamflow' has no attribute '{name}'")
    from importlib import import_module

    return getattr(import_module(f"streamflow.{_MODULES.get(name, 'runs.api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
