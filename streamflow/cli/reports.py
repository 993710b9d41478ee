"""`report` and `prov`: files made from the records of runs."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from streamflow.cli import flags
from streamflow.cli.terminal import duration, printable, size
from streamflow.core.errors import StreamFlowError, UsageError
from streamflow.core.sources import Sources
from streamflow.runs import lookup
from streamflow.store import catalog
from streamflow.store.format import SourceRow
from streamflow.store.reader import Record

_FORMATS = ("html", "csv", "json")
_PICTURES = ("pdf", "eps", "png", "jpg", "webp", "svg")


def _add_common(parser: argparse.ArgumentParser, name: str) -> None:
    flags.add_file(parser)
    parser.add_argument("--all", "-a", action="store_true", help="every run with that name, not just the latest")
    parser.add_argument("--name", help=f"of the file to write (default: {name})")
    parser.add_argument("--outdir", default=".", help="where to write it (default: this folder)")


def _find(references: Sequence[str], arguments: argparse.Namespace) -> list[Record]:
    folder = lookup.records_folder(arguments.file)
    records = [catalog.find(folder, reference) for reference in references]
    if arguments.all:
        names = {record.header.name for record in records}
        records = [record for record in catalog.all_runs(folder) if record.header.name in names]
    return list({record.header.id: record for record in records}.values())


def _stem(records: Sequence[Record]) -> str:
    return "-".join({record.header.name: None for record in records})[:100]


@contextmanager
def _writing(folder: str, name: str) -> Iterator[str]:
    """Gives a path to write to. The file takes its name, which is printed, only when it is complete."""
    path = os.path.abspath(os.path.join(folder, name))
    draft = os.path.join(os.path.dirname(path), f".streamflow-{os.urandom(6).hex()}")
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        yield draft
        os.replace(draft, path)
    except OSError as error:
        raise StreamFlowError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            os.unlink(draft)
    print(printable(path))


def report(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("runs", nargs="?", metavar="RUN[,RUN]", help="ids, names, or 'last' (the default)")
    parser.add_argument("--format", nargs="*", default=[], help="any of html (the default), csv and json")
    parser.add_argument("--group-by-step", action="store_true", help="one row a step, in the timeline and the CSV")
    _add_common(parser, "RUN-report, and the format's extension")
    arguments = parser.parse_args(argv)
    formats, by_step = arguments.format, arguments.group_by_step
    if arguments.runs is None and formats[1:] and formats[-1] not in _FORMATS + _PICTURES:
        arguments.runs = formats.pop()  # --format has taken all the words after it.
    for name in formats:
        if name not in _FORMATS:
            hint = "For a picture or a PDF, open the HTML report in a browser and print it."
            raise UsageError(f"a report is html, csv or json, not '{name}'", hint=hint if name in _PICTURES else None)
    records = _find((arguments.runs or "last").split(","), arguments)

    from streamflow.report import activity, page, tables

    activities = [activity.read(record) for record in records]
    stem, extension = os.path.splitext(name := arguments.name or f"{_stem(records)}-report")
    for kind in dict.fromkeys(formats or ["html"]):
        with (
            _writing(arguments.outdir, f"{stem if extension[1:] in _FORMATS else name}.{kind}") as path,
            open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
        ):
            if kind == "html":
                page.write(stream, activities, by_step=by_step, duration=duration, size=size, printable=printable)
            elif kind == "csv":
                tables.write_csv(stream, activities, by_step=by_step)
            else:
                tables.write_json(stream, activities)
    return 0


def prov(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("run", nargs="?", default="last", metavar="RUN", help="an id, a name, or 'last' (the default)")
    parser.add_argument("--type", "-t", choices=["run_crate"], help="the kind of archive, of which there is one")
    parser.add_argument(
        "--add-file",
        action="append",
        default=[],
        metavar="src=PATH[,dst=PATH][,KEY=VALUE...]",
        help="put a file in the archive, with those properties",
    )
    parser.add_argument(
        "--add-property",
        action="append",
        default=[],
        metavar="ID.KEY=VALUE[,...]",
        help=r"set a property to text or JSON: '\./.license=CC-BY-4.0'",
    )
    _add_common(parser, "RUN.crate.zip")
    arguments = parser.parse_args(argv)
    records = _find([arguments.run], arguments)

    from streamflow.report import crate
    from streamflow.runs import snapshot

    def documents(record: Record) -> Sources:
        return snapshot.sources_of(record, record.rows(SourceRow, "kind != 'config'"))

    with _writing(arguments.outdir, arguments.name or f"{_stem(records)}.crate.zip") as path:
        crate.write(path, records, documents, arguments.add_file, arguments.add_property)
    return 0
