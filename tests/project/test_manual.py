"""Every whole streamflow.yml that the manual shows or an example ships is valid."""

import re

import pytest

from streamflow.config.loading import load
from streamflow.core.sources import Sources
from tests.support.project import REPOSITORY

SHOWN = [
    pytest.param(block, id=page.name)
    for page in (REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md")))
    for block in re.findall(r"(?ms)^```yaml\n(.*?)^```", page.read_text())
    if re.search(r"(?m)^(version|deployments|failureManager|checkpointManager|dataManager):", block)
]
SHIPPED = [
    pytest.param(file, id=str(file.relative_to(REPOSITORY)))
    for file in sorted(REPOSITORY.glob("examples/*/*.yml"))
    if file.parent.name != "plugin" and "version: v1.0" in file.read_text().splitlines()  # That one needs installing.
]


@pytest.mark.parametrize("block", SHOWN)
def test_shown(project, block):
    for template in re.findall(r"file: ([\w./-]+\.(?:j2|sh))\b", block):
        project.write(template, "{{ streamflow_command }}")
    file = project.write("streamflow.yml", block if "version: v1.0" in block else f"version: v1.0\n{block}")
    assert load(str(file), Sources()).file == str(file)


@pytest.mark.parametrize("file", [REPOSITORY / "streamflow.yml", *SHIPPED], ids=lambda file: file.name)
def test_shipped(project, file):
    project.streamflow("run", "--validate", file)
