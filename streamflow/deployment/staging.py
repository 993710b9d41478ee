"""Rules about staged entries that hold on every kind of location."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase

from streamflow.core.command import Staged
from streamflow.core.deployment import Attempt


def protect_sources(entries: Sequence[Staged]) -> Sequence[Staged]:
    """Copy a folder that other entries go into: through a link they would land in the original."""
    if len(entries) < 2:
        return entries
    parents: set[str] = set()
    for entry in entries:
        parent = entry.path
        while (parent := parent.rpartition("/")[0]) and parent not in parents:
            parents.add(parent)
    return [
        entry._replace(kind="copy") if entry.kind == "link" and not entry.writable and entry.path in parents else entry
        for entry in entries
    ]


def secret_files(attempt: Attempt) -> list[str]:
    """The staged files that hold a secret and must go when the tool ends. A declared output has to stay."""
    command = attempt.command
    return [
        entry.path
        for entry in command.staging
        if entry.kind == "text"
        and any(secret in entry.source for secret in command.secrets)
        and not any(fnmatchcase(entry.path.removeprefix(f"{attempt.outdir}/"), wanted) for wanted in command.wanted)
    ]
