"""What all commands share: logging, errors without tracebacks, and plain formatting."""

from __future__ import annotations

import gc
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from streamflow.core.errors import StreamFlowError

logger = logging.getLogger("streamflow")

_COLOURS = {logging.WARNING: 33, logging.ERROR: 31}


class Handler(logging.Handler):
    """Writes to whatever `sys.stderr` is at the time, because a live view replaces it."""

    def __init__(self) -> None:
        super().__init__()
        self.colour = sys.stderr.isatty() and not os.environ.get("NO_COLOR")

    def emit(self, record: logging.LogRecord) -> None:
        text = printable(self.format(record))
        if record.levelno in _COLOURS:
            label = record.levelname.lower()
            text = f"\x1b[{_COLOURS[record.levelno]}m{label}:\x1b[0m {text}" if self.colour else f"{label}: {text}"
        with suppress(OSError):  # The terminal has been closed.
            print(text, file=sys.stderr, flush=True)


handler = Handler()

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}


def printable(text: str) -> str:
    """Text from tools and files, with no power over the terminal."""
    return text.translate(_CONTROLS).encode(errors="backslashreplace").decode()


def guarded(command: Callable[[list[str]], int], argv: list[str] | None) -> int:
    if argv is None and sys.getfilesystemencoding() != "utf-8":
        # A name or an argument must be the same bytes on every machine, and only a fresh Python can change encoding.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # A run makes many objects that live long and few cycles, so the collector's usual pace is all waste.
    gc.set_threshold(100_000, 10, 100)
    logger.handlers[:], logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    try:
        code = command(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
        return code
    except StreamFlowError as error:
        logger.error("%s", error, exc_info=logger.isEnabledFor(logging.DEBUG))
        return error.exit_code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    finally:
        gc.freeze()  # Spares a last collection of everything at exit.


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[printable(str(cell)).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} TiB"
