"""A job as a connector sees it: a plain command, with nothing of CWL left in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


@dataclass(frozen=True, slots=True)
class Resources:
    """What the document states. None means that it is silent: queues then ask for nothing."""

    cores: float | None = None
    cores_max: float | None = None
    memory: int | None = None
    """In MiB, like the other sizes."""
    memory_max: int | None = None
    tmpdir_size: int | None = None
    outdir_size: int | None = None
    gpus: int = 0
    shm_size: str | None = None
    """Of a container's /dev/shm, as Docker spells it: `2g`."""
    time_limit: float | None = None
    """In seconds."""
    required: bool = False
    """Cores and memory come from a requirement, so they may not be clamped as a hint's are."""


class Runtime(NamedTuple):
    """What one attempt was given, with folders as the tool will see them."""

    outdir: str
    tmpdir: str
    cores: float
    memory: int
    in_container: bool = False


class Staged(NamedTuple):
    """Something to put in place before the tool starts."""

    kind: Literal["link", "copy", "text", "folder"]
    """`copy` makes a writable copy, following links. `text` writes `source` itself, as UTF-8."""
    path: str
    source: str = ""
    """For `link` and `copy`: a CWL location as `cwl` gives it, and a path on the same filesystem for a connector."""
    writable: bool = False
    """For `link`: the tool updates the source in place."""
    folder: bool | None = None
    """For `link`: whether the source is a directory, if that is known."""


@dataclass(frozen=True, slots=True)
class Image:
    """A container image and the ways to get it."""

    required: bool
    pull: str | None = None
    load: str | None = None
    import_from: str | None = None
    dockerfile: str | None = None
    image_id: str | None = None
    outdir: str | None = None
    """Where the tool expects its output folder inside the container."""


class Package(NamedTuple):
    name: str
    versions: tuple[str, ...] = ()


@dataclass(slots=True)
class Command:
    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    """With HOME and TMPDIR. The location adds PATH, unless it is set here."""
    stdin: str | None = None
    """An absolute path."""
    stdout: str | None = None
    """Relative to the output folder, like `stderr`. None sends the stream to the attempt's log."""
    stderr: str | None = None
    staging: list[Staged] = field(default_factory=list)
    wanted: Sequence[str] = ()
    """Glob patterns, relative to the output folder, of likely outputs: a connector may hash them in advance."""
    wanted_contents: Sequence[str] = ()
    """Likewise, of the small files that will be read."""
    resources: Resources = Resources()
    packages: Sequence[Package] = ()
    network: bool = True
    secrets: Sequence[str] = ()
    """Texts that may occur in the fields above, and must not stay in any file that outlives the job."""
    cleanup: Sequence[str] = ()
    """An argv to run where the job ran after it was killed, for what is outside its process tree: a container."""
    exit_meanings: Mapping[int, str] = field(default_factory=dict)
    """What a wrapper around the tool means by some exit codes, for the failure message."""
