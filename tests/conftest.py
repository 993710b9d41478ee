import pytest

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
    """Builds tools that count their executions."""
    return Lab(tmp_path / "lab")
