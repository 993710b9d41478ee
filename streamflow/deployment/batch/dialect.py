"""What the queue connector needs to know of a scheduler. A dialect writes shell text and reads replies, with no I/O."""

from __future__ import annotations

import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

Options = dict[str, Any]
"""A scheduler's options, by their names in a service."""

State = Literal["queued", "held", "running", "impossible", "stuck", "exited", "killed", "memory", "time", "lost"]
"""`impossible` and `stuck` jobs are still in the queue but will never start: by their request, or by a failed launch.

`exited` means that the script ended by itself, well or not. `killed` means that someone else ended it.
"""
IN_QUEUE: frozenset[State] = frozenset({"queued", "held", "running", "impossible", "stuck"})

Rejection = Literal["limit", "array", "unsure", "final"]
"""Why a submission failed: too many jobs, too large an array, no answer (so it may have arrived), or the request."""

TAG = r"queue-[0-9a-f]{12}"
"""The name of a submission's folder. Jobs start there, so the queue shows it even when their ids are unknown."""


class Entry(NamedTuple):
    """A job or an array element, as the queue sees it."""

    tag: str
    element: int | None
    id: str
    state: State
    label: str
    """The state in the scheduler's own words."""
    exit_code: int = 0
    """Negative for a signal."""


class Request(NamedTuple):
    """What to ask for besides, or in place of, what the service sets."""

    name: str | None = None
    cores: int | None = None
    memory: int | None = None
    """In MiB."""
    time: int | None = None
    """In seconds."""
    gpus: int | None = None


@dataclass(frozen=True, slots=True)
class Stated:
    """What a service and its template set. None means nothing, and 0 something that is not a plain amount."""

    cores: int | None = None
    memory: int | None = None
    time: int | None = None
    gpus: bool = False
    name: bool = False
    array: bool = False
    alone: bool = False
    """Its jobs cannot be elements of an array."""
    cluster: str = ""
    """Where its jobs go, if not to the login node's own cluster."""


class Dialect(ABC):
    probe: ClassVar[str] = ":"
    """A script whose output goes to `learn`."""
    preamble: ClassVar[str] = ""
    """Goes before every command."""
    own_id: ClassVar[str]
    """Inside a job, a shell word for its id, which a requeue does not change."""
    own_index: ClassVar[str] = "0"
    """Likewise, for its index in an array."""
    history_lags: ClassVar[bool] = False
    """`history` may show a job as waiting or running long after its end."""
    array_limit = 1

    def learn(self, probed: str) -> None:  # noqa: B027
        """Take note of the scheduler's version or limits."""

    @abstractmethod
    def directives(self, script: str, options: Options) -> list[str]:
        """The lines of a script that the scheduler would read as options."""

    @abstractmethod
    def merge(self, directives: Sequence[str], options: Options) -> Options:
        """The options in force, as far as `stated` and `submit` look at them."""

    @abstractmethod
    def stated(self, merged: Options) -> Stated: ...

    @abstractmethod
    def submit(self, options: Options, merged: Options, request: Request, folder: str, count: int) -> list[str]:
        """The command that, in `folder`, submits the script named after it: as an array if `count` is above 1."""

    @abstractmethod
    def accepted(self, reply: str) -> tuple[str, str] | None:
        """The id in the reply to a submission, and the cluster if it names one."""

    @abstractmethod
    def rejection(self, reply: str) -> Rejection: ...

    def element_id(self, array_id: str, index: int) -> str:
        return array_id

    @abstractmethod
    def listing(self, cluster: str) -> str:
        """A script that prints at least all the user's jobs that have not ended, or fails."""

    @abstractmethod
    def history(self, cluster: str, ids: Sequence[str]) -> str:
        """A script that prints what is still known of jobs that have left the listing."""

    @abstractmethod
    def entries(self, output: str) -> Iterator[Entry]:
        """Our jobs in the output of `listing` or `history`."""

    @abstractmethod
    def cancel(self, cluster: str, ids: Sequence[str]) -> list[str]: ...

    def diagnose(self, log: str) -> tuple[State, str] | None:
        """The state and label that the scheduler's notes in a job's log give away."""
        return None


def pairs(mapping: Mapping[str, Any]) -> list[str]:
    return [f"{key}={str(value).lower() if isinstance(value, bool) else value}" for key, value in mapping.items()]


def spread(options: Options) -> Options:
    """With each mapping as a list of `key=value`, for a flag that repeats."""
    return {name: pairs(value) if isinstance(value, Mapping) else value for name, value in options.items()}


def header(script: str, prefix: str) -> list[str]:
    """The lines that match `prefix`, up to the first command."""
    lines = []
    for line in script.splitlines():
        if re.match(prefix, line):
            lines.append(line)
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    return lines


def read_flags(lines: Sequence[str], prefix: str, short: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The camelCase name and the value of each long option in directives, and of the `short` ones."""
    for line in lines:
        text = re.sub(prefix, "", line, count=1)
        try:
            words = shlex.split(text, comments=True)
        except ValueError:  # An open quote: the scheduler will have its own say.
            words = text.split()
        for word, following in zip(words, [*words[1:], ""], strict=False):
            following = "" if following.startswith("-") else following
            if word.startswith("--"):
                name, _, value = word[2:].partition("=")
                yield re.sub(r"-(.)", lambda match: match[1].upper(), name), value or following
            elif word.startswith("-") and word[1:2] in short:
                yield short[word[1]], word[2:] or following


def count(text: object) -> int:
    return int(match[0]) if (match := re.fullmatch(r"[0-9]{1,9}", str(text))) else 0


def mebibytes(text: object, unit: str = "m") -> int:
    """The size in `64G` or `8gb`, where a bare number has `unit`. 0 if it is none."""
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?)(?:([kmgt])i?)?b?", str(text).lower())
    return int(float(match[1]) * 1024.0 ** ("bkmgt".index(match[2] or unit) - 2)) if match else 0


def seconds(text: object, unit: int = 60) -> int:
    """The time in `[D-]HH:MM:SS`, `D-HH[:MM]` or `MM:SS`, where a bare number counts `unit`s. 0 if it is none."""
    match = re.fullmatch(r"(?:([0-9]{1,9})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})", str(text))
    if not match:
        return 0
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1) if len(parts) == 2 else (unit,)
    return int(match[1] or 0) * 86400 + sum(part * size for part, size in zip(parts, units, strict=False))
