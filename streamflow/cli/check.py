"""`streamflow check`."""

from __future__ import annotations

import argparse
import asyncio

from streamflow.cli.terminal import logger, size, table
from streamflow.core.deployment import Target
from streamflow.cwl.model import ExpressionTool
from streamflow.engine.plan import Node
from streamflow.runs import check as checking
from streamflow.runs import verbs
from streamflow.runs.options import Options


def check(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("file", nargs="?", metavar="FILE", help="a streamflow.yml (default: this folder's)")
    launches = verbs.run(Options(file=parser.parse_args(argv).file))
    findings = asyncio.run(checking.check(launches))
    rows: list[tuple[object, ...]] = [("TARGET", "LOCATION", "CAPACITY", "WORK FOLDER", "FREE", "STATE")]
    for target, location, workdir, free, error in findings:
        capacity = location and [
            location.cores and f"{location.cores:g} cores",
            location.memory and size(location.memory * 2**20),
            location.max_jobs and f"{location.max_jobs} jobs",
        ]
        cells = (location and location.name, ", ".join(map(str, filter(None, capacity or ()))), workdir)
        space = "" if free is None else size(free)
        rows.append((_name(target), *(cell or "" for cell in cells), space, "FAILED" if error else "ok"))
    print(table(rows))
    for launch in launches:
        steps = [(leaf.path, _placement(leaf)) for leaf in launch.code.root.leaves]
        print(f"\n{table([(f'STEP OF {launch.header.workflow}', 'RUNS ON'), *steps])}")
    errors = [finding.error for finding in findings if finding.error]
    for text in dict.fromkeys(map(str, errors)):
        logger.error("%s", text)
    return errors[0].exit_code if errors else 0


def _name(target: Target) -> str:
    return target.deployment + (f"/{target.service}" if target.service else "")


def _placement(leaf: Node) -> str:
    if isinstance(leaf.process, ExpressionTool):
        return "the runner (it is an expression)"
    targets = [_name(t) + (f" ({t.locations} locations)" if t.locations > 1 else "") for t in leaf.binding.targets]
    filters = ", ".join(each.type for each in leaf.binding.filters)
    return " or ".join(targets) + (f", filtered by {filters}" if filters else "")
