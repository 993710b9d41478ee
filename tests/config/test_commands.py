"""`schema`, `ext`, `plugin` and `init`, and the reference page."""

import json
import re
import runpy

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from tests.config.test_loading import HYBRID
from tests.support.project import REPOSITORY

NESTED = """
    cwlVersion: v1.2
    class: Workflow
    requirements: {SubworkflowFeatureRequirement: {}}
    inputs:
      text: {type: File, doc: "Two lines\\nof explanation."}
      mode: {type: {type: enum, symbols: [fast, "true"]}}
      pairs: {type: ["null", {type: array, items: {type: record, fields: {depth: int}}}]}
      limit: {type: int, default: 3}
    outputs:
      copy: {type: File, outputSource: outer/copy}
    steps:
      outer:
        in: {text: text}
        out: [copy]
        run:
          class: Workflow
          inputs: {text: File}
          outputs: {copy: {type: File, outputSource: inner/copy}}
          steps:
            inner:
              in: {text: text}
              out: [copy]
              run:
                class: CommandLineTool
                baseCommand: cat
                inputs: {text: {type: File, inputBinding: {}}}
                outputs: {copy: stdout}
"""


def test_the_printed_schema_stands_alone_and_knows_each_types_options(project):
    text = project.streamflow("schema", "v1.0", "--pretty").stdout
    schema = json.loads(text)
    Draft202012Validator.check_schema(schema)
    assert all(reference.startswith("#") for reference in re.findall(r'"\$ref": "(.*)"', text))

    def valid(content):
        return Draft202012Validator(schema).is_valid(YAML(typ="safe").load(content))

    assert valid(HYBRID)
    assert valid(HYBRID.replace("partition: himem", "nodes: 2"))
    assert valid(HYBRID.replace("type: rollback, ", ""))
    for right, wrong in [("partition", "partiton"), ("type: ssh", "type: shh"), ("max_retries", "retries")]:
        assert not valid(HYBRID.replace(right, wrong))


def test_ext_lists_and_describes(project):
    listed = [line.split()[:2] for line in project.streamflow("ext", "list").stdout.splitlines()]
    assert ["connector", "slurm"] in listed and ["failure_manager", "rollback"] in listed
    assert len(project.streamflow("ext", "list", "-t", "checkpoint_manager", "-n", "dummy").stdout.splitlines()) == 2
    shown = project.streamflow("ext", "show", "connector", "ssh").stdout
    assert "nodes (list, required)" in shown and "retries (integer, default 3)" in shown
    assert "max_retries" in project.streamflow("ext", "show", "failure_manager", "default").stdout


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("ext show connectors ssh", "Did you mean 'connector'?"),
        ("ext show connector shh", "Did you mean 'ssh'?"),
        ("plugin show absent", "no plugin 'absent'"),
    ],
)
def test_unknown_names(project, arguments, expected):
    assert expected in project.streamflow(*arguments.split(), code=2).stderr


def test_init_writes_files_that_run_once_the_inputs_are_filled_in(project):
    project.write("my cwl/main.cwl", NESTED)
    project.write("path/to/file", "hello\n")
    project.streamflow("init", "my cwl/main.cwl")
    config = (project / "streamflow.yml").read_text()
    assert re.findall(r"step: (.*)", config) == ["/", "/outer", "/outer/inner"]
    assert "text" in project.streamflow("run", code=5).stderr

    inputs = (project / "inputs.yml").read_text()
    inputs = re.sub(r"For example: (.*)\n(\w+):", r"\n\2: \1", inputs)
    project.write("inputs.yml", re.sub(r"(?m)^# (pairs|limit):", r"\1:", inputs))
    assert project.streamflow("run").text("copy") == "hello\n"

    project.write("streamflow.yml", re.sub(r"(?m)^( *)# ( *(- )?\w+:( |$))", r"\1\2", config))
    assert "cluster" in YAML(typ="safe").load(project / "streamflow.yml")["deployments"]
    project.streamflow("run", "--validate")


def test_init_replaces_nothing(project):
    project.write("main.cwl", NESTED)
    project.write("inputs.yml", "mine: 1\n")
    project.streamflow("init", "main.cwl")
    assert (project / "inputs.yml").read_text() == "mine: 1\n"
    project.write("streamflow.yml", "mine: 2\n")
    assert "already" in project.streamflow("init", "main.cwl", code=2).stderr
    assert (project / "streamflow.yml").read_text() == "mine: 2\n"


def test_the_reference_page_is_current():
    script = runpy.run_path(str(REPOSITORY / "scripts/write_reference.py"))
    assert script["PAGE"].read_text() == script["page"](), "run scripts/write_reference.py"
