"""Reading a run's record, also while it is being written."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from streamflow.core.data import to_uri
from streamflow.core.errors import UsageError
from streamflow.core.values import is_entry
from streamflow.store.format import DATABASE, TABLES, VERSION, Row
from streamflow.store.header import Header, Lease
from streamflow.store.moves import Moves

R = TypeVar("R", bound=Row)


class Record:
    """A stored run. It holds no lock between calls, so a slow reader never stalls the runner."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        with self._connect() as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise UsageError(f"{folder} has format version {version}", hint="Upgrade streamflow to read it.")
            facts = dict(database.execute("SELECT name, value FROM facts WHERE name IN ('header', 'lease', 'moves')"))
        self.moves = Moves(folder, **json.loads(facts.get("moves", "{}")))
        self.header = Header(**json.loads(facts["header"]))
        self.header.outdir = self.moves.path(self.header.outdir)
        self.lease = Lease(**json.loads(facts["lease"]))
        if self.header.status == "running" and not self.lease.is_alive():
            self.header.status = "interrupted"

    def refuse_if_copy(self, hint: str) -> None:
        """For whatever would change the run's files, which the original may need."""
        if self.moves.original:
            message = f"run {self.header.name} is a copy of {self.moves.original}, and shares its files"
            raise UsageError(message, hint=hint)

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        # Not read-only: after a crash, the first reader has to roll the journal back.
        uri = f"{to_uri(os.path.join(self.folder, DATABASE))}?mode=rw"
        try:
            with closing(sqlite3.connect(uri, uri=True, timeout=60)) as database:
                yield database
        except sqlite3.Error as error:
            raise UsageError(f"the record in {self.folder} cannot be read: {error}") from error

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        with self._connect() as database:
            return self.moves.rows(database.execute(sql, parameters).fetchall())

    def rows(self, kind: type[R], condition: str = "1", *parameters: Any) -> list[R]:
        """The rows of one table. `condition` is SQL, and may end with ORDER BY or LIMIT."""
        make: Any = kind._make
        return list(map(make, self.query(f"SELECT * FROM {TABLES[kind]} WHERE {condition}", *parameters)))

    def fact(self, name: str, default: Any = None) -> Any:
        found = self.query("SELECT value FROM facts WHERE name = ?", name)
        return json.loads(found[0][0]) if found else default

    def definition(self) -> dict[str, Any]:
        """The fields of `Definition` in `runs`."""
        return self._with_moved(self.fact("definition"), "config", "reference", "settings_file")

    def _with_moved(self, fields: dict[str, Any], *paths: str) -> dict[str, Any]:
        return fields | {name: self.moves.path(fields[name]) for name in paths if fields.get(name)}

    def long_fact(self, name: str) -> Any:
        pieces = self.query("SELECT value FROM facts WHERE name GLOB ? ORDER BY name", f"{name}/*")

        def moved(fields: dict[str, Any]) -> dict[str, Any]:
            return self._with_moved(fields, "path", "dirname") if is_entry(fields) else fields

        decoder = json.JSONDecoder(object_hook=moved if self.moves.left else None)
        # An earlier runner of the run may have left more pieces, after the end.
        return decoder.raw_decode("".join(piece for (piece,) in pieces) or "null")[0]
