"""A large value that a scatter shares is worked on once, and a tool's identity ignores what changes no result."""

import asyncio
import copy

import pytest

from streamflow.core.data import Node
from streamflow.core.sources import Sources
from streamflow.cwl.identity import describe, embedded
from streamflow.cwl.inputs import Signature
from streamflow.cwl.loading import load

TOOL = {
    "cwlVersion": "v1.2",
    "class": "CommandLineTool",
    "requirements": {
        "EnvVarRequirement": {"envDef": {"A": "1", "B": "2"}},
        "InlineJavascriptRequirement": {"expressionLib": ["var n = 1;"]},
        "InitialWorkDirRequirement": {"listing": [{"entryname": "run.sh", "entry": "cat"}]},
    },
    "baseCommand": "sh",
    "arguments": ["run.sh"],
    "inputs": {
        "files": {"type": "File[]", "secondaryFiles": [".idx"], "inputBinding": {}},
        "options": {"type": ["null", {"type": "record", "fields": {"name": "string", "doc": "string"}}]},
    },
    "outputs": {"out": "stdout"},
}


def test_jobs_that_share_an_array_get_one_object_from_one_look_at_each_file(project):
    looked_at = []

    class Files:
        async def stat(self, location):
            looked_at.append(location)
            await asyncio.sleep(0)
            return Node(size=1)

    signature = Signature(load(str(project.write("tool.cwl", TOOL)), Sources()))
    shared = [{"class": "File", "location": f"file:///data/{n}"} for n in range(100)]

    async def scatter():
        return await asyncio.gather(*(signature.bind({"files": shared}, Files(), discover=True) for _ in range(20)))

    bound = asyncio.run(scatter())
    assert len(looked_at) == len(set(looked_at)) == 200
    assert all(inputs["files"] is bound[0]["files"] for inputs in bound)
    assert asyncio.run(signature.bind(bound[0], Files(), discover=False))["files"] is bound[0]["files"]
    assert len(looked_at) == 200


@pytest.mark.parametrize(
    ("path", "value", "changed"),
    [
        ("doc", "Says what it does", []),
        ("inputs.files.label", "Reads", []),
        ("inputs.files.default", [], []),
        ("requirements.ResourceRequirement", {"ramMin": 4000}, []),
        ("requirements.ToolTimeLimit", {"timelimit": 5}, []),
        ("requirements.EnvVarRequirement.envDef", {"B": "2", "A": "1"}, []),
        ("requirements.EnvVarRequirement.envDef.A", "3", ["EnvVarRequirement"]),
        ("hints", {"DockerRequirement": {"dockerPull": "debian"}}, ["DockerRequirement"]),
        ("requirements.ShellCommandRequirement", {}, ["ShellCommandRequirement"]),
        ("requirements.InlineJavascriptRequirement.expressionLib", ["var n = 2;"], ["expressionLib"]),
        ("requirements.InitialWorkDirRequirement.listing", [], ["InitialWorkDirRequirement"]),
        ("inputs.files.inputBinding.prefix", "-f", ["inputs.files"]),
        ("inputs.options.type", ["null", {"type": "record", "fields": {"name": "string"}}], ["inputs.options"]),
        ("arguments", ["-e", "run.sh"], ["arguments"]),
        ("successCodes", [1], ["successCodes"]),
    ],
)
def test_identity_names_the_parts_that_an_edit_changes(project, path, value, changed):
    edited = holder = copy.deepcopy(TOOL)
    *parents, last = path.split(".")
    for key in parents:
        holder = holder[key]
    holder[last] = value
    old = describe(load(str(project.write("tool.cwl", TOOL)), Sources()))
    new = describe(load(str(project.write("moved/other.cwl", edited)), Sources()))
    assert [name for name in old | new if old.get(name) != new.get(name)] == changed


def test_every_file_that_a_workflow_names_is_found(project):
    def named(name):
        return {"class": "File", "location": name}

    tool = {
        "class": "CommandLineTool",
        "requirements": {"InitialWorkDirRequirement": {"listing": [named("staged")]}},
        "baseCommand": "true",
        "inputs": {"a": {"type": "File", "default": named("tool-default")}},
        "outputs": {},
    }
    workflow = {
        "cwlVersion": "v1.2",
        "class": "Workflow",
        "inputs": {"a": {"type": "File", "default": named("default") | {"secondaryFiles": [named("index")]}}},
        "outputs": {},
        "steps": {"one": {"run": tool, "in": {"a": {"default": named("step-default")}}, "out": []}},
    }
    found = embedded(load(str(project.write("main.cwl", workflow)), Sources()))
    names = {entry["location"].rpartition("/")[2] for entry in found}
    assert names == {"default", "index", "step-default", "tool-default", "staged"}
