import pytest

from tests.conformance import suite


@pytest.mark.parametrize("case", suite.cases())
def test_without_containers(case, project):
    suite.check(case, project)
