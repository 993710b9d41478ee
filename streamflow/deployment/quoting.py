"""The one place where text becomes shell words."""

from __future__ import annotations

from streamflow.core.errors import RefusedError


def quote(*words: str) -> str:
    """`words` as POSIX shell words, separated by spaces.

    Always in quotes, unlike `shlex.quote`: a bare `if` or `a=b` would mean something at the start of a command.
    """
    text = " ".join("'" + word.replace("'", "'\\''") + "'" for word in words)
    if "\0" in text:
        raise RefusedError("a file name, argument or environment value holds a NUL character")
    return text
