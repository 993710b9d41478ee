"""Apptainer, and Singularity of which it is the heir. Their images are files, which are made here and cached."""

from __future__ import annotations

import asyncio
import logging
import os
import posixpath
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from streamflow.core.command import Command, Image, Staged
from streamflow.core.deployment import Attempt, DeploymentContext, Location
from streamflow.deployment.containers.client import ClientError
from streamflow.deployment.containers.mounts import Mount
from streamflow.deployment.containers.oci import Docker, Podman
from streamflow.deployment.containers.runtime import (
    Runtime,
    fingerprint,
    here,
    is_queue,
    memory_meanings,
    title,
)
from streamflow.deployment.options import flags
from streamflow.deployment.quoting import quote

logger = logging.getLogger("streamflow")

_EXCEPTIONS = dict.fromkeys(("cacheDir", "command", "image", "instanceName", "program", "transferBufferSize"))
_FETCHING = ("disableCache", "dockerHost", "noHttps")
_LONGEST_ARGUMENTS = 32_000
_RUNSCRIPT = "/.singularity.d/runscript"

# `mkdir` is the lock, because it is atomic on NFS and Lustre too. Its holder keeps it fresh, and makes the image
# inside it, so that whoever breaks a dead holder's lock also clears away what that left.
_UNDER_LOCK = """
lock=$sif.lock; host=$(uname -n)
mkdir -p "${sif%/*}" || exit
until mkdir "$lock" 2>/dev/null; do
  [ ! -e "$sif" ] || exit 0
  [ -d "$lock" ] || { mkdir "$lock" && break; [ -d "$lock" ] || exit 1; }
  holder=$(cat "$lock/$host" 2>/dev/null)
  if [ -n "$(find "$lock" -prune -mmin +2)" ] || ! { [ -d "/proc/$holder" ] || kill -0 "${holder:-$$}"; }; then
    rm -rf "$lock"
  fi
  sleep 1
done
echo $$ >"$lock/$host"
(while sleep 5 && kill -0 $$; do touch -c "$lock"; done) </dev/null >/dev/null 2>&1 &
trap "kill $!; "'chmod -R u+w "$lock"; rm -rf "$lock"' EXIT
trap 'exit 1' HUP INT TERM
[ -e "$sif" ] || { make "$lock/$$.sif" </dev/null && mv "$lock/$$.sif" "$sif"; }
"""
# The queue names a job's GPUs in a variable that the container's clean environment would lose.
_KEEP_GPUS = '[ -z "$CUDA_VISIBLE_DEVICES" ] || export "$0CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES"; exec "$@"'


def start_flags(options: Mapping[str, Any]) -> list[str]:
    return flags(options, _EXCEPTIONS)


