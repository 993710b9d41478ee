import subprocess
import sys

import pytest

from tests.support.project import REPOSITORY

MORE = [pytest.param(first, marks=pytest.mark.everything) for first in range(40, 200, 20)]


@pytest.mark.parametrize("first", [0, 20, *MORE])
@pytest.mark.parametrize("scenario", ["faults", "forks"])
def test_property_holds(scenario, first, tmp_path):
    argv = [sys.executable, "-m", "tests.simulation.scenarios", scenario, tmp_path, str(first), "20"]
    result = subprocess.run(argv, cwd=REPOSITORY, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
