"""A record names files by absolute path. If its project has been moved since, they are read as they lie now."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any

from streamflow.core.data import to_uri


class Moves:
    """The folders that a run's project has had."""

    def __init__(self, folder: str, inside: str = "", homes: Sequence[str] = ()) -> None:
        """`folder` holds the record, and lies at the path `inside` in its project."""
        self.home = folder.removesuffix(inside) if inside and folder.endswith(inside) else None
        self._inside, self._homes = inside, homes
        others = {old: os.path.isdir(old + inside) for old in homes if old != self.home}
        self.left = [old for old, remains in others.items() if self.home and not remains]
        copied = (old + inside for old, remains in others.items() if remains)
        self.original = next((other for other in copied if not os.path.samefile(other, folder)), None)
        """The record that this one is a copy of. It names that one's files, which are still there."""
        # The present home is among them, and the longest comes first, since one may lie in another.
        self._known = sorted([*self.left, self.home], key=len, reverse=True) if self.left and self.home else []

    @staticmethod
    def begin(folder: str, project: str) -> Moves:
        """Records that are kept outside their project do not move with it."""
        return Moves(
            folder, folder.removeprefix(project if folder.startswith(f"{project}/") else os.path.dirname(folder))
        )

    def dump(self) -> dict[str, Any]:
        return {"inside": self._inside, "homes": sorted({*self._homes, self.home or ""} - {""})}

    def path(self, path: str) -> str:
        old = next((old for old in self._known if f"{path}/".startswith(f"{old}/")), None)
        return f"{self.home}{path.removeprefix(old)}" if old else path

    def rows(self, rows: list[Any]) -> list[Any]:
        """With their local URIs and job folders moved. Other text that resembles a path may be a user's value."""
        if not (self.left and self.home):
            return rows
        pattern = re.compile(f'(?:{"|".join(re.escape(to_uri(old)) for old in self._known)})(?=[/"]|$)')
        home, work = to_uri(self.home), tuple(f"{old}/.streamflow/work/" for old in self.left)

        def move(text: str) -> str:
            return self.path(text) if text.startswith(work) else pattern.sub(home, text)

        return [tuple(move(cell) if isinstance(cell, str) else cell for cell in row) for row in rows]
