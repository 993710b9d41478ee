"""The `cwl-runner` command: CWL's standard interface."""

from __future__ import annotations

import argparse
import os

from streamflow import __version__
from streamflow.cli import cwltool_flags, flags
from streamflow.cli.terminal import guarded


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cwl-runner",
        usage="%(prog)s [OPTIONS] PROCESS [JOB] [--INPUT VALUE ...]",
        description="Run a CWL tool or workflow. Put --help after PROCESS to see its inputs.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"streamflow {__version__}")
    parser.add_argument("--outdir", help="where the outputs go (default: this folder)")
    parser.add_argument("--name", help="a name by which to find the run later")
    parser.add_argument("--streamflow-file", dest="file", help="a streamflow.yml that gives bindings and deployments")
    flags.add_validation(parser)
    engines = parser.add_mutually_exclusive_group()
    for option, engine in (("--no-container", "none"), ("--podman", "podman"), ("--singularity", "singularity")):
        about = "run hinted images bare, and refuse required ones" if engine == "none" else f"run images with {engine}"
        engines.add_argument(option, dest="container", action="store_const", const=engine, help=about)
    parser.add_argument(
        "--preserve-environment", action="append", default=[], metavar="NAME", help="pass this variable on to jobs"
    )
    parser.add_argument("--preserve-entire-environment", action="store_true", help="pass every variable on to jobs")
    parser.add_argument("--eval-timeout", type=float, metavar="SECONDS", help="the time limit of one expression")
    parser.add_argument("--tmpdir-prefix", type=_prefix, metavar="PREFIX", help="of the jobs' temporary folders")
    parser.add_argument(
        "--tmp-outdir-prefix", dest="workdir_prefix", type=_prefix, metavar="PREFIX", help="of the work folder"
    )
    flags.add_limits(parser)
    flags.add_verbosity(parser)
    cwltool_flags.add(parser)
    parser.add_argument("process", metavar="PROCESS", help="a CWL document, perhaps with #ID, or a JOB with cwl:tool")
    about = "a YAML or JSON file of inputs, or - for stdin"
    parser.add_argument("rest", nargs=argparse.REMAINDER, metavar="JOB", help=about).required = False
    return parser


def _prefix(text: str) -> str:
    """Absolute, and still with its final slash if it names a folder."""
    return os.path.abspath(f"{text}x")[:-1]


def _run(argv: list[str]) -> int:
    arguments = _parser().parse_args(argv)
    from streamflow.cli import running
    from streamflow.core.sources import Sources
    from streamflow.cwl.jobfile import read_tool
    from streamflow.cwl.loading import load_all
    from streamflow.runs import verbs

    words = ["/dev/stdin", *arguments.rest[1:]] if arguments.rest[:1] == ["-"] else arguments.rest
    job = words.pop(0) if words and not words[0].startswith("-") else None
    if job is None and (tool := read_tool(arguments.process)):
        arguments.process, job = tool, arguments.process
    if arguments.eval_timeout is not None:
        from streamflow.cwl.javascript import TIME_LIMIT_VARIABLE

        os.environ[TIME_LIMIT_VARIABLE] = str(arguments.eval_timeout)
    # A job has a working folder of its own, as it has a HOME and a TMPDIR.
    entire = os.environ.keys() - {"PWD", "OLDPWD"} if arguments.preserve_entire_environment else ()
    env = {name: os.environ[name] for name in (*entire, *arguments.preserve_environment) if name in os.environ}
    options = running.options_of(arguments, env=env)
    if arguments.validate and not (job or words or options.file):
        # With nothing to run, a packed document needs no main process.
        reference = verbs.absolute(arguments.process)
        load_all(reference, Sources())
        return running.report_valid(reference, strict=arguments.strict)
    launch = verbs.run_process(arguments.process, job, options, [] if running.wants_help(words) else words)
    return running.start([launch], arguments, words)


def main(argv: list[str] | None = None) -> int:
    return guarded(_run, argv)
