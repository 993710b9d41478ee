"""The benchmarks still run, and their workloads give the outputs that they expect. No time is judged."""

import subprocess
import sys

import pytest

from benchmarks.rows import ROWS
from tests.support.project import REPOSITORY

QUICK = ("one-job", "reuse")


@pytest.mark.parametrize(
    "row", [pytest.param(row.name, marks=() if row.name in QUICK else pytest.mark.everything) for row in ROWS]
)
def test_a_row_at_a_tiny_size(row):
    argv = [sys.executable, "-m", "benchmarks", "--ours-only", "--scale=0.003", "--repeat=1", row]
    result = subprocess.run(argv, cwd=REPOSITORY, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    if "skipped" in result.stdout:
        pytest.skip(result.stdout.splitlines()[-1])
    assert " MB" in result.stdout
