import pytest

from tests.services import images, require
from tests.services.engines import Apptainer, Docker, Podman

ENGINES = ("docker", "podman", "apptainer")


def _serve(kind):
    require(*kind.programs)
    with kind() as service:
        service.load(images.BUSYBOX, images.STRANGER)
        yield service


@pytest.fixture(scope="session")
def docker_service():
    yield from _serve(Docker)


@pytest.fixture(scope="session")
def podman_service():
    yield from _serve(Podman)


@pytest.fixture(scope="session")
def apptainer_service():
    yield from _serve(Apptainer)


def _use(request, project, name):
    """The project's commands find this engine and no other, and must leave no container in it."""
    service = request.getfixturevalue(f"{name}_service")
    project.env |= service.env
    before = service.containers()
    yield service
    project.close()
    assert service.containers() == before


@pytest.fixture(params=ENGINES)
def engine(request, project):
    yield from _use(request, project, request.param)


@pytest.fixture
def docker(request, project):
    yield from _use(request, project, "docker")


@pytest.fixture
def apptainer(request, project):
    yield from _use(request, project, "apptainer")
