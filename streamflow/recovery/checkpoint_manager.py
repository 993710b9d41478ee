"""The built-in checkpoint managers."""

from __future__ import annotations

import asyncio
import logging
import os
import shutil
import stat
from collections import deque

from streamflow.core.data import DataLocation
from streamflow.core.errors import ConfigError, StreamFlowError
from streamflow.core.recovery import CheckpointManager, RecoveryContext

logger = logging.getLogger("streamflow")

HOLDS = "holds"
"""A folder with one file for each run, listing the digests that it uses: projects may share a checkpoint folder."""

_CONCURRENT_COPIES = 4


class DummyCheckpointManager(CheckpointManager):
    """Keeps nothing."""

    async def close(self) -> None:
        pass

    def register(self, data_location: DataLocation) -> None:
        pass


class DefaultCheckpointManager(CheckpointManager):
    """Keeps a real copy of each content on this machine, as `checkpoint_dir/ab/abcdef.../name`."""

    def __init__(self, context: RecoveryContext, checkpoint_dir: str | None = None) -> None:
        super().__init__(context)
        try:
            self.checkpoint_dir = checkpoint_dir or _default_folder()
            os.makedirs(self.checkpoint_dir, mode=0o700, exist_ok=True)
            os.makedirs(f"{self.checkpoint_dir}/{HOLDS}", mode=0o700, exist_ok=True)
        except OSError as error:
            hint = "Set checkpointManager.config.checkpoint_dir to a folder where you can write."
            raise ConfigError(f"the checkpoint folder cannot be used: {error}", hint=hint) from error
        self._queue: deque[str] = deque()
        self._offers: dict[str, list[DataLocation]] = {}
        self._kept: set[str] = set()
        self._workers: set[asyncio.Task[None]] = set()

    def register(self, data_location: DataLocation) -> None:
        digest = data_location.digest
        if digest in self._kept:
            return
        if digest not in self._offers:
            self._queue.append(digest)
        self._offers.setdefault(digest, []).append(data_location)
        if self._queue and len(self._workers) < _CONCURRENT_COPIES:
            self._workers.add(asyncio.create_task(self._work()))

    async def close(self) -> None:
        while self._workers:
            await asyncio.gather(*self._workers)

    async def _work(self) -> None:
        try:
            while self._queue:
                digest = self._queue.popleft()
                # If the copy fails, another job that made the same content may still be able to give it.
                for data in self._offers[digest]:
                    try:
                        await self._keep(data)
                    except (StreamFlowError, OSError) as error:
                        logger.warning("No checkpoint of %s on %s: %s", data.path, data.location, error)
                    else:
                        self._kept.add(digest)
                        break
                del self._offers[digest]
        finally:
            self._workers.discard(asyncio.current_task())

    async def _keep(self, data: DataLocation) -> None:
        folder = f"{self.checkpoint_dir}/{data.digest[:2]}/{data.digest}"
        with open(f"{self.checkpoint_dir}/{HOLDS}/{self.context.run_id}", "a") as holds:
            holds.write(f"{data.digest}\n")
        if await self._adopt(data, folder):
            return
        os.makedirs(os.path.dirname(folder), mode=0o700, exist_ok=True)
        try:
            await self.context.copy(data, folder)
        except StreamFlowError:
            if not os.path.exists(folder):  # Otherwise another run has just stored the same content.
                raise
        if not await self._adopt(data, folder):
            raise StreamFlowError("it changed while it was being copied")

    async def _adopt(self, data: DataLocation, folder: str) -> bool:
        """Use what is stored there if it is intact, and else clear it away."""
        if not os.path.exists(folder):
            return False
        for name in os.listdir(folder):
            if await self.context.offer(data, f"{folder}/{name}"):
                return True
        await asyncio.to_thread(shutil.rmtree, folder)
        return False


def _default_folder() -> str:
    """The user's own part of `$TMPDIR/streamflow/checkpoint`, whose upper levels all users share as they do /tmp."""
    import tempfile

    top = os.path.join(tempfile.gettempdir(), "streamflow")
    mine = f"{top}/checkpoint/{os.getuid()}"
    for path, mode in ((top, 0o1777), (f"{top}/checkpoint", 0o1777), (mine, 0o700)):
        try:
            os.mkdir(path, mode)
            os.chmod(path, mode)
        except FileExistsError:
            pass
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            raise PermissionError(f"{path} is not a real folder")
    if os.lstat(mine).st_uid != os.getuid():
        raise PermissionError(f"{mine} belongs to another user")
    return mine
