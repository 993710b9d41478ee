"""What Docker, Podman and Apptainer have in common as wrappers of a job."""

from __future__ import annotations

import asyncio
import hashlib
import logging
import os
import re
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

from streamflow.core.command import Command, Image, Resources
from streamflow.core.data import LOCAL, from_uri
from streamflow.core.deployment import Attempt, DeploymentContext, DeploymentSettings, Location
from streamflow.core.errors import RefusedError
from streamflow.deployment.containers.client import Client, ClientError
from streamflow.deployment.containers.mounts import Mount, Mounts
from streamflow.deployment.containers.outdir import with_tidying
from streamflow.deployment.local import LocalConnector
from streamflow.deployment.local_files import LocalFilesystem
from streamflow.deployment.quoting import quote
from streamflow.deployment.staging import shortened
from streamflow.deployment.transfer import copy

logger = logging.getLogger("streamflow")

_CLIENT_VARIABLE = re.compile(
    r"^(HOME|DBUS_SESSION_BUS_ADDRESS|CWL_SINGULARITY_CACHE"
    r"|(?:XDG|DOCKER|CONTAINERS?|PODMAN|APPTAINER|SINGULARITY)_(?!\w*PASSWORD)\w+)=(.*)",
    re.MULTILINE,
)


class Runtime(ABC):
    """A working engine on one location."""

    programs: ClassVar[Sequence[str]]
    probe: ClassVar[Sequence[str]]
    """Arguments with which the client fails unless it is able to run containers."""

    def __init__(self, location: Location, options: Mapping[str, Any], context: DeploymentContext, facts: str) -> None:
        program, self.user, self.groups, self.probed, environment = facts.split("\0")
        self.location = location
        self.options = options
        self.context = context
        self.client = Client(location, [program])
        self.mounts = Mounts(self.client)
        # A job starts with a clean environment, in which the client would find neither its daemon nor its settings.
        self.environment: dict[str, str] = dict(_CLIENT_VARIABLE.findall(environment))

    @classmethod
    async def find(cls, location: Location, options: Mapping[str, Any], context: DeploymentContext) -> Self:
        """Raises ClientError, which says why, if there is none."""
        names = [options["program"]] if "program" in options else cls.programs
        facts = await Client(location).script(
            f'for name in {quote(*names)}; do program=$(command -v "$name") && break; done\n'
            f'[ -n "$program" ] || {{ echo {quote(names[0])} is not installed >&2; exit 1; }}\n'
            'printf "%s\\0%s\\0%s\\0" "$program" "$(id -u):$(id -g)" "$(id -G)"\n'
            f'"$program" {quote(*cls.probe)} </dev/null && printf "\\0" && env'
        )
        return cls(location, options, context, os.fsdecode(facts))

    @abstractmethod
    async def obtain(self, image: Image) -> str:
        """Make the image ready for use, and return what `contain` is to know it by."""

    @abstractmethod
    async def contain(self, attempt: Attempt, image: str, outdir: str, mounts: Sequence[Mount]) -> Command:
        """The attempt's command in a container of its own, working in `outdir`."""

    def limits(self, resources: Resources) -> dict[str, Any]:
        """The stated maxima as options, which every engine spells alike. A minimum is no limit."""
        limits: dict[str, Any] = {}
        if resources.cores_max:
            # Docker refuses a limit above what the host has, and the kernel one below a hundredth.
            limits["cpus"] = f"{max(0.01, min(resources.cores_max, self.location.cores or resources.cores_max)):g}"
        if resources.memory_max and "memory" not in self.options:
            limits["memory"] = limits["memorySwap"] = f"{max(resources.memory_max, 6)}m"  # Docker's least
        return limits

    @asynccontextmanager
    async def delivered(self, source: str) -> AsyncIterator[str]:
        """A path on the location to the file at `source`, which is an address or a path on the runner."""
        with tempfile.TemporaryDirectory() as scratch:
            path = local_path(source) or await asyncio.to_thread(_download, source, f"{scratch}/image")
            local, there = LocalFilesystem(), self.location.filesystem
            if not (node := (await local.scan([path]))[0]):
                raise RefusedError(f"the image file {path} does not exist")
            if there.name == LOCAL:
                yield path
                return
            folder = f"{await there.make_folder(self.location.workdir)}/image-{os.urandom(4).hex()}"
            await copy(local, [(path, "image")], there, folder, [node])
            try:
                yield f"{folder}/image"
            finally:
                await there.remove([folder])


@dataclass(frozen=True, slots=True)
class Engine:
    """A runtime with one image ready for use."""

    runtime: Runtime
    image: str
    outdir: str | None = None

    async def wrap(self, attempt: Attempt) -> Command:
        outdir = self.outdir or attempt.outdir
        command, mounts = await self.runtime.mounts.plan(attempt, outdir)
        argv, staging = shortened(replace(attempt, command=command))
        command = replace(command, argv=list(argv), staging=list(staging))
        parents_first = sorted([*mounts, Mount(outdir, attempt.outdir, True)])
        command = await self.runtime.contain(replace(attempt, command=command), self.image, outdir, parents_first)
        return command if outdir == attempt.outdir else with_tidying(command, attempt, outdir, mounts)


async def here(context: DeploymentContext) -> Location:
    return (await LocalConnector(DeploymentSettings(LOCAL, "local"), context, None).locations(None))[0]


def memory_meanings(options: Mapping[str, Any]) -> dict[int, str]:
    """The kernel's SIGKILL, as a shell reports it and as a parent sees it."""
    if "memory" not in options:
        return dict.fromkeys((137, -9), "it was killed, which most often means that its host ran out of memory")
    return dict.fromkeys((137, -9), f"its container ran out of memory, at a limit of {options['memory']}")


def is_queue(location: Location) -> bool:
    return location.cores is None


def title(image: Image) -> str:
    unnamed = "of the dockerFile" if image.dockerfile else "of the DockerRequirement"
    return image.pull or image.image_id or image.load or image.import_from or unnamed


def local_path(source: str) -> str | None:
    """The file on the runner that a `dockerLoad` or `dockerImport` names, unless it is to be downloaded."""
    if urlsplit(source).scheme in ("http", "https"):
        return None
    return from_uri(source)[1] if source.startswith("file://") else os.path.abspath(source)


def fingerprint(source: str, kind: str = "") -> str:
    """Names what is made from a text, an address or a file. A file that has changed gives another name."""
    if kind and (path := local_path(source)) and os.path.exists(path):
        status = os.stat(path)
        source = f"{path}\0{status.st_size}\0{status.st_mtime_ns}"
    return hashlib.sha256(os.fsencode(f"{kind}\0{source}")).hexdigest()[:24]


def _download(address: str, path: str) -> str:
    from http.client import HTTPException
    from urllib.request import urlopen

    logger.info("Downloading %s", address)
    try:
        with urlopen(address, timeout=60) as response, open(path, "wb") as file:
            shutil.copyfileobj(response, file)
            if response.length:
                raise ClientError("the download was cut short")
    except (OSError, HTTPException) as error:
        raise ClientError(str(error)) from error
    return path
