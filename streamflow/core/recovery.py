"""The two extension points of fault tolerance. Each is built as `Manager(context, **config)`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Protocol

from streamflow.core.data import DataLocation
from streamflow.core.plugins import Plugin
from streamflow.core.workflow import Job, JobToken, Step, Token


class RecoveryContext(Protocol):
    """What a manager may ask of the run that it serves."""

    @property
    def run_id(self) -> str: ...

    def is_recovering(self, job_name: str) -> bool:
        """True from the call of `recover` for that job until it ends well or fails for good."""

    async def copy(self, data: DataLocation, folder: str) -> str:
        """Copy `data` into `folder`, a new folder on this machine that appears only when complete.

        Returns the path of the copy. Raises StreamFlowError.
        """

    async def offer(self, data: DataLocation, path: str) -> bool:
        """Use `path` on this machine as one more replica of `data`, if it has exactly that content."""


class CheckpointManager(Plugin, ABC):
    """Keeps copies of outputs, so that losing a location does not mean making them again."""

    def __init__(self, context: RecoveryContext) -> None:
        self.context = context

    @abstractmethod
    async def close(self) -> None:
        """Finish all that `register` began. Called once, while the locations are still up."""

    @abstractmethod
    def register(self, data_location: DataLocation) -> None:
        """Called for each file or directory that a job makes. It must not block."""


class FailureManager(Plugin, ABC):
    """Decides whether and when a job runs again. The engine does the running."""

    def __init__(self, context: RecoveryContext) -> None:
        self.context = context

    @abstractmethod
    async def close(self) -> None:
        """Called once, when the run has ended."""

    async def is_recovering(self, job_name: str) -> bool:
        """True only while that job is under recovery."""
        return self.context.is_recovering(job_name)

    @abstractmethod
    async def notify(self, output_port: str, output_token: Token, job_token: JobToken | None = None) -> None:
        """Called for each output of each execution that ends well, but not for a reused job."""

    @abstractmethod
    async def recover(self, job: Job, step: Step, exception: Exception) -> None:
        """Called for every failure. Returning means try again, and raising is final.

        After it returns, the engine checks which of the job's inputs still exist. For each that is gone, it calls
        `recover` for the producer, with a DataLostError.
        """
