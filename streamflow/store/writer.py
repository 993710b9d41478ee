"""The one writer of a run's record."""

from __future__ import annotations

import asyncio
import json
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import asdict, replace
from itertools import chain, islice
from typing import Any

from streamflow.core.errors import StreamFlowError, UsageError
from streamflow.store.format import CANCEL_REQUEST, DATABASE, SCHEMA, TABLES, VERSION, FactRow, Row
from streamflow.store.header import HEARTBEAT_SECONDS, Header, Lease

logger = logging.getLogger("streamflow")

_COMMIT_SECONDS = 0.1
_MAX_PARAMETERS = 999
_WORDS_PER_PIECE = 512


def fact(name: str, value: Any) -> FactRow:
    return FactRow(name, json.dumps(value))


def long_fact(name: str, value: Any) -> Iterator[FactRow]:
    """A fact in pieces, for one so long that each copy of its text would count. `Record.long_fact` joins them."""
    words = json.JSONEncoder(separators=(",", ":")).iterencode(value)
    for number, piece in enumerate(iter(lambda: "".join(islice(words, _WORDS_PER_PIECE)), "")):
        yield FactRow(f"{name}/{number:09}", piece)


def make_private_folder(path: str) -> None:
    """Like `os.makedirs`, but the parents that it creates are private too."""
    if not os.path.isdir(parent := os.path.dirname(path)):
        make_private_folder(parent)
    os.makedirs(path, mode=0o700, exist_ok=True)


class Recorder:
    """Takes rows and keeps none: the record of a run that wants no record."""

    folder: str | None = None

    def put(self, row: Row) -> None:
        """Insert or replace a row, soon."""

    async def flush(self) -> None:
        """Wait until all that was put is on disk, if the record has been started."""

    def create(self, header: Header, rows: Iterable[Row]) -> None:
        """Begin the record of a new run."""

    def take_over(self, held: Lease, header: Header) -> None:
        """Continue the record of a run whose runner has gone, unless another has done so since `held` was read."""

    def start(self, stop_run: Callable[[str], None]) -> None:
        """`stop_run` is called, from any thread, with the status that someone else wants this run to end in."""

    def close(self) -> None:
        pass


class DatabaseRecorder(Recorder):
    """Commits in groups from a thread, so that a slow disk never holds up the jobs."""

    folder: str

    def __init__(self, folder: str) -> None:
        """Rows wait in memory until `create` or `take_over`, so a run that is refused leaves no record."""
        self.folder = folder
        self._lease = Lease.take()
        self._pending: list[Row | asyncio.Future[None]] = []
        self._wake = threading.Event()
        self._closing = False
        self._error: Exception | None = None
        self._thread: threading.Thread | None = None

    def create(self, header: Header, rows: Iterable[Row]) -> None:
        # Built under another name, so that a run is never seen, or left by a crash, without its snapshot.
        path = os.path.join(self.folder, f"{DATABASE}.new")
        try:
            make_private_folder(self.folder)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            with closing(_connect(path)) as database:
                database.executescript(f"PRAGMA journal_mode = OFF; BEGIN; PRAGMA user_version = {VERSION}; {SCHEMA}")
                _insert(database, [fact("header", asdict(header)), fact("lease", asdict(self._lease)), *rows])
                database.execute("COMMIT")
            os.rename(path, os.path.join(self.folder, DATABASE))
        except (OSError, sqlite3.Error) as error:
            hint = "Set database.config.connection in streamflow.yml to a place where you can write."
            raise UsageError(f"the run cannot be recorded in {self.folder}: {error}", hint=hint) from error

    def take_over(self, held: Lease, header: Header) -> None:
        lease, self._lease = self._lease, held
        try:
            with closing(_connect(os.path.join(self.folder, DATABASE))) as database:
                if not self._commit(database, [fact("header", asdict(header))], lease):
                    raise UsageError(f"run {header.name} has just been resumed by another process")
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(self.folder, CANCEL_REQUEST))
        except (OSError, sqlite3.Error) as error:
            raise UsageError(f"the record in {self.folder} cannot be written: {error}") from error

    def put(self, row: Row) -> None:
        self._pending.append(row)

    async def flush(self) -> None:
        if not self._thread:
            return
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._pending.append(done)
        self._wake.set()
        await done

    def start(self, stop_run: Callable[[str], None]) -> None:
        self._thread = threading.Thread(target=self._write, args=(stop_run,), name="recorder", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        if self._thread:
            self._thread.join()
        if self._error:
            raise StreamFlowError(f"the end of the run could not be recorded in {self.folder}: {self._error}")

    def _write(self, stop_run: Callable[[str], None]) -> None:
        with closing(_connect(os.path.join(self.folder, DATABASE))) as database:
            self._write_to(database, stop_run)

    def _write_to(self, database: sqlite3.Connection, stop_run: Callable[[str], None]) -> None:
        last = False
        while not last:
            self._wake.wait(_COMMIT_SECONDS)
            self._wake.clear()
            last = self._closing
            if os.path.exists(os.path.join(self.folder, CANCEL_REQUEST)):
                stop_run("cancelled")
            batch = self._pending[:]
            if not batch and time.time() < self._lease.heartbeat + HEARTBEAT_SECONDS:
                continue
            rows = [row for row in batch if isinstance(row, tuple)]
            try:
                if not self._commit(database, rows, replace(self._lease, heartbeat=time.time())):
                    logger.error("This runner was silent for so long that the run was resumed elsewhere.")
                    stop_run("interrupted")
                    return
            except sqlite3.Error as error:
                # The rows stay pending: a full disk often frees up when the job that filled it is cleared away.
                if not self._error:
                    logger.warning("The run's record cannot be written (%s); it will be tried again.", error)
                self._error = error
                continue
            self._error = None
            del self._pending[: len(batch)]
            for waiter in batch:
                if not isinstance(waiter, tuple) and not waiter.done():
                    waiter.get_loop().call_soon_threadsafe(_release, waiter)

    def _commit(self, database: sqlite3.Connection, rows: list[Row], lease: Lease) -> bool:
        """False, with nothing written, if the lease is no longer the one that this writer last saw."""
        with database:
            database.execute("BEGIN IMMEDIATE")
            (held,) = database.execute("SELECT value FROM facts WHERE name = 'lease'").fetchone()
            if json.loads(held)["since"] != self._lease.since:
                return False
            _insert(database, [*rows, fact("lease", asdict(lease))])
        self._lease = lease
        return True


def _release(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def _connect(path: str) -> sqlite3.Connection:
    # The default rollback journal, because WAL needs shared memory, which network filesystems do not give.
    database = sqlite3.connect(path, timeout=60, isolation_level=None)
    database.execute("PRAGMA synchronous = NORMAL")
    return database


def _insert(database: sqlite3.Connection, rows: Iterable[Row]) -> None:
    tables: dict[type, dict[Any, Row]] = {}
    for row in rows:
        table = tables.setdefault(type(row), {})
        table[row[:2] if TABLES[type(row)] == "attempts" else row[0]] = row  # Only a row's last state is written.
    for kind, table in tables.items():
        latest = list(table.values())
        width = len(latest[0])
        # Many rows to a statement: `executemany` would fight the event loop for the GIL once per row.
        for start in range(0, len(latest), _MAX_PARAMETERS // width):
            chunk = latest[start : start + _MAX_PARAMETERS // width]
            places = ",".join([f"({','.join('?' * width)})"] * len(chunk))
            database.execute(f"INSERT OR REPLACE INTO {TABLES[kind]} VALUES {places}", list(chain(*chunk)))
