"""The conformance suite with every step on a host that cannot see the suite's files."""

import os
import subprocess

import pytest

from tests.conformance import suite
from tests.services import require
from tests.services.sshd import PATH, PROGRAMS, Sshd
from tests.support.project import BIN, wait_until

EVERY = 20
"""One case in so many runs by default."""


@pytest.fixture(scope="module")
def offline():
    """A command prefix that enters a network with only loopback."""
    require(*PROGRAMS, "ip")
    with subprocess.Popen(
        ["unshare", "--net", "sh", "-c", "ip link set lo up; exec cat"], stdin=subprocess.PIPE
    ) as net:
        wait_until(lambda: os.path.basename(os.readlink(f"/proc/{net.pid}/exe")) == "cat")
        yield ["nsenter", "-t", str(net.pid), "-n"]


@pytest.fixture(scope="module")
def remote(tmp_path_factory, offline):
    hidden = [path for path in (tmp_path_factory.getbasetemp(), suite.FOLDER) if path.exists()]
    with Sshd(
        tmp_path_factory.mktemp("conformance") / "lab", hidden=hidden, prefix=offline, env={"PATH": f"{BIN}:{PATH}"}
    ) as host:
        assert host.run(f"ls -A {suite.FOLDER}") == ""
        yield host


CASES = [
    pytest.param(*case.values, id=case.id, marks=[pytest.mark.everything] * bool(number % EVERY))
    for number, case in enumerate(suite.cases())
]


@pytest.mark.parametrize("case", CASES)
def test_over_ssh(case, project, home, remote, offline):
    main = {"type": "cwl", "config": {}, "bindings": [{"step": "/", "target": {"deployment": "lab"}}]}
    settings = {"version": "v1.0", "workflows": {"main": main}, "deployments": {"lab": remote.deployment()}}
    suite.check(case, project, "--streamflow-file", project.write("streamflow.yml", settings), prefix=offline)
