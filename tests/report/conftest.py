import pytest

from tests.report.workflows import run_with_setbacks
from tests.support.project import Project


@pytest.fixture(scope="session")
def history(tmp_path_factory):
    """A project with the runs of `run_with_setbacks`, and none of the files that defined them."""
    project = Project(tmp_path_factory.mktemp("history") / "project")
    run_with_setbacks(project)
    for name in ("main.cwl", "inputs.yml", "streamflow.yml"):
        (project / name).unlink()
    yield project
    project.close()
