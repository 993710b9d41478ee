import pytest

from tests import chaos
from tests.services import require
from tests.services.slurm import Slurm


@pytest.fixture(scope="module")
def slurm():
    require(*chaos.PROGRAMS)
    with Slurm() as slurm:
        yield slurm


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.everything) for seed in range(2, 6))])
def test_soak(seed, slurm, tmp_path):
    chaos.soak(seed, tmp_path, slurm)