class Apptainer(Runtime):
    programs = ("apptainer", "singularity")
    probe = ("--version",)

    def __init__(self, location: Location, options: Mapping[str, Any], context: DeploymentContext, facts: str) -> None:
        super().__init__(location, options, context, facts)
        usual = self.environment.get("XDG_CACHE_HOME", "~/.cache") + "/streamflow/images"
        cache = options.get("cacheDir") or self.environment.get("CWL_SINGULARITY_CACHE") or usual
        self._cache = self._expanded(cache)
        self._prefix = "APPTAINERENV_" if "apptainer" in self.probed else "SINGULARITYENV_"
        self._with_entry_point: set[str] = set()
        self._can_limit: bool | None = None
        self._testing = asyncio.Lock()

    def _expanded(self, path: str) -> str:
        """A relative path starts at the home folder, as it does for a work folder."""
        return posixpath.join(self.environment.get("HOME", "/"), path.removeprefix("~/"))

    async def obtain(self, image: Image) -> str:
        sif = await self._ready_made(image) or await self._convert(image)
        # Only an image that came from Docker has a run script that treats its arguments as CWL expects.
        if "OCI_ENTRYPOINT='\"" in (await self.client.ask("inspect", "--runscript", sif) or ""):
            self._with_entry_point.add(sif)
        return sif

    async def _existing(self, *paths: str) -> str | None:
        script = f'for path in {quote(*paths)}; do [ ! -e "$path" ] || {{ printf %s "$path"; break; }}; done'
        return os.fsdecode(await self.client.script(script)) or None

    async def _ready_made(self, image: Image) -> str | None:
        """A file or sandbox that the image's name leads to, or one put in the cache under that name."""
        names = [name for name in (image.image_id, image.pull) if name]
        paths = [self._expanded(name) for name in names if name.startswith(("/", "~/"))]
        if image.pull or not (image.dockerfile or image.load or image.import_from):
            paths += [f"{self._cache}/{name.replace('/', '_').removesuffix('.sif')}.sif" for name in names]
        return await self._existing(*paths) if paths else None

    async def _convert(self, image: Image) -> str:
        options = {name: value for name, value in self.options.items() if name in _FETCHING}
        build = quote(*self.client.argv, "--quiet", "build", *start_flags(options)) + ' "$1" '
        if file := sif_file(image):
            return await self._cached(file, "file", 'cp "$source" "$1"')
        if image.pull:
            address = image.pull if "://" in image.pull else f"docker://{image.pull}"
            pull = quote(*self.client.argv, "--quiet", "pull", *start_flags(options)) + f' "$1" {quote(address)}'
            return await self._cached(address, "", pull)
        # The archive's path is part of an address here, in which a colon would end it.
        unpack = 'cd "$lock" && gzip -dcf <"$source" >archive && '
        from_archive = f"{unpack}{build} docker-archive:archive"
        if image.load and not image.dockerfile:
            return await self._cached(image.load, "load", from_archive)
        if image.import_from and not image.dockerfile:
            extract = 'cd "$lock" && mkdir root && tar -xpf "$source" -C root --exclude=dev/?* --exclude=./dev/?*'
            return await self._cached(image.import_from, "import", f"{extract} && {build} root")
        builder = await self._builder()
        name = await builder.obtain(image)
        sif = self._path(title(image), fingerprint(await builder.identify(name) or name))
        if not await self._existing(sif):
            with tempfile.TemporaryDirectory() as scratch:
                await builder.client.slow("save", "--output", f"{scratch}/image.tar", "--", name)
                await self._make(sif, from_archive, f"{scratch}/image.tar")
        return sif

    async def _builder(self) -> Docker:
        """Apptainer cannot read a Dockerfile, and knows nothing of the images that Docker has."""
        for kind in (Docker, Podman):
            try:
                return await kind.find(await here(self.context), {}, self.context)
            except ClientError:
                continue
        raise ClientError(f"it is not in {self._cache}, and making it needs Docker or Podman on this machine")

    def _path(self, name: str, key: str) -> str:
        return f"{self._cache}/{re.sub(r'[^A-Za-z0-9.]+', '-', name.rpartition('/')[2])[:60]}-{key}.sif"

    async def _cached(self, source: str, kind: str, recipe: str) -> str:
        """The image that `recipe` makes. With a `kind`, `source` is a file that has to be brought to the location."""
        sif = self._path(source, fingerprint(source, kind))
        if not await self._existing(sif):
            await self._make(sif, recipe, source if kind else None)
        return sif

    async def _make(self, sif: str, recipe: str, source: str | None) -> None:
        logger.info("Making the image %s on %s", sif, self.location.name)
        script = f"sif={quote(sif)}\nmake() ( {recipe} )\n{_UNDER_LOCK}"
        if source is None:
            await self.client.slow.script(script)
            return
        async with self.delivered(source) as path:
            await self.client.slow.script(f"source={quote(path)}\n{script}")

    async def _limits_work(self, image: str, limits: Mapping[str, Any]) -> bool:
        """They need cgroups that are delegated to the user, and without those the job would not start."""
        async with self._testing:
            if self._can_limit is None:
                trial = await self.client.ask("exec", *start_flags({**limits, **self.options}), image, "true")
                self._can_limit = trial is not None
                if not self._can_limit:
                    logger.warning("Apptainer cannot enforce coresMax and ramMax on %s", self.location.name)
        return self._can_limit

    async def contain(self, attempt: Attempt, image: str, outdir: str, mounts: Sequence[Mount]) -> Command:
        command = attempt.command
        env, argv, staging = dict(command.env), command.argv, command.staging
        home = env.pop("HOME", outdir)
        limits = {} if is_queue(self.location) else self.limits(command.resources)
        options: dict[str, Any] = {
            **(limits if limits and await self._limits_work(image, limits) else {}),
            "nv": bool(command.resources.gpus),
            "workdir": attempt.tmpdir,  # Or else /tmp would be a few MiB of memory.
            **self.options,
            **{"containall": True, "noEval": True, "pwd": outdir, "boot": False, "pidFile": False},
            **({} if command.network else {"net": True, "network": "none"}),
            "home": False if ":" in home else home,
        }
        action = "run" if image in self._with_entry_point or not argv else "exec"
        # Apptainer cuts a home folder at a colon, and hands its arguments on in the environment, where room is short.
        if ":" in home or sum(map(len, argv)) > _LONGEST_ARGUMENTS:
            words = quote(*[_RUNSCRIPT] * (action == "run"), *argv)
            script = Staged("text", f"{attempt.folder}/enter.sh", f"export HOME={quote(home)}\nexec {words}\n")
            action, argv, staging = "exec", ["/bin/sh", script.path], [*staging, script]
        keep_gpus = ("sh", "-c", _KEEP_GPUS, self._prefix) if options["nv"] else ()
        wrapper = [*keep_gpus, *self.client.argv, "--silent", action, *start_flags(options), "--no-mount=home,cwd"]
        # A compute node has an environment of its own.
        own = {} if is_queue(self.location) else self.environment
        return replace(
            command,
            argv=[*wrapper, *(mount.flag() for mount in mounts), image, *argv],
            env={
                **own,
                "HOME": self.environment.get("HOME", "/"),
                "TMPDIR": attempt.tmpdir,
                **{self._prefix + key: value for key, value in env.items()},
            },
            staging=staging,
            exit_meanings={255: "Apptainer or the tool failed", **memory_meanings(options)},
        )


def sif_file(image: Image) -> str | None:
    """The name of the image, if it is a file that only Apptainer can run."""
    names = (name for name in (image.image_id, image.pull) if name and name.endswith(".sif"))
    return next((name for name in names if "://" not in name or name.startswith("file://")), None)
