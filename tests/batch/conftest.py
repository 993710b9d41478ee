import pytest

from tests.batch.support import Run
from tests.services import require, sshd
from tests.services.slurm import Slurm


@pytest.fixture(scope="package")
def cluster():
    require(*Slurm.programs)
    settings = (
        "PartitionName=short Nodes=ALL MaxTime=1",
        "PartitionName=urgent Nodes=n1 PriorityTier=2",
        "PartitionName=meek Nodes=n1 PreemptMode=CANCEL",
        "PreemptType=preempt/partition_prio",
        "PreemptMode=CANCEL",
        "SelectTypeParameters=CR_Core_Memory",
        "DefMemPerCPU=500",
        "JobAcctGatherType=jobacct_gather/linux",
        "JobAcctGatherParams=OverMemoryKill",
        "JobAcctGatherFrequency=1",
    )
    with Slurm(*settings) as slurm:
        yield slurm


@pytest.fixture
def slurm(cluster):
    """It keeps no accounts, so `sacct` fails."""
    cluster.reset()
    return cluster


@pytest.fixture
def direct(project, slurm):
    """Runs from the login node itself."""
    return Run(project, slurm)


@pytest.fixture
def remote(project, slurm, tmp_path):
    """Runs from another machine, which cannot see the cluster's disk."""
    require(*sshd.PROGRAMS)
    with slurm.login_node(tmp_path / "login", relayed=True) as login:
        yield Run(project, slurm, login)
