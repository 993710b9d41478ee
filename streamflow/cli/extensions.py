"""`schema`, `ext` and `plugin`: what can be named in a streamflow.yml, and where it comes from."""

from __future__ import annotations

import argparse
import json
import shutil
import textwrap
from collections.abc import Iterable, Sequence

from streamflow.config import extensions, reference, schemas


def schema(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("version", nargs="?", choices=["v1.0"], metavar="VERSION", help="of the format (only v1.0)")
    parser.add_argument("--pretty", action="store_true", help="indent the JSON")
    arguments = parser.parse_args(argv)
    print(json.dumps(schemas.complete(), indent=2 if arguments.pretty else None))
    return 0


def ext(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    points = f"one of: {', '.join(extensions.POINTS)}"
    actions = parser.add_subparsers(dest="action", required=True)
    listing = actions.add_parser("list", help="list the installed extensions")
    listing.add_argument("--name", "-n", help="only those of this name")
    listing.add_argument("--type", "-t", help=points)
    showing = actions.add_parser("show", help="describe an extension and its options")
    showing.add_argument("type", metavar="TYPE", help=points)
    showing.add_argument("name", metavar="NAME")
    arguments = parser.parse_args(argv)
    if arguments.action == "list":
        _list(found for found in extensions.installed(arguments.type) if arguments.name in (None, found.name))
    else:
        _show(extensions.find(arguments.type, arguments.name))
    return 0


def plugin(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("list", help="list the packages that add extensions")
    actions.add_parser("show", help="list what one package adds").add_argument("name", metavar="NAME")
    arguments = parser.parse_args(argv)
    if arguments.action == "show":
        provided = extensions.provided_by(arguments.name)
        print(f"{provided[0].package} {provided[0].version}\n")
        _list(provided)
    elif packages := extensions.packages():
        rows = [(name, found[0].version, ", ".join(one.name for one in found)) for name, found in packages.items()]
        _table([("PLUGIN", "VERSION", "PROVIDES"), *rows])
    else:
        print("No plugins are installed. `streamflow ext list` shows the built-in extensions.")
    return 0


def _list(found: Iterable[extensions.Extension]) -> None:
    rows = [(one.point, one.name, one.package or "built in", one.implementation) for one in found]
    _table([("TYPE", "NAME", "FROM", "CLASS"), *rows])


def _show(extension: extensions.Extension) -> None:
    bundle = schemas.Bundle(f"{extension.kind}/{extension.name}")
    width = min(shutil.get_terminal_size().columns, 120)
    print(f"{extension.point} {extension.name} ({extension.package or 'built in'})")
    print(textwrap.fill(bundle.root.get("description", ""), width), end="\n\n")
    for option in reference.options(bundle, bundle.root):
        default = option.default if option.default in ("", "required") else f"default {option.default}"
        print(f"{option.name} ({', '.join(filter(None, (option.type, default)))})")
        if option.description:
            print(textwrap.indent(textwrap.fill(option.description, width - 4), "    "))


def _table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
