import pytest

from tests.services import require
from tests.services.sshd import PROGRAMS, Sshd
from tests.support.project import Project
from tests.support.workflows import Lab


def pytest_addoption(parser):
    parser.addoption("--everything", action="store_true", help="also run the slow tests marked `everything`")


def pytest_configure(config):
    config.addinivalue_line("markers", "everything: too slow for every run; needs --everything")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--everything"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("everything")])
        items[:] = [item for item in items if not item.get_closest_marker("everything")]


@pytest.fixture
def project(tmp_path):
    """An empty folder in which to write a workflow and run the commands on it."""
    project = Project(tmp_path / "project")
    yield project
    project.close()


@pytest.fixture
def lab(tmp_path):
    """Builds tools that count their executions, in the folder that every host sees."""
    return Lab(tmp_path / "shared")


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
