"""Telling the user how a live run is going."""

from __future__ import annotations

from streamflow.cli.terminal import logger
from streamflow.runs.control import Progress


async def watch(progress: Progress) -> None:
    if progress.record:
        logger.info("Run %s (%s)", progress.header.name, progress.header.id)
