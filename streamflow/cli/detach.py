"""`--detach`: leaving the terminal once the run has been accepted."""

from __future__ import annotations

import os
import sys

from streamflow.cli.terminal import handler, logger
from streamflow.runs.control import Progress, Watcher

LOG = "runner.log"


def detach(watch: Watcher) -> Watcher:
    """Returns in a child process. The parent exits when the run begins, or with the child's code if it is refused."""
    sys.stdout.flush()
    wait, accepted = os.pipe()
    if child := os.fork():
        os.close(accepted)
        os._exit(0 if os.read(wait, 1) else os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os.close(wait)
    os.setsid()
    attached = True

    async def leave_and_watch(progress: Progress) -> None:
        nonlocal attached
        if attached and progress.record:
            attached = False
            log = os.path.join(progress.record, LOG)
            print(progress.header.id, flush=True)
            logger.info("Run %s goes on in the background, and logs to %s", progress.header.name, log)
            output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(output, 1)
            os.dup2(output, 2)
            handler.colour = False
            os.write(accepted, b"+")
        await watch(progress)

    return leave_and_watch
