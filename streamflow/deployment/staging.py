"""Rules about staged entries that hold on every kind of location."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from glob import escape

from streamflow.core.command import Command, Staged
from streamflow.core.deployment import Attempt
from streamflow.deployment.quoting import quote

_ESCAPED = re.compile(r"[^ -~]|['\"\\]")
_LONGEST_SCRIPT = 32_000
"""In characters, each of up to four bytes. Linux caps one argument at 128 KiB."""


def shortened(attempt: Attempt) -> tuple[Sequence[str], Sequence[Staged]]:
    """The argv and staging of an attempt, with an over-long `sh -c` text moved into a file."""
    argv, staging = attempt.command.argv, attempt.command.staging
    if len(argv) < 3 or len(argv[2]) <= _LONGEST_SCRIPT or argv[1] != "-c" or not argv[0].endswith("sh"):
        return argv, staging
    script = f"{attempt.folder}/command.sh"
    return [argv[0], "-c", f". {quote(script)}", *argv[3:]], [*staging, Staged("text", script, argv[2])]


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


def holds(text: str, secret: str) -> bool:
    """Also where the secret has been quoted for a shell or for JSON."""
    pieces = [piece for piece in _ESCAPED.split(secret) if piece]
    return all(piece in text for piece in pieces or [secret])


def used_secrets(command: Command) -> list[str]:
    """A host never sees the run's other secrets."""
    if not command.secrets:
        return []
    text = "\n".join([*command.argv, *command.env.values(), *(entry.source for entry in command.staging)])
    return [secret for secret in command.secrets if holds(text, secret)]


def secret_files(attempt: Attempt) -> list[str]:
    """The staged files that hold a secret and must go when the tool ends. A declared output has to stay."""
    command = attempt.command
    return [
        entry.path
        for entry in shortened(attempt)[1]
        if entry.kind == "text"
        and any(holds(entry.source, secret) for secret in command.secrets)
        and not any(fnmatchcase(entry.path, f"{escape(attempt.outdir)}/{wanted}") for wanted in command.wanted)
    ]
