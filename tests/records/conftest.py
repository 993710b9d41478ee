import pytest

from tests.records.support import Switches


@pytest.fixture
def switches(tmp_path):
    switches = Switches(tmp_path / "shared")
    yield switches
    for hold in switches.folder.glob("hold-*"):
        hold.unlink()
