"""The `streamflow` command."""

from __future__ import annotations

import argparse
import sys
from importlib import import_module

from streamflow import __version__
from streamflow.cli.terminal import guarded
from streamflow.core.errors import UsageError, suggest

COMMANDS = {
    "run": ("running", "run", "Run the workflows of a streamflow.yml."),
    "resume": ("running", "resume", "Continue a run that was interrupted, was cancelled or failed."),
    "rerun": (
        "running",
        "rerun",
        "Run a past run's code and inputs again, or with --recover only what did not succeed.",
    ),
    "fork": ("running", "fork", "Run again with new code or inputs, reusing all that they do not affect."),
    "check": ("check", "check", "Connect to each deployment, and show where every step will run."),
    "list": ("records", "list_runs", "List the recorded runs."),
    "status": ("records", "status", "Show a run's steps and jobs."),
    "logs": ("logs", "logs", "Show what a run's jobs printed."),
    "cancel": ("records", "cancel", "Stop a live run, and its jobs."),
    "report": ("reports", "report", "Write a report of runs, as HTML, CSV or JSON."),
    "prov": ("reports", "prov", "Write a run's provenance, as a Workflow Run RO-Crate."),
    "clean": ("clean", "clean", "Free the space that runs hold on locations and in checkpoints."),
    "init": ("init", "init", "Write a streamflow.yml and an inputs template for a CWL workflow."),
    "schema": ("extensions", "schema", "Print the JSON Schema of streamflow.yml."),
    "ext": ("extensions", "ext", "List or describe the installed extensions."),
    "plugin": ("extensions", "plugin", "List or describe the installed plugins."),
    "version": ("main", "version", "Print the version."),
}
"""By name: the module in this package, its function, and a summary. Only the chosen module is imported."""


def version(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.parse_args(argv)
    print(f"streamflow {__version__}")
    return 0


def _dispatch(argv: list[str]) -> int:
    if not argv or argv[0] in ("-h", "--help"):
        rows = "\n".join(f"  {name:<9} {summary}" for name, (_, _, summary) in COMMANDS.items())
        print(f"usage: streamflow COMMAND [--help]\n\n{rows}", file=sys.stdout if argv else sys.stderr)
        return 0 if argv else UsageError.exit_code
    name = "version" if argv[0] == "--version" else argv[0]
    if name not in COMMANDS:
        raise UsageError(f"there is no command '{name}'", hint=suggest(name, COMMANDS))
    module, function, summary = COMMANDS[name]
    parser = argparse.ArgumentParser(prog=f"streamflow {name}", description=summary, allow_abbrev=False)
    code: int = getattr(import_module(f"streamflow.cli.{module}"), function)(parser, argv[1:])
    return code


def main(argv: list[str] | None = None) -> int:
    return guarded(_dispatch, argv)
