"""The CWL conformance suite with real engines. Its images are stand-ins, made of this machine's programs."""

from pathlib import Path

import pytest

from tests.conformance import suite
from tests.conformance.expectations import NEEDS_IMAGE
from tests.services import images

FLAGS = {"docker": (), "podman": ("--podman",), "singularity": ("--singularity",)}
USUAL = suite.cases(ids=NEEDS_IMAGE, tags=["docker"])


@pytest.fixture(scope="module")
def loaded():
    return set()


@pytest.fixture
def check(project, engine, loaded):
    if engine not in loaded:
        engine.load(*images.CONFORMANCE)
        loaded.add(engine)
    return lambda case: suite.check(case, project, *FLAGS[engine.name], containers=True)


@pytest.mark.parametrize("engine", ["docker"], indirect=True)
@pytest.mark.parametrize("case", USUAL)
def test_those_about_containers(case, check):
    check(case)


@pytest.mark.everything
@pytest.mark.parametrize("engine", ["docker"], indirect=True)
@pytest.mark.parametrize("case", suite.cases())
def test_all(case, check):
    check(case)


def names_an_image(parameter):
    (case,) = parameter.values
    return parameter in USUAL or "DockerRequirement" in Path(case.arguments[0].partition("#")[0]).read_text()


@pytest.mark.everything
@pytest.mark.parametrize("engine", ["podman", "apptainer"], indirect=True)
@pytest.mark.parametrize("case", [each for each in suite.cases() if names_an_image(each)])
def test_other_engines(case, check):
    check(case)
