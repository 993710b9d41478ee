import pytest

from tests.records.support import Switches
from tests.services import require, sshd


@pytest.fixture
def switches(tmp_path):
    switches = Switches(tmp_path / "shared")
    yield switches
    for hold in switches.folder.glob("hold-*"):
        hold.unlink()


@pytest.fixture
def host(tmp_path):
    require(*sshd.PROGRAMS)
    with sshd.Sshd(tmp_path / "host") as host:
        yield host
