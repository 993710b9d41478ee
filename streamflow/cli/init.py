"""`init`: a first streamflow.yml and inputs file for a workflow."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from streamflow.config import starter
from streamflow.core.errors import UsageError
from streamflow.core.sources import Sources
from streamflow.cwl.loading import load
from streamflow.cwl.locations import is_url

_CONFIG, _INPUTS = "streamflow.yml", "inputs.yml"


def init(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("workflow", metavar="WORKFLOW.cwl", help="a path or URL")
    workflow: str = parser.parse_args(argv).workflow
    if os.path.lexists(_CONFIG):
        raise UsageError(f"there is already a {_CONFIG} here", hint="Move it away, or run this in another folder.")
    process = load(workflow if is_url(workflow) else os.path.abspath(workflow), Sources())
    files = {_CONFIG: starter.streamflow_file(process, Path(workflow).stem, workflow, _INPUTS)}
    if not os.path.lexists(_INPUTS):
        files[_INPUTS] = starter.inputs_file(process)
    for name, text in files.items():
        try:
            Path(name).write_text(text, encoding="utf-8")
        except OSError as error:
            raise UsageError(f"cannot write {name}: {error.strerror}") from None
    first = f"Fill in {_INPUTS}" if _INPUTS in files else f"It uses the {_INPUTS} that was here. Check that"
    print(f"Wrote {' and '.join(files)}. {first}, then start the workflow with `streamflow run`.", file=sys.stderr)
    return 0
