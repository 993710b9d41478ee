import pytest

from streamflow.config.loading import load
from streamflow.core.sources import Sources


@pytest.fixture
def settings_of(project):
    """Loads the text of a streamflow.yml."""
    return lambda text: load(str(project.write("streamflow.yml", text)), Sources())
