"""Finding and reading what the jobs of a run printed, wherever they ran."""

from __future__ import annotations

import asyncio
import json
import posixpath
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from streamflow.core.data import LOCAL, Filesystem, from_uri
from streamflow.core.deployment import Target
from streamflow.core.errors import StreamFlowError, TransferError
from streamflow.runs.status import Selection, natural
from streamflow.runs.visits import Visits
from streamflow.store import catalog
from streamflow.store.format import AttemptRow, FolderRow
from streamflow.store.reader import Record

STREAMS = ("stdout", "stderr")

_BLOCK = 2**20
_POLL_SECONDS = 0.5


@dataclass(eq=False, slots=True)
class Log:
    """One file to which a stream of an attempt went."""

    job: str
    stream: str
    path: str
    attempt: AttemptRow
    record: Record
    """Of the run that made the attempt, which for a reused job is an earlier one."""
    redirected: bool = False
    offset: int | None = None


class Piece(NamedTuple):
    log: Log
    content: bytes = b""
    skipped: int = 0
    """How many bytes before it were left out."""
    note: str | None = None
    """Why the file is not shown."""
    error: StreamFlowError | None = None


class Logs:
    def __init__(self, record: Record, visits: Visits, streams: Sequence[str], limit: int | None) -> None:
        """Of each file, only the last `limit` bytes are read at first."""
        self._record = record
        self._visits = visits
        self._streams = streams
        self._limit = limit
        self._records: dict[str, Record | None] = {record.header.id: record}
        self._filesystems: dict[tuple[Record, str], Filesystem | None] = {}

    def of(self, selection: Selection, number: int | None = None) -> tuple[list[Log], list[str]]:
        """The logs of each job's last attempt, or attempt `number`; and the reused jobs whose origin is forgotten."""
        logs, forgotten = [], []
        jobs = self._record.query(f"SELECT name, status, origin FROM jobs WHERE {selection.sql}", *selection.parameters)
        for name, status, origin in sorted(jobs, key=lambda job: natural(job[0])):
            run_id, job, wanted = self._record.header.id, name, number
            if status == "reused":
                run_id, _, rest = origin.partition(" ")
                job, _, made_by = rest.rpartition(" ")
                wanted = number or int(made_by)
            if run_id not in self._records:
                self._records[run_id] = catalog.by_id(posixpath.dirname(self._record.folder), run_id)
            if record := self._records[run_id]:
                last = "job = ? AND number = coalesce(?, number) ORDER BY number DESC LIMIT 1"
                logs += [
                    log for row in record.rows(AttemptRow, last, job, wanted) for log in self._files(name, row, record)
                ]
            else:
                forgotten.append(name)
        return logs, forgotten

    def _files(self, job: str, row: AttemptRow, record: Record) -> list[Log]:
        detail, logs = json.loads(row.detail), {}
        for stream in self._streams if row.folder else ():
            # Even when the tool's stream is redirected, a template or a container engine may write here.
            logs[stream] = Log(job, stream, f"{row.folder}/{stream}.log", row, record)
            if name := detail.get(f"{stream}_file"):
                path = posixpath.join(row.folder, "out", name)
                logs[path] = Log(job, stream, path, row, record, redirected=True)
        return list(logs.values())

    async def _filesystem(self, log: Log) -> Filesystem | None:
        row, record = log.attempt, log.record
        if (record, row.location) not in self._filesystems:
            detail = json.loads(row.detail)
            target = Target(detail["deployment"], detail.get("service"))
            folders = record.rows(FolderRow, "purpose = 'work' AND deployment = ?", target.deployment)
            names = {from_uri(folder.uri)[0] for folder in folders}
            # A host or container has a filesystem of its own name, and a queue has that of what it wraps.
            if row.location in (LOCAL, *names) or len(names) == 1:
                name = row.location if row.location in (LOCAL, *names) else names.pop()
                found = await self._visits.filesystem(record, target, name)
            else:
                locations = await self._visits.locations(record, target)
                found = next((each.filesystem for each in locations if each.name == row.location), None)
            self._filesystems[record, row.location] = found
        return self._filesystems[record, row.location]

    async def read(self, logs: Sequence[Log], *, patient: bool = False) -> AsyncIterator[Piece]:
        """What each has gained since it was last read. `patient` says that a missing file may yet appear."""
        groups: dict[tuple[Record, str], list[Log]] = {}
        for log in logs:
            groups.setdefault((log.record, log.attempt.location), []).append(log)
        sizes: dict[Log, int | StreamFlowError] = {}
        for group in groups.values():
            try:
                if filesystem := await self._filesystem(group[0]):
                    nodes = await filesystem.scan([log.path for log in group])
                    sizes |= {log: node.size for log, node in zip(group, nodes, strict=True) if node}
            except StreamFlowError as error:
                sizes |= dict.fromkeys(group, error)
        found = {(log.attempt.id, log.stream) for log in sizes}
        for log in logs:
            size = sizes.get(log)
            if isinstance(size, StreamFlowError):
                yield _recorded(log, "out of reach")._replace(error=size)
            elif size is not None:
                async for piece in self._read(log, size):
                    yield piece
            elif not (patient or log.redirected or (log.attempt.id, log.stream) in found):
                yield _recorded(log, "not begun" if log.attempt.status == "queued" else "no longer there")

    async def _read(self, log: Log, size: int) -> AsyncIterator[Piece]:
        filesystem, skipped = await self._filesystem(log), 0
        assert filesystem
        if log.offset is None:
            log.offset = skipped = max(0, size - self._limit) if self._limit else 0
        while 0 <= log.offset < size:
            try:
                content = await filesystem.read(log.path, min(_BLOCK, size - log.offset), log.offset)
            except TransferError:  # A failed attempt's files are cleared away before the next.
                return
            if not content:
                return
            if self._limit and log.redirected and b"\0" in content:
                log.offset = -1
                yield Piece(log, note="binary data, not shown")
                return
            log.offset += len(content)
            cut = content.find(b"\n", 0, len(content) - 1) + 1 if skipped else 0
            yield Piece(log, content[cut:], skipped and skipped + cut)
            skipped = 0

    async def follow(self, selection: Selection, known: Sequence[Log]) -> AsyncIterator[Piece]:
        """Go on from the `known` logs, taking in each new attempt, until the jobs or the run have ended."""
        watched: dict[str, list[Log]] = {}
        for log in known:
            watched.setdefault(log.attempt.id, []).append(log)
        ended: set[str] = set()
        record, seen, began = self._record, 0, self._record.lease.heartbeat
        changed = f"SELECT attempts.* FROM attempts CROSS JOIN jobs ON job = name WHERE {selection.sql}"
        while True:
            # All is asked before the files are read, so that the last reading comes after the last writing.
            record = Record(record.folder)
            over = record.header.status != "running" or _has_settled(record, selection)
            ((latest,),) = record.query("SELECT coalesce(max(rowid), 0) FROM attempts")
            # A row that is written again gets a new rowid, so only the changes are read.
            rows = record.query(f"{changed} AND attempts.rowid > ?", *selection.parameters, seen)
            for row in map(AttemptRow._make, rows):
                if row.id not in ended and (row.id in watched or not row.ended or row.ended > began):
                    watched.setdefault(row.id, self._files(row.job, row, self._record))
                    ended.update([row.id] if row.ended else ())
            seen = latest
            async for piece in self.read([log for logs in watched.values() for log in logs], patient=True):
                yield piece
            watched = {name: logs for name, logs in watched.items() if name not in ended}
            if over:
                return
            await asyncio.sleep(_POLL_SECONDS)


def _has_settled(record: Record, selection: Selection) -> bool:
    """Whether one job was named, and has ended for good."""
    rows = record.query("SELECT status FROM jobs WHERE name = ?", selection.path)
    return bool(rows) and rows[0][0] in ("succeeded", "reused", "failed", "cancelled")


def _recorded(log: Log, why: str) -> Piece:
    """The record of a failed attempt has the end of its stderr."""
    tail = log.stream == "stderr" and not log.redirected and json.loads(log.attempt.detail).get("stderr")
    return Piece(log, f"{tail}\n".encode(), note=f"{why}; this is its recorded end") if tail else Piece(log, note=why)
