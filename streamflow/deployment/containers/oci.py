"""Docker and Podman, which take the same command line."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from streamflow.core.command import Command, Image
from streamflow.core.deployment import Attempt
from streamflow.deployment.containers.client import ClientError
from streamflow.deployment.containers.mounts import Mount
from streamflow.deployment.containers.runtime import Runtime, fingerprint, is_queue, local_path, memory_meanings
from streamflow.deployment.options import flags
from streamflow.deployment.quoting import quote

logger = logging.getLogger("streamflow")

_JOB_LABEL = "streamflow-job-of"
_EXCEPTIONS = {"cpuRTPeriod": "--cpu-rt-period", "cpuRTRuntime": "--cpu-rt-runtime"} | dict.fromkeys(
    ("command", "containerId", "detachKeys", "image", "program", "rm", "sigProxy", "transferBufferSize")
)

# The engine knows why a container was killed only until it is removed. A tool may also lose just one process of a
# pipeline that way, and end well with half its output. Podman 4 tells only by a file in its working folder.
_WATCH_MEMORY = """
cd "$1" && name=$2 && shift 2 || exit
"$@"; code=$?
killed=$("$1" inspect --format '{{.State.OOMKilled}}' "$name" 2>/dev/null)
"$1" rm --force --volumes "$name" >/dev/null 2>&1
[ "$killed" != true ] && [ ! -e oom ] || exit 137
exit $code
"""
# A client that is killed may have asked for a container that the daemon has yet to create.
_REMOVE = 'for pause in 1 0; do [ -z "$("$0" rm --force --volumes "$1" 2>/dev/null)" ] || break; sleep $pause; done'


def run_flags(options: Mapping[str, Any]) -> list[str]:
    return flags(options, _EXCEPTIONS)


class Docker(Runtime):
    programs: ClassVar[Sequence[str]] = ("docker",)
    probe = ("version", "--format", "{{json .Server}}")

    @property
    def _is_podman(self) -> bool:
        """Many systems have Podman answer to the name of Docker."""
        return "containerd" not in self.probed

    async def obtain(self, image: Image) -> str:
        if image.pull:
            for name in (image.image_id, image.pull):
                if name and await self.identify(name):
                    return name
            logger.info("Pulling the image %s on %s", image.pull, self.location.name)
            await self.client.slow("pull", "--quiet", "--", _qualified(image.pull))
            return image.pull
        source = image.load or image.import_from
        if image.dockerfile:
            key = fingerprint(image.dockerfile)
        elif image.image_id and not (source and local_path(source)) and await self.identify(image.image_id):
            return image.image_id
        elif source:
            key = fingerprint(source, "load" if image.load else "import")
        else:
            raise ClientError("the engine does not have it, and DockerRequirement does not say where to get it")
        # Named after what it is made from, because under dockerImageId may be an image made from an older version.
        name = f"localhost/streamflow:{key}"
        if not await self.identify(name):
            logger.info("Making the image %s on %s", image.image_id or name, self.location.name)
            await self._make(image, name)
            if image.image_id:
                await self.client.ask("tag", "--", name, image.image_id)
        return name

    async def identify(self, name: str) -> str | None:
        """The id of an image, if the engine has it."""
        return await self.client.ask("image", "inspect", "--format", "{{.Id}}", "--", name)

    async def _make(self, image: Image, name: str) -> None:
        if image.dockerfile:
            await self.client.slow("build", "--quiet", "--force-rm", "--tag", name, "-", stdin=image.dockerfile)
            return
        async with self.delivered(image.load or image.import_from or "") as path:
            if not image.load:
                await self.client.slow("import", path, name)
                return
            # Podman does not take every compressed archive.
            said = await self.client.slow.script(f"gzip -dcf <{quote(path)} | {quote(*self.client.argv)} load")
        loaded = re.findall(r"^Loaded image[^:]*: ([^\s,]+)", os.fsdecode(said), re.MULTILINE)
        if image.image_id and len(loaded) != 1:
            loaded = [image.image_id]
        if len(loaded) != 1:
            raise ClientError(f"the archive holds {len(loaded)} images: name one in dockerImageId")
        await self.client("tag", "--", loaded[0], name)

    def _identity(self) -> dict[str, Any]:
        """The options under which the files that a tool writes belong to the user."""
        if self._is_podman:
            # SELinux would deny the mounts, unless the user's files were labelled anew.
            rootless = {} if self.user.startswith("0:") else {"userns": "keep-id"}
            return {"user": self.user, "securityOpt": ["label=disable"], **rootless}
        if "rootlesskit" in self.probed:
            return {"user": "0:0"}
        return {"user": self.user, "groupAdd": self.groups.split()}

    async def contain(self, attempt: Attempt, image: str, outdir: str, mounts: Sequence[Mount]) -> Command:
        command, program, name = attempt.command, self.client.argv[0], f"streamflow-{attempt.id}"
        options = {"logDriver": "none", **self._identity(), **self.limits(command.resources)}
        if gpus := command.resources.gpus:
            options |= {"device": "nvidia.com/gpu=all"} if self._is_podman else {"gpus": gpus}
        if size := command.resources.shm_size:
            options["shmSize"] = size
        options |= {**self.options, "workdir": outdir, "name": name, "interactive": bool(command.stdin)}
        if not command.network:
            options["network"] = "none"
        # Given by name alone, a variable takes its value from the client's environment, which other users cannot read.
        hidden = {key: value for key, value in command.env.items() if any(text in value for text in command.secrets)}
        watched = "memory" in options
        argv = [
            *(
                ("sh", "-c", _WATCH_MEMORY, "sh", attempt.folder, name, program, "run")
                if watched
                else (program, "run", "--rm")
            ),
            *run_flags(options),
            f"--label={self._label}",
            *(mount.flag() for mount in mounts),
            *(f"--env={key}" if key in hidden else f"--env={key}={value}" for key, value in command.env.items()),
            *("--", image, *command.argv),
        ]
        meanings = {125: "its container could not be started", 127: "a program was not found in its image"}
        environment = {"HOME": self.environment.get("HOME", "/")} if is_queue(self.location) else self.environment
        return replace(
            command,
            argv=argv,
            env={**environment, "TMPDIR": attempt.tmpdir, **hidden},
            cleanup=["sh", "-c", _REMOVE, program, name],
            exit_meanings=meanings | memory_meanings(options),
        )

    @property
    def _label(self) -> str:
        """One engine may also serve jobs that came by SSH or a queue, which a resume adopts and must not sweep."""
        return f"{_JOB_LABEL}={self.context.run_id}{'' if self.location.connector.outlives_runner else '-local'}"

    async def sweep(self) -> None:
        program, ours = quote(*self.client.argv), quote(f"label={self._label}")
        await self.client.script(
            f"left=$({program} ps --all --quiet --filter {ours}) || exit\n"
            f'[ -z "$left" ] || {program} rm --force --volumes $left || :'
        )


class Podman(Docker):
    programs = ("podman",)
    probe = ("info", "--format", "{{.Version.Version}}")


def _qualified(name: str) -> str:
    """CWL means Docker Hub by a short name. Podman would ask, or search other registries."""
    registry, slash, _ = name.partition("/")
    return name if slash and (registry == "localhost" or "." in registry or ":" in registry) else f"docker.io/{name}"
