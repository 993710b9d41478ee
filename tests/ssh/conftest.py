import pytest

from tests.services import require
from tests.services.sshd import PROGRAMS, Sshd


@pytest.fixture
def home(project, tmp_path):
    """The user's home folder on the runner's machine, with an empty `.ssh` and no agent."""
    (tmp_path / "home/.ssh").mkdir(parents=True)
    project.env["HOME"] = str(tmp_path / "home")
    project.env.pop("SSH_AUTH_SOCK", None)
    return tmp_path / "home"


@pytest.fixture
def start_host(tmp_path, home):
    """Starts hosts that see nothing of the test's folder but `shared`."""
    require(*PROGRAMS)
    hosts = []

    def start(name="lab", **options):
        hosts.append(Sshd(tmp_path / name, **options))
        return hosts[-1].start()

    yield start
    for host in hosts:
        host.close()


@pytest.fixture
def host(start_host):
    return start_host()
