"""The interface between the engine and the places where jobs run."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

from streamflow.core.command import Command, Resources, Staged
from streamflow.core.data import Filesystem, Node
from streamflow.core.errors import JobLostError, Source
from streamflow.core.plugins import Plugin, PluginSettings


@dataclass(frozen=True, slots=True)
class Target:
    """Where a binding sends a step or a port."""

    deployment: str
    service: str | None = None
    workdir: str | None = None
    locations: int = 1


@dataclass(frozen=True, slots=True)
class DeploymentSettings:
    """One entry of `deployments`, checked and in its one normal spelling."""

    name: str
    type: str
    config: Mapping[str, Any] = field(default_factory=dict)
    """With the schema's defaults filled in, and the runner's paths absolute. A service's `file` has been read into
    its `template`."""
    workdir: str | None = None
    wraps: Target | None = None
    external: bool = False
    lazy: bool = True
    scheduling_policy: PluginSettings | None = None
    source: Source | None = None


@dataclass(frozen=True, slots=True)
class DeploymentContext:
    """What a connector may know of the run that it serves."""

    run_id: str
    """Unique, the same after a resume, and fit to name or label containers and releases: `[a-z0-9-]`."""
    local_workdir: str
    cores: float | None = None
    """The user's cap on this machine's cores; `memory` likewise, in MiB."""
    memory: int | None = None
    visiting: bool = False
    """A command such as `logs` only wants to reach what is there, while the run may be alive. `start` then creates
    and restarts nothing, and makes do with the locations that answer; `stop` removes nothing."""


@dataclass(eq=False, slots=True)
class Location:
    """One place with a capacity of its own: a host, a container, a queue.

    Locations of different services that have the same name share that capacity.
    """

    name: str
    """Unique in the run and stable across runs: the deployment's name, then `/node` if it can have several."""
    connector: Connector
    filesystem: Filesystem
    hostname: str
    workdir: str
    """The work folder when streamflow.yml names none."""
    service: str | None = None
    cores: float | None = None
    """None, here and in `memory` (MiB), where someone else does the packing, as on a queue."""
    memory: int | None = None
    max_jobs: int | None = None
    tmpdir: str | None = None
    """Node-local scratch under which each attempt gets its TMPDIR, instead of in its own folder."""


@dataclass(eq=False, slots=True)
class Attempt:
    """One execution of a job. Its folder holds `out/` (the working directory), `in/`, `stdout.log`, `stderr.log`."""

    id: str
    """Unique across all runs, of the letters `[a-z0-9-]`: the tag by which it is adopted or killed."""
    job: str
    step: str
    location: Location
    folder: str
    tmpdir: str
    """The connector creates it, and removes it when the tool has ended."""
    command: Command
    exhausted: Sequence[str] = ()
    """The resources (`memory`, `time`) that earlier attempts ran out of, once for each time it happened."""
    report: Callable[[str, str | None], None] = lambda state, queue_id: None
    """A queue calls this with `queued` and `running`, and its own id of the job."""
    shared: Sequence[Sequence[Staged]] = ()
    """Large inputs staged earlier for many jobs, each as the same list every time: a container mounts them."""

    @property
    def outdir(self) -> str:
        return f"{self.folder}/out"


class JobFiles(Protocol):
    """A finished attempt's files. A remote connector answers from the job's manifest where it can."""

    async def names(self, path: str) -> list[str] | None:
        """The entries of a folder, or None if `path` is not a folder."""

    async def resolve(self, paths: Sequence[str]) -> list[str | None]:
        """The real path of each, or None where it is missing or a dangling link."""

    async def describe(self, path: str) -> Node:
        """The hashed tree at a real path."""

    async def read(self, path: str, limit: int) -> bytes:
        """The first `limit` bytes."""


@dataclass(slots=True)
class Outcome:
    """How a tool ended."""

    exit_code: int
    """Negative for a signal."""
    files: JobFiles
    reason: str | None = None
    """Set when something else ended the tool, which is then a failure whatever its exit code: `TIMEOUT in job 12`."""
    exhausted: Literal["memory", "time"] | None = None
    peak_memory: int | None = None
    """In bytes, where the location can tell."""


class Connector(Plugin, ABC):
    """One deployment. The constructor does no I/O."""

    outlives_runner: ClassVar[bool] = True
    """Jobs go on when the runner dies, and a resumed run can adopt them."""
    contained: ClassVar[bool] = False
    """Its locations are containers that the user chose, which stand in for the image that a tool names."""
    volatile: bool = False
    """Undeploying destroys the filesystems that it does not share with `inner`, so no later run looks there."""
    created_nothing: bool = False
    """After a `start` that failed so early, there is nothing to undeploy."""

    def __init__(self, settings: DeploymentSettings, context: DeploymentContext, inner: Location | None) -> None:
        """`inner` is the first location of what `wraps` names, already started, or None if there is no `wraps`."""
        self.settings = settings
        self.context = context
        self.inner = inner

    @abstractmethod
    async def start(self) -> None:
        """Connect or deploy, taking over whatever an earlier runner of the same run left. Raises LocationError."""

    @abstractmethod
    async def stop(self, *, undeploy: bool) -> None:
        """Let go, also after a failed `start`. `undeploy` is false when jobs are left running for a resume."""

    @abstractmethod
    async def locations(self, service: str | None) -> Sequence[Location]:
        """The same objects on every call."""

    @abstractmethod
    async def run(self, attempt: Attempt) -> Outcome:
        """Create the attempt's folders, stage, execute within the time limit, and wait.

        A missing source or a full disk in staging raises TransferError. A lost connection is mended here, and only
        raises LocationError when the deployment's patience has run out. Cancelling this call stops the waiting and
        nothing else: see `kill`.
        """

    @abstractmethod
    async def kill(self, attempt: Attempt) -> None:
        """End the attempt's whole process tree, whichever runner started it. Harmless if it is not running.

        Raises LocationError, within seconds, if it may still be running.
        """

    async def adopt(self, attempt: Attempt) -> Outcome:
        """Wait for an attempt that an earlier runner started. Raises JobLostError if it is dead or never began."""
        raise JobLostError("the job did not outlive its runner")

    async def sweep(self, folder: str) -> None:
        """End whatever a dead runner left running beneath `folder`, where jobs cannot be adopted."""

    async def revive(self, location: Location) -> None:
        """Try once to get a lost location back: reconnect, restart, or find its replacement. Raises LocationError."""

    async def find_program(self, location: Location, name: str, env: Mapping[str, str]) -> str | None:
        """The file that a bare job would execute for `name`, or None if it cannot be told."""
        return None

    def granted(self, location: Location, resources: Resources) -> Resources:
        """What a job that states `resources` really gets, where a service overrides the document."""
        return resources
