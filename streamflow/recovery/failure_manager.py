"""The built-in failure managers."""

from __future__ import annotations

import asyncio
import logging
from itertools import takewhile

from streamflow.core.errors import DataLostError, RecoverableError, RetriesExhaustedError, ToolError
from streamflow.core.recovery import FailureManager, RecoveryContext
from streamflow.core.workflow import Job, JobToken, Step, Token

logger = logging.getLogger("streamflow")

_IDENTICAL_FAILURES = 3
_LONGEST_BACK_OFF = 60


class DummyFailureManager(FailureManager):
    """Passes every error on."""

    async def close(self) -> None:
        pass

    async def notify(self, output_port: str, output_token: Token, job_token: JobToken | None = None) -> None:
        pass

    async def recover(self, job: Job, step: Step, exception: Exception) -> None:
        raise exception


class RollbackFailureManager(DummyFailureManager):
    """Lets a job run again, after a delay and within a budget."""

    def __init__(
        self, context: RecoveryContext, max_retries: int | None = None, retry_delay: float | None = None
    ) -> None:
        super().__init__(context)
        self.max_retries = max_retries
        self.retry_delay = retry_delay or 0

    async def recover(self, job: Job, step: Step, exception: Exception) -> None:
        if not isinstance(exception, RecoverableError) or (isinstance(exception, ToolError) and exception.permanent):
            raise exception
        if self.max_retries is not None and job.retries >= self.max_retries:
            raise RetriesExhaustedError(job.name, self.max_retries, [*job.causes, exception.summary]) from exception
        # Whoever found an output lost has already waited for its location to come back.
        delay = 0 if isinstance(exception, DataLostError) else self.retry_delay
        repeats = 1 + len(list(takewhile(exception.summary.__eq__, reversed(job.causes))))
        if self.max_retries is None and repeats >= _IDENTICAL_FAILURES:
            delay = max(delay, min(2 ** (repeats - _IDENTICAL_FAILURES), _LONGEST_BACK_OFF))
            logger.warning("%s has failed %d times in the same way, and max_retries sets no limit.", job.name, repeats)
        where = f" on {job.location}" if job.location else ""
        budget = "" if self.max_retries is None else f" of {self.max_retries}"
        when = f" in {delay:g} s" if delay else ""
        logger.warning("%s%s: %s. Retry %d%s%s.", job.name, where, exception.summary, job.retries + 1, budget, when)
        await asyncio.sleep(delay)
