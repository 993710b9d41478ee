"""The command that shows and frees what runs hold."""

from __future__ import annotations

import argparse
import asyncio
import re

from streamflow.cli import flags
from streamflow.cli.terminal import logger, size, table
from streamflow.runs import cleaning, lookup
from streamflow.runs.cleaning import Report
from streamflow.runs.holdings import Holding
from streamflow.store import catalog

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def _age(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not an age such as 90m, 12h, 30d or 8w")
    return float(match[1]) * _UNITS[match[2]]


def clean(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.epilog = "With no RUN, --older-than or --all, it only shows what each run holds."
    parser.add_argument("runs", nargs="*", metavar="RUN", help="an id, a name (its latest run), or 'last'")
    parser.add_argument("--older-than", type=_age, metavar="AGE", help="the runs that ended this long ago: 12h, 30d")
    parser.add_argument("--all", action="store_true", help="every run that is not alive")
    parser.add_argument("--dry-run", action="store_true", help="show what would be freed, and change nothing")
    parser.add_argument("--forget", action="store_true", help="delete the runs' records too")
    flags.add_file(parser)
    arguments = parser.parse_intermixed_args(argv)
    ways = bool(arguments.runs) + (arguments.older_than is not None) + arguments.all
    if ways > 1 or (arguments.forget and not ways):
        parser.error("choose the runs in one way: by RUN, with --older-than, or with --all")
    folder = lookup.records_folder(arguments.file)
    named = [catalog.find(folder, reference).header.id for reference in arguments.runs]
    records = cleaning.read_all(folder)
    if not ways:
        report = asyncio.run(cleaning.survey(records))
        _show_held(report)
    else:
        chosen = [records[name] for name in dict.fromkeys(named)]
        chosen = chosen or cleaning.older_than(records, arguments.older_than or 0)
        report = asyncio.run(cleaning.clean(records, chosen, dry_run=arguments.dry_run, forget=arguments.forget))
        _show_freed(report, len(chosen), dry_run=arguments.dry_run, forget=arguments.forget)
    errors = {error.summary: error for error in (*report.errors, *(h.error for h in report.holdings)) if error}
    for error in errors.values():
        logger.error("%s", error)
    return max((error.exit_code for error in errors.values()), default=0)


def _place(holding: Holding) -> tuple[str, ...]:
    header = holding.record.header
    return header.id, header.name, header.status, "checkpoints" if holding.is_checkpoints else holding.location


def _amount(holding: Holding) -> str:
    return "?" if holding.error else size(holding.doomed_bytes) if holding.disk else "its deployment"


def _show_held(report: Report) -> None:
    if rows := [(*_place(each), _amount(each), each.folder) for each in report.holdings if each.exists or each.error]:
        print(table([("ID", "NAME", "STATUS", "LOCATION", "HOLDS", "FOLDER"), *rows]))
        total = size(sum(holding.doomed_bytes for holding in report.holdings))
        print(f"{total} in all. Nothing was removed: name the runs to clean, or use --older-than or --all.")
    else:
        print("No run holds anything.")


def _show_freed(report: Report, chosen: int, *, dry_run: bool, forget: bool) -> None:
    rows = []
    for holding in report.holdings:
        if holding.exists or holding.error:
            kept = f"{size(holding.kept_bytes)} for {', '.join(holding.kept_for)}" if holding.kept_bytes else ""
            rows.append((*_place(holding), _amount(holding), "all, for now" if holding.error else kept))
    if rows:
        print(table([("ID", "NAME", "STATUS", "LOCATION", "TO FREE" if dry_run else "FREED", "KEPT"), *rows]))
    total = size(sum(holding.doomed_bytes for holding in report.holdings))
    print(f"{'Would free' if dry_run else 'Freed'} {total} of {chosen} run{'s' * (chosen != 1)}.")
    if forget:
        staying = chosen - len(report.emptied)
        why = f" The record of {staying} stays, as long as any of their files do." if staying else ""
        print(f"{'Would forget' if dry_run else 'Forgot'} {len(report.emptied)}.{why}")
