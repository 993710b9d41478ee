import pytest

from streamflow.core.sources import Sources
from streamflow.cwl.loading import load
from tests.loading.documents import ECHO, WORKFLOW


@pytest.fixture
def loaded(project):
    """Writes main.cwl and loads it. For tables of cases, where a command for each would be too slow."""
    project.write("echo.cwl", ECHO)
    return lambda document=WORKFLOW: load(str(project.write("main.cwl", document)), Sources())
