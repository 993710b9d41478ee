"""The one place where text becomes shell words."""

from __future__ import annotations

import re

from streamflow.core.errors import RefusedError

_PLAIN = re.compile(r"/[A-Za-z0-9_./-]*")


def quote(*words: str) -> str:
    """`words` as POSIX shell words, separated by spaces.

    Only plain absolute paths stay bare. `shlex.quote` also leaves `if` and `a=b`, which can start a command.
    """
    text = " ".join(word if _PLAIN.fullmatch(word) else "'" + word.replace("'", "'\\''") + "'" for word in words)
    if "\0" in text:
        raise RefusedError("a file name, argument or environment value holds a NUL character")
    return text
