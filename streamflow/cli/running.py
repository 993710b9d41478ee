"""The commands that run workflows: run, resume, rerun and fork."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from streamflow.cli import flags, summary
from streamflow.cli.progress import watch
from streamflow.cli.terminal import logger
from streamflow.core.errors import UsageError
from streamflow.runs import arguments as input_options
from streamflow.runs import lookup, session, verbs
from streamflow.runs.control import Control, Watcher
from streamflow.runs.launch import Launch
from streamflow.runs.options import Options


def _add_common(parser: argparse.ArgumentParser, outdir: str | None) -> None:
    """`outdir` describes the default of a new run. A resumed run keeps what it has."""
    if outdir:
        parser.add_argument("--name", help="a name by which to find the run later")
        parser.add_argument("--outdir", help=f"where the outputs go (default: {outdir})")
        flags.add_pairs(parser, "--env", "set a variable in every job")
        flags.add_pairs(parser, "--label", "label the run")
    parser.add_argument("--detach", action="store_true", help="go on in the background, and outlive the terminal")
    flags.add_limits(parser)
    flags.add_verbosity(parser)


def _add_source(parser: argparse.ArgumentParser) -> None:
    _add_common(parser, "a new folder here, named like the run")
    parser.add_argument("--dry-run", action="store_true", help="show what would be reused and what would run, and why")
    parser.add_argument(
        "--force-rerun-action",
        action="append",
        default=[],
        metavar="NAME",
        help="run this job (/align/3), or all beneath this step, even if it could be reused",
    )
    flags.add_run(parser)


def options_of(arguments: argparse.Namespace, **more: Any) -> Options:
    flags.set_verbosity(arguments)
    given = vars(arguments)
    stated = {name: given[name] for name in Options.__dataclass_fields__ if name in given}
    stated.update(env=dict(given.get("env", ())), labels=dict(given.get("label", ())))
    return Options(**stated | more)


def _after_dashes(words: list[str]) -> list[str]:
    return words[1:] if words[:1] == ["--"] else words


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.usage = "%(prog)s [OPTIONS] [FILE] [-- --INPUT VALUE ...]"
    parser.add_argument("file", nargs="?", metavar="FILE", help="a streamflow.yml (default), or a CWL document")
    flags.add_validation(parser)
    _add_common(parser, "this folder")
    split = argv.index("--") if "--" in argv else len(argv)
    arguments, words = parser.parse_args(argv[:split]), argv[split + 1 :]
    launches = verbs.run(options_of(arguments), [] if wants_help(words) else words)
    return start(launches, arguments, words)


def wants_help(words: Sequence[str]) -> bool:
    return list(words[-1:]) in (["--help"], ["-h"])


def start(launches: Sequence[Launch], arguments: argparse.Namespace, words: Sequence[str]) -> int:
    if wants_help(words):
        print("\n".join(input_options.describe(launch.code.process) for launch in launches))
        return 0
    if not arguments.validate:
        return carry_out(launches, arguments)
    for launch in launches:
        session.validate(launch)
        report_valid(launch.definition.reference, strict=arguments.strict)
    return 0


def report_valid(reference: str, *, strict: bool) -> int:
    if strict:
        from streamflow.cwl.reference import validate_with_cwltool

        validate_with_cwltool(reference)
    logger.info("%s is valid.", reference)
    return 0


def carry_out(launches: Sequence[Launch], arguments: argparse.Namespace) -> int:
    watcher: Watcher = watch
    if getattr(arguments, "detach", False) and not launches[0].options.dry_run:
        from streamflow.cli.detach import detach

        if not all(launch.records for launch in launches):
            raise UsageError("--detach needs a record of the run, and the database is ':memory:'")
        watcher = detach(watch)
    for launch in launches:
        ended = session.execute(launch, Control(None if launch.options.dry_run else watcher))
        if launch.options.dry_run:
            print(summary.plan(ended))
        else:
            if ended.outputs is not None:
                _print_outputs(ended.outputs)
            summary.conclude(ended, launch)
        if ended.exit_code:
            return ended.exit_code
    return 0


def _print_outputs(outputs: Mapping[str, Any]) -> None:
    json.dump(outputs, sys.stdout, indent=2 if sys.stdout.isatty() else None)
    print()


def resume(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.usage = "%(prog)s [OPTIONS] RUN [--SECRET VALUE ...]"
    _add_common(parser, None)
    flags.add_run(parser)
    arguments, words = parser.parse_known_args(argv)
    options = options_of(arguments)
    record = lookup.find(arguments.run, options.file)
    if record.header.status == "succeeded":
        logger.info("Run %s has already succeeded. Its outputs went to %s.", record.header.name, record.header.outdir)
        _print_outputs(record.long_fact("outputs"))
        return 0
    return carry_out([verbs.resume(record, options, _after_dashes(words))], arguments)


def rerun(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.usage = "%(prog)s [OPTIONS] RUN [--SECRET VALUE ...]"
    parser.add_argument("--recover", action="store_true", help="reuse what succeeded")
    _add_source(parser)
    arguments, words = parser.parse_known_args(argv)
    options = options_of(arguments)
    record = lookup.find(arguments.run, options.file)
    forced = arguments.force_rerun_action
    launch = verbs.rerun(record, options, _after_dashes(words), recover=arguments.recover, forced=forced)
    return carry_out([launch], arguments)


def fork(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.usage = "%(prog)s [OPTIONS] RUN FILE [--INPUT VALUE ...]"
    parser.epilog = "Put --help after FILE to see the workflow's inputs. One that is left out keeps its value."
    parser.add_argument(
        "--reuse-across-environments",
        action="store_true",
        help="reuse a job even if its tool's Docker, Software or EnvVar requirement changed",
    )
    _add_source(parser)
    parser.add_argument("rest", nargs=argparse.REMAINDER, metavar="FILE", help="a streamflow.yml or a CWL document")
    arguments = parser.parse_args(argv)
    options = options_of(arguments)
    words = arguments.rest
    file = words.pop(0) if words and not words[0].startswith("-") else None
    if file is None and not wants_help(words):
        parser.error("FILE must follow RUN, and options come before RUN")
    record = lookup.find(arguments.run, options.file, file)
    if wants_help(words):
        print(f"{parser.format_help()}\n{input_options.describe(verbs.fork_code(record, file, options)[1].process)}")
        return 0
    return carry_out([verbs.fork(record, file, options, _after_dashes(words), arguments.force_rerun_action)], arguments)
