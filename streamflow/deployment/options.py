"""Turning the options of a `config` block into the flags of a program."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any


def flags(options: Mapping[str, Any], exceptions: Mapping[str, str | None]) -> list[str]:
    """`cpusPerTask: 2` gives `--cpus-per-task=2`. True gives the bare flag, false nothing, and a list repeats it.

    `exceptions` has the flag of each option that the rule would misspell, and None for those that are not flags.
    A flag of one letter takes its value as a word of its own.
    """
    words: list[str] = []
    for name, given in options.items():
        flag = exceptions.get(name, "--" + re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", name).lower())
        if flag is None:
            continue
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                words.append(flag)
            elif value is not False:
                words += [f"{flag}={value}"] if flag.startswith("--") else [flag, str(value)]
    return words
