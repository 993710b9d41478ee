"""Every error that a user may meet. The CLI prints these without a traceback and exits with their code."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple


class Source(NamedTuple):
    """A place in a file that the user wrote."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class StreamFlowError(Exception):
    """Says what went wrong, where, and (in `hint`) what to do about it."""

    exit_code: ClassVar[int] = 1
    port: str | None = None
    """The input that it concerns, if it was raised while checking one."""

    def __init__(self, message: str, source: Source | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.source = source
        self.hint = hint

    def __str__(self) -> str:
        text = f"{self.source}: {self.message}" if self.source else self.message
        return f"{text}\n  {self.hint}" if self.hint else text

    @property
    def summary(self) -> str:
        """The cause in one line."""
        return self.message.partition("\n")[0]


class UsageError(StreamFlowError):
    """The command or call itself is wrong: an unknown run, a run that is still alive."""

    exit_code = 2


class ConfigError(StreamFlowError):
    """A mistake in streamflow.yml."""

    exit_code = 3


class DocumentError(StreamFlowError):
    """A mistake in a CWL document, including an expression that throws or a value of the wrong type."""

    exit_code = 4


class InputError(StreamFlowError):
    """A workflow input is missing, of the wrong type, or has changed."""

    exit_code = 5


class UnsupportedError(StreamFlowError):
    """A requirement that cannot be met here. CWL fixes the exit code."""

    exit_code = 33


class RecoverableError(StreamFlowError):
    """A failure that another attempt may not meet. Only these are ever retried."""


class ToolError(RecoverableError):
    """The tool ran and failed, or did not leave the outputs that it declares."""

    permanent = False
    """The tool lists this exit code in `permanentFailCodes`."""


class RefusedError(StreamFlowError):
    """The location will never run this job: an impossible request, a missing image."""


class LocationError(RecoverableError):
    """A location cannot be reached or started."""

    exit_code = 6


class JobLostError(RecoverableError):
    """The job vanished without an exit status: its host restarted, its node failed, it was preempted."""

    exit_code = 6


class TransferError(RecoverableError):
    """Data could not be read, copied or staged in full."""

    exit_code = 6


class DataLostError(RecoverableError):
    """No replica of a job's output is left, and something needs it."""

    exit_code = 6


class RetriesExhaustedError(StreamFlowError):
    """A job has been re-executed as often as `max_retries` allows."""

    def __init__(self, job: str, max_retries: int, causes: Sequence[str]) -> None:
        lines = [f"{job} has used all {max_retries} of its retries (max_retries):"]
        lines += (f"  attempt {number}: {cause}" for number, cause in enumerate(causes, 1))
        super().__init__("\n".join(lines))


def suggest(name: str, known: Iterable[str]) -> str | None:
    """A hint that names the nearest valid name, or lists the valid ones if none is near."""
    import difflib

    names = sorted(set(known))
    folded = {each.casefold(): each for each in names}
    if nearest := difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.5):
        return f"Did you mean '{folded[nearest[0]]}'?"
    if not names:
        return None
    return "Valid names: " + ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
