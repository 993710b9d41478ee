"""Meeting DockerRequirement: choosing an engine on a location, and getting each image ready once."""

from __future__ import annotations

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from streamflow.core.command import Image
from streamflow.core.deployment import DeploymentContext, Location
from streamflow.core.errors import RefusedError, UnsupportedError
from streamflow.core.plugins import PluginSettings
from streamflow.deployment.containers.apptainer import Apptainer, sif_file
from streamflow.deployment.containers.client import ClientError
from streamflow.deployment.containers.oci import Docker, Podman
from streamflow.deployment.containers.runtime import Engine, Runtime, is_queue, title

logger = logging.getLogger("streamflow")

T = TypeVar("T")

_RUNTIMES: dict[str, type[Runtime]] = {"docker": Docker, "podman": Podman, "singularity": Apptainer}
_PASSING = re.compile(r"(?i)timeout|timed out|reset by peer|unexpected EOF|bad gateway|service unavailable")
"""How engines and registries word a fault that may be over in a moment."""
_PAUSES = (1, 10, 30)


class Containers:
    """One for each run."""

    def __init__(self, context: DeploymentContext) -> None:
        self._context = context
        self._known: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, asyncio.Lock] = {}
        self._warned: set[str] = set()

    async def engine_for(self, location: Location, image: Image, choice: PluginSettings) -> Engine | None:
        """What runs a tool in `image` there, or None if it is to run bare."""
        if choice.type == "none" and image.required and choice.config.get("refuse_required"):
            raise UnsupportedError(f"the tool requires the image {title(image)}", hint="Leave out --no-container.")
        if choice.type == "none" or location.connector.contained:
            return None
        key = (location.name, image, choice.type, repr(choice.config))
        return await self._once(key, lambda: self._prepare(location, image, choice))

    async def sweep(self, location: Location) -> None:
        """Remove the containers of this run's jobs there, which a runner that died has left."""
        for kind in (Docker, Podman):
            with suppress(ClientError):
                await (await kind.find(location, {}, self._context)).sweep()

    async def _once(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        """The result of `work`, or its refusal, for all who ask. A lost host is no answer, so it is tried again."""
        if key not in self._known:
            async with self._locks.setdefault(key, asyncio.Lock()):
                try:
                    if key not in self._known:
                        self._known[key] = await work()
                except (ClientError, RefusedError) as error:
                    self._known[key] = error
        known: T = self._known[key]
        if isinstance(known, Exception):
            raise known.with_traceback(None)
        return known

    async def _prepare(self, location: Location, image: Image, choice: PluginSettings) -> Engine | None:
        if choice.type == "kubernetes":
            hint = f"Bind the step to a `kubernetes` deployment whose pods run {title(image)}."
            raise UnsupportedError("the type `kubernetes` under `config.docker` is not supported", hint=hint)
        reasons = []
        for name in _candidates(location, image, choice):
            options = {} if choice.type == "default" and name == "singularity" else choice.config
            try:
                runtime = await self._runtime(location, name, options)
            except ClientError as error:
                reasons.append(f"{name}: {error.message.splitlines()[0]}")
                continue
            return await self._engine(runtime, image)
        problem = f"{location.name} has no working container engine ({'; '.join(reasons)})"
        if image.required or choice.type != "default":
            hint = "Install one there, bind the step elsewhere, or give it the type `none` under `config.docker`."
            raise UnsupportedError(f"the tool needs the image {title(image)}, but {problem}", hint=hint)
        if location.name not in self._warned:
            self._warned.add(location.name)
            logger.warning("Tools that only hint at an image run without it: %s", problem)
        return None

    async def _runtime(self, location: Location, name: str, options: Any) -> Runtime:
        key = (location.name, name, repr(options))
        return await self._once(key, lambda: _RUNTIMES[name].find(location, options, self._context))

    async def _engine(self, runtime: Runtime, image: Image) -> Engine:
        try:
            key = (runtime, replace(image, required=True, outdir=None))
            name = await self._once(key, lambda: _obtain(runtime, image))
        except ClientError as error:
            raise RefusedError(f"cannot get the image {title(image)} on {runtime.location.name}: {error}") from None
        return Engine(runtime, name, image.outdir)


async def _obtain(runtime: Runtime, image: Image) -> str:
    for pause in _PAUSES:
        try:
            return await runtime.obtain(image)
        except ClientError as error:
            if not _PASSING.search(error.message):
                raise
            logger.warning("The image %s will be asked for again in %d s: %s", title(image), pause, error.summary)
        await asyncio.sleep(pause)
    return await runtime.obtain(image)


def _candidates(location: Location, image: Image, choice: PluginSettings) -> list[str]:
    if choice.type != "default":
        return [choice.type]
    if sif_file(image):
        return ["singularity"]
    # That a login node has a daemon says nothing about the compute nodes.
    return ["singularity", "podman", "docker"] if is_queue(location) else list(_RUNTIMES)
