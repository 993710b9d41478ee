"""The options of cwltool that `cwl-runner` has no use for, so that scripts written for it still run."""

from __future__ import annotations

import argparse
from typing import Any

from streamflow.cli.terminal import logger
from streamflow.core.errors import UsageError

_HARMLESS = """
    --parallel --enable-ext --fast-parser --non-strict --skip-schemas --disable-js-validation --relax-path-checks
    --compute-checksum --no-compute-checksum --move-outputs --copy-outputs --rm-tmpdir --rm-container --enable-pull
    --no-read-only --doc-cache --no-doc-cache --verbose --no-warnings --timestamps --enable-color --disable-color
"""
"""They ask for what happens anyway, or change only cwltool's own speed and messages."""

_KEEP = "Use `streamflow run`, which keeps the folder of every job."
_ENGINE = "Set the options of the container engine in a streamflow.yml."
_IGNORED = {
    "--cachedir DIR": "`streamflow fork` reuses the jobs of an earlier `streamflow run`.",
    "--enable-dev": "Development versions of CWL are not supported.",
    **dict.fromkeys(("--leave-tmpdir", "--leave-outputs"), _KEEP),
    **dict.fromkeys(("--no-match-user", "--leave-container", "--force-docker-pull"), _ENGINE),
    **dict.fromkeys(("--strict-memory-limit", "--strict-cpu-limit"), "Containers are held to ramMax and coresMax."),
}
"""The outputs are the same without them."""
_REFUSED = {
    "--provenance DIR": "Use `streamflow run`, and then `streamflow prov last`.",
    "--make-template": "Use `streamflow init`.",
    "--default-container IMAGE": "Add a DockerRequirement to the hints of the workflow.",
}


class _Other(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        if self.const in _REFUSED:
            raise UsageError(f"cwltool's {option_string} is not supported", hint=_REFUSED[self.const])
        if self.const in _IGNORED:
            logger.warning("%s has no effect here. %s", option_string, _IGNORED[self.const])


def add(parser: argparse.ArgumentParser) -> None:
    for usage in (*_HARMLESS.split(), *_IGNORED, *_REFUSED):
        option, *values = usage.split()
        parser.add_argument(option, action=_Other, nargs=len(values), const=usage, help=argparse.SUPPRESS)
