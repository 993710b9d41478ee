"""The command that shows what jobs printed."""

from __future__ import annotations

import argparse
import asyncio
import codecs
import os
import sys
import time

from streamflow.cli import flags
from streamflow.cli.detach import LOG
from streamflow.cli.terminal import logger, printable, size
from streamflow.core.errors import UsageError
from streamflow.runs import lookup, status
from streamflow.runs.logs import STREAMS, Log, Logs, Piece
from streamflow.runs.visits import Visits
from streamflow.store.reader import Record

_MOST_JOBS = 20
_BYTES_OF_ONE = 256 * 1024
_BYTES_OF_SEVERAL = 4 * 1024


def logs(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.epilog = "With no JOB it shows the jobs that failed, or else those that are running, or else all."
    flags.add_run(parser)
    parser.add_argument("job", nargs="?", metavar="JOB", help="a job (/align/3), or a step for all jobs beneath it")
    parser.add_argument("--follow", action="store_true", help="keep printing until the job or the run has ended")
    parser.add_argument("--attempt", type=int, metavar="N", help="an earlier attempt (default: the last)")
    parser.add_argument("--stream", choices=STREAMS, help="only this stream")
    parser.add_argument("--all", action="store_true", help="whole files, not only their ends, and of every job")
    parser.add_argument("--runner", action="store_true", help="what a run with --detach printed itself")
    arguments = parser.parse_intermixed_args(argv)
    if arguments.attempt is not None and (arguments.follow or not arguments.job):
        parser.error("--attempt needs a JOB, and does not go with --follow")
    record = lookup.find(arguments.run, arguments.file)
    if arguments.runner:
        _show_runner(record, follow=arguments.follow)
        return 0
    return asyncio.run(_show_jobs(record, arguments))


class _Printer:
    """Like `tail`, it names the file whenever that changes. A terminal gets no control characters."""

    def __init__(self, run_id: str, bare: str | None = None) -> None:
        """The job named `bare` gets no headings."""
        self.printed = False
        self.errors: dict[str, int] = {}
        self._run_id = run_id
        self._bare = bare
        self._current: Log | None = None
        self._line_is_open = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(self, content: bytes) -> None:
        if content:
            self.printed, self._line_is_open = True, not content.endswith(b"\n")
            if sys.stdout.isatty():
                content = printable(self._decoder.decode(content).replace("\r\n", "\n").replace("\r", "\n")).encode()
            sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()

    def show(self, piece: Piece) -> None:
        log, row = piece.log, piece.log.attempt
        if piece.error:
            if piece.error.summary not in self.errors:
                logger.error("%s", piece.error)
            self.errors[piece.error.summary] = piece.error.exit_code
            if not piece.content or log.offset is not None:
                return
            log.offset = -1
        if log is not self._current or piece.note:
            self._current = log
            facts = [f"attempt {row.number} on {row.location}"]
            facts += [f"in run {log.record.header.name}"] if log.record.header.id != self._run_id else []
            facts += [log.path] if log.redirected else []
            facts += [f"the first {size(piece.skipped)} left out: see --all"] if piece.skipped else []
            heading = f"{log.job} {log.stream} ({', '.join(facts)}){f': {piece.note}' if piece.note else ''}"
            if log.job != self._bare:
                self.write(printable("\n" * self._line_is_open + f"==> {heading} <==\n").encode())
            elif piece.note or piece.skipped:
                logger.warning("%s", heading)
        self.write(piece.content)


async def _show_jobs(record: Record, arguments: argparse.Namespace) -> int:
    named = status.select(record, arguments.job)
    following = arguments.follow and record.header.status == "running"
    shown = named
    if not (arguments.job or arguments.all):
        choices = [named.with_status(record, "failed"), named.with_status(record, "running", "interrupted")]
        shown = next((each for each in choices if each.names(record, 1)), choices[-1] if following else named)
    names = shown.names(record, -1 if arguments.all else _MOST_JOBS + 1)
    if not arguments.all:
        shown = status.Selection().among(names[:_MOST_JOBS])
    limit = None if arguments.all else _BYTES_OF_ONE if len(names) <= 1 else _BYTES_OF_SEVERAL
    printer = _Printer(record.header.id, bare=named.path if arguments.stream else None)
    async with Visits() as visits:
        reader = Logs(record, visits, [arguments.stream] if arguments.stream else STREAMS, limit)
        files, forgotten = reader.of(shown, arguments.attempt)
        if arguments.attempt is not None and not (files or forgotten):
            raise UsageError(f"{arguments.job} has no attempt {arguments.attempt}", hint="See `streamflow status`.")
        async for piece in reader.read(files, patient=following):
            printer.show(piece)
        if following:
            async for piece in reader.follow(named, files):
                printer.show(piece)
            if arguments.job and not printer.printed:  # It may have been reused meanwhile.
                files, forgotten = reader.of(named.among(named.names(record, _MOST_JOBS)))
                async for piece in reader.read(files):
                    printer.show(piece)
    if forgotten:
        logger.warning("%s was reused from a run that has been forgotten, with its logs.", ", ".join(forgotten[:5]))
    elif not (printer.printed or printer.errors):
        logger.info("Nothing was printed." if names or following else "No such job has begun.")
    if len(names) > _MOST_JOBS and not (arguments.all or following):
        logger.info("Only %d jobs were looked at: name a job, or add --all.", _MOST_JOBS)
    if not arguments.job and os.path.exists(f"{record.folder}/{LOG}"):
        logger.info("The runner's own messages: add --runner.")
    return max(printer.errors.values(), default=0)


def _show_runner(record: Record, *, follow: bool) -> None:
    printer = _Printer(record.header.id)
    if not os.path.exists(path := f"{record.folder}/{LOG}"):
        raise UsageError(f"run {record.header.name} was not detached, so its messages went to its terminal")
    with open(path, "rb") as file:
        while True:
            # The runner prints its summary after it has recorded its end.
            alive = follow and Record(record.folder).lease.is_alive()
            while block := file.read(2**20):
                printer.write(block)
            if not alive:
                return
            time.sleep(0.5)
