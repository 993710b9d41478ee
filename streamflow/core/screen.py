"""Taking turns on the terminal, between a live view and questions to the user."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

turn = threading.Lock()
"""Held while a question is open. A view draws only if it can take this at once."""
erasers: list[Callable[[], None]] = []
"""Each takes a view off the screen."""


@contextmanager
def asking() -> Iterator[None]:
    """Have the terminal to oneself. It blocks while another question is open, so enter it from a thread."""
    with turn:
        for erase in list(erasers):
            erase()
        yield
