"""Options that several commands have."""

from __future__ import annotations

import argparse
import logging
import re

from streamflow.cli.terminal import handler, logger


def add_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--file", "-f", help="the streamflow.yml whose runs are meant (default: this folder's)")


def add_run(parser: argparse.ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("run", metavar="RUN", help="an id, a name (its latest run), or 'last'")


def add_verbosity(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quiet", action="store_true", help="print only warnings, errors and the outputs")
    parser.add_argument("--debug", action="store_true", help="print each job as it starts and ends")
    parser.add_argument("--color", action="store_true", help="use colours even if stderr is not a terminal")


def set_verbosity(arguments: argparse.Namespace) -> None:
    logger.setLevel(logging.DEBUG if arguments.debug else logging.WARNING if arguments.quiet else logging.INFO)
    handler.colour |= arguments.color


def add_validation(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--validate", action="store_true", help="check everything, and run nothing")
    parser.add_argument("--strict", action="store_true", help="with --validate: have cwltool check the CWL too")


def add_limits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cores", type=float, metavar="N", help="use at most N cores of this machine")
    parser.add_argument("--memory", type=_mebibytes, metavar="SIZE", help="and at most this memory: 4096 (MiB), or 4G")
    parser.add_argument(
        "--on-error",
        choices=["stop", "continue", "abort"],
        help="after a failure: let running jobs finish (default), run all that still can, or kill them",
    )


def add_pairs(parser: argparse.ArgumentParser, option: str, about: str) -> None:
    parser.add_argument(option, type=_pair, action="append", default=[], metavar="KEY=VALUE", help=about)


def _pair(text: str) -> tuple[str, str]:
    key, found, value = text.partition("=")
    if not (key and found):
        raise argparse.ArgumentTypeError(f"'{text}' is not KEY=VALUE")
    return key, value


def _mebibytes(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([MGT])i?B?)?", text, re.IGNORECASE)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 4096, 512M or 4G")
    return int(float(match[1]) * 1024 ** "MGT".index((match[2] or "M").upper()))
