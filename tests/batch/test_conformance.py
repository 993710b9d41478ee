"""The conformance tests tagged `required`, with every step on Slurm behind a login node."""

import pytest

from tests.batch.support import Run
from tests.conformance import suite
from tests.services import require, sshd

EVERY = 12
"""One case in so many runs by default."""

CASES = [
    pytest.param(*case.values, id=case.id, marks=[pytest.mark.everything] * bool(number % EVERY))
    for number, case in enumerate(suite.cases(tags=["required"]))
]


@pytest.fixture(scope="module")
def login(cluster, tmp_path_factory):
    require(*sshd.PROGRAMS)
    cluster.reset()
    hidden = [path for path in (tmp_path_factory.getbasetemp(), suite.FOLDER) if path.exists()]
    with cluster.login_node(tmp_path_factory.mktemp("conformance") / "login", offline=True, hidden=hidden) as host:
        yield host


@pytest.mark.parametrize("case", CASES)
def test_through_slurm(case, project, cluster, login):
    main = {"type": "cwl", "config": {}, "bindings": [{"step": "/", "target": {"deployment": "cluster"}}]}
    deployments = Run(project, cluster, login).deployments({"pollingInterval": 0.5})
    settings = project.write(
        "streamflow.yml", {"version": "v1.0", "workflows": {"main": main}, "deployments": deployments}
    )
    suite.check(case, project, "--streamflow-file", settings, prefix=cluster.network)
