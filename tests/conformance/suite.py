"""Runs tests of the CWL conformance suite through `cwl-runner`.

The suite is the folder that CWL_CONFORMANCE names, such as a clone of common-workflow-language/cwl-v1.2.

    @pytest.mark.parametrize("case", suite.cases(tags=["required"]))
    def test_over_ssh(case, project):
        suite.check(case, project, "--streamflow-file", project / "streamflow.yml", prefix=enter_namespace)
"""

import functools
import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.conformance.expectations import NEEDS_IMAGE, NEEDS_INTERNET, REASONS
from tests.support.project import BIN, REPOSITORY

FOLDER = Path(os.environ.get("CWL_CONFORMANCE") or REPOSITORY.parent / "shared/cwl-conformance/v1.2").resolve()

OFFLINE = ("unshare", "--net") if os.geteuid() == 0 else ("unshare", "--net", "--map-current-user")
"""Some documents name web addresses, so they run where there is no network."""


@dataclass(frozen=True)
class Case:
    id: str
    arguments: tuple
    tags: frozenset
    output: object
    should_fail: bool


def _read(index):
    """The cases of an index, following its imports."""
    for item in YAML(typ="safe").load(index):
        if "$import" in item:
            yield from _read(index.parent / item["$import"])
            continue
        output = item.get("output")
        if isinstance(output, dict) and "$import" in output:
            output = YAML(typ="safe").load(index.parent / output["$import"])
        arguments = tuple(f"{index.parent}/{item[key]}" for key in ("tool", "job") if item.get(key))
        name = item.get("label") or item["id"]
        yield Case(str(name), arguments, frozenset(item.get("tags", ())), output, item.get("should_fail", False))


@functools.cache
def _all_cases():
    return [case for index in FOLDER.glob("conformance_test*.yaml") for case in _read(index)]


def cases(*, ids=None, tags=None, without_tags=()):
    """Parameters for pytest: the cases with one of `ids` or `tags` (by default all) that need no internet."""
    if not _all_cases():
        return [pytest.param(None, id="suite-missing")]
    everything = ids is None and tags is None
    return [
        pytest.param(case, id=case.id)
        for case in _all_cases()
        if everything or case.id in (ids or ()) or case.tags.intersection(tags or ())
        if case.id not in NEEDS_INTERNET and case.tags.isdisjoint(without_tags)
    ]


def check(case, project, *options, containers=False, prefix=OFFLINE):
    """Run a case with extra `cwl-runner` options, and assert that it conforms.

    Without `containers`, a case that requires an image must be refused as unsupported. `prefix` is the command that
    `cwl-runner` runs under. It must leave no way to the internet.
    """
    from cwltest.compare import compare

    if case is None:
        reason = f"the CWL conformance suite is not at {FOLDER}: set CWL_CONFORMANCE"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    options = [*options, *([] if containers else ["--no-container"]), "--quiet", f"--outdir={project / 'results'}"]
    # A failed run keeps its folder.
    (scratch := project / "scratch").mkdir(exist_ok=True)
    project.env["TMPDIR"] = str(scratch)
    program, *arguments = [*prefix, BIN / "cwl-runner", *options, *case.arguments]
    result = project.start(*arguments, program=shutil.which(program)).finish(code=None)
    if case.id in NEEDS_IMAGE and not containers:
        assert result.code == 33, result.stderr
    elif case.should_fail:
        assert result.code > 0, f"it should have failed, but gave {result.stdout}"
        assert re.search(REASONS.get(case.id, "error: "), result.stderr), (
            f"it failed for another reason:\n{result.stderr}"
        )
    else:
        assert result.code == 0, result.stderr
        compare(case.output, json.loads(result.stdout))
