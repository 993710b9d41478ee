"""Keeping secret inputs out of records and messages."""

from __future__ import annotations

import hashlib
import json
import logging
import os
from collections.abc import Callable
from typing import Any

from streamflow.core.values import is_entry

_MARK = "\0secret:"


class Secrets(logging.Filter):
    """The secret texts of one run. As a logging filter, it blanks them in every message."""

    def __init__(self, salt: str) -> None:
        super().__init__()
        self.salt = salt
        self._tokens: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self._tokens)

    @property
    def texts(self) -> list[str]:
        """Longest first, so that a secret that contains another is replaced whole."""
        return sorted(self._tokens, key=len, reverse=True)

    def add(self, value: Any) -> None:
        """Treat every text in `value` as secret."""
        if isinstance(value, str) and value and value not in self._tokens and _MARK not in value:
            # A slow hash, because passwords are short enough to guess from a fast one.
            digest = hashlib.scrypt(os.fsencode(value), salt=self.salt.encode(), n=2**14, r=8, p=1, dklen=16)
            self._tokens[value] = f"{_MARK}{digest.hex()}\0"
        elif isinstance(value, (list, dict)) and not is_entry(value):
            for item in value.values() if isinstance(value, dict) else value:
                self.add(item)

    def conceal(self, value: Any) -> Any:
        """`value` with each secret replaced by its salted digest."""
        return _map_texts(value, lambda text: _replace(text, self._tokens)) if self else value

    def reveal(self, value: Any) -> Any:
        """Undo `conceal`, for the secrets that have been given again."""
        if not self:
            return value
        texts = {token: text for text, token in self._tokens.items()}
        return _map_texts(value, lambda text: _replace(text, texts))

    def redact(self, text: str) -> str:
        """`text` fit to show, also where a secret was quoted for a shell, for JSON or by Python."""
        if not self:
            return text
        spellings = (
            spelling
            for secret in self._tokens
            for spelling in (secret, secret.replace("'", "'\"'\"'"), json.dumps(secret)[1:-1], repr(secret)[1:-1])
        )
        return _replace(text, dict.fromkeys(spellings, "(secret)"))

    def filter(self, record: logging.LogRecord) -> bool:
        if self:
            record.msg, record.args = self.redact(record.getMessage()), None
        return True


def is_concealed(value: Any) -> bool:
    return json.dumps(_MARK)[1:-1] in json.dumps(value)


def load_blanked(text: str) -> Any:
    """Recorded JSON, fit to publish: without even the digests of its secrets."""
    import re

    return json.loads(re.sub(r"\\u0000secret:[0-9a-f]+\\u0000", "(secret)", text))


def _replace(text: str, replacements: dict[str, str]) -> str:
    import re

    # One pass, so that a short secret is not found again inside another's replacement.
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(pattern, lambda match: replacements[match[0]], text)


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, (list, tuple)):
        return [_map_texts(item, change) for item in value]
    if isinstance(value, dict):
        return {key: item if key == "class" else _map_texts(item, change) for key, item in value.items()}
    return value
