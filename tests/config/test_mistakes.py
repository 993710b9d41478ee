"""Each mistake in a streamflow.yml is reported on its line, with what was probably meant."""

import pytest

from streamflow.core.errors import ConfigError

VALID = """\
version: v1.0
workflows:
  main:
    type: cwl
    config:
      file: main.cwl
      docker:
        - step: /
          deployment: {type: none}
    bindings:
      - step: /align
        target:
          deployment: cluster
          service: big
        filters: [by-size]
      - port: /reference
        target: {deployment: login, workdir: /data}
deployments:
  login:
    type: ssh
    config:
      nodes:
        - hostname: a.example.org
          username: me
      retries: 3
  cluster:
    type: slurm
    wraps: login
    config:
      services:
        big:
          partition: himem
          file: sbatch.j2
bindingFilters:
  by-size:
    type: matching
    config:
      filters:
        - target: cluster
          job: [{port: size, match: large}]
failureManager:
  type: rollback
  config:
    max_retries: 10
"""


@pytest.mark.parametrize(
    ("right", "wrong", "line", "expected"),
    [
        ("version: v1.0\n", "", 1, "needs 'version'"),
        ("v1.0", "1.0", 1, "Did you mean 'v1.0'?"),
        ("failureManager", "failurManager", 41, "Did you mean 'failureManager'?"),
        ("    bindings:", "    binding:", 10, "Did you mean 'bindings'?"),
        ("service: big", "servce: big", 14, "Did you mean 'service'?"),
        ("nodes:", "node:", 22, "Did you mean 'nodes'?"),
        ("username", "user", 24, "Did you mean 'username'?"),
        ("username: me", "username: [me]", 24, "nodes[0].username must be text, not a list"),
        ("partition", "partiton", 32, "Did you mean 'partition'?"),
        ("max_retries", "maxRetries", 44, "Did you mean 'max_retries'?"),
        ("max_retries: 10", "max_retries: -1", 44, "must be at least 0, not -1"),
        ("retries: 3", "retries: three", 25, "must be a whole number, not 'three'"),
        ("retries: 3", "retries: '3'", 25, "Remove the quotes."),
        ("retries: 3", "checkHostKey: no", 25, "must be true or false, not 'no'"),
        ("[by-size]", "by-size", 15, "must be a list"),
        ("type: slurm", "type: slrum", 27, "Did you mean 'slurm'?"),
        ("type: rollback", "type: rolback", 42, "Did you mean 'rollback'?"),
        ("type: matching", "type: match", 36, "Did you mean 'matching'?"),
        ("type: none", "type: singularty", 9, "Did you mean 'singularity'?"),
        ("    type: ssh\n", "", 19, "deployments.login needs 'type'"),
        ("deployment: cluster", "deployment: clustre", 13, "Did you mean 'cluster'?"),
        ("deployment: cluster", "locations: 2", 12, "a target needs 'deployment'"),
        ("service: big", "model: cluster", 14, "another spelling of 'deployment'"),
        ("service: big", "service: bigg", 14, "Did you mean 'big'?"),
        ("[by-size]", "[by_size]", 15, "Did you mean 'by-size'?"),
        ("target: cluster", "target: clster", 39, "Did you mean 'cluster'?"),
        ("wraps: login", "wraps: logn", 28, "Did you mean 'login'?"),
        ("wraps: login", "wraps: cluster", 28, "cluster -> cluster"),
        ("type: ssh", "wraps: cluster\n    type: ssh", 20, "login -> cluster -> login"),
        ("wraps: login", "scheduling_policy: locality", 28, "Did you mean 'data_locality'?"),
        ("      services:", "      hostname: b\n      services:", 28, "both `wraps` and a `hostname`"),
        ("wraps: login\n    config:", "config:\n      username: me", 29, "names no host"),
        ("step: /align", "step: align", 11, "Did you mean '/align'?"),
        ("port: /reference", "step: /align/", 16, "already bound on line 11"),
        ("port: /reference", "filters: []", 16, "either 'step' or 'port'"),
        (", workdir: /data", "", 17, "needs a 'workdir'"),
        ("bindingFilters:", "models: {login: {type: local}}\nbindingFilters:", 34, "both deployments and models"),
        ("  cluster:", "  login:", 26, "duplicate key 'login'"),
        ("sbatch.j2", "missing.j2", 33, "No such file"),
        ("sbatch.j2", "comment.j2", 33, "does not use streamflow_command"),
    ],
)
def test_mistake(project, settings_of, right, wrong, line, expected):
    project.write("sbatch.j2", "{{ streamflow_command }}")
    project.write("comment.j2", "# streamflow_command")
    with pytest.raises(ConfigError) as caught:
        settings_of(VALID.replace(right, wrong, 1))
    assert caught.value.source == (f"{project.path}/streamflow.yml", line)
    assert expected in str(caught.value)


def test_a_mistake_in_a_template_has_the_templates_line(project, settings_of):
    project.write("sbatch.j2", "#!/bin/bash\necho ${#names[@]}\n{{ streamflow_command }}\n")
    with pytest.raises(ConfigError, match=r"sbatch\.j2:2: invalid template(?s:.*)raw"):
        settings_of(VALID)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (None, "streamflow init"),
        ("", "needs 'version'"),
        ("- a\n", "must be a mapping, not a list"),
        ("cwlVersion: v1.2\nclass: Workflow\n", "this is a CWL document"),
    ],
)
def test_something_else_in_the_files_place(project, content, expected):
    if content is not None:
        project.write("streamflow.yml", content)
    assert expected in project.streamflow("run", "streamflow.yml", code=3).stderr


@pytest.mark.parametrize(("line", "right", "wrong"), [(5, "main.cwl", "mian.cwl"), (6, "inputs.yml", "input.yml")])
def test_a_misspelt_file_name(project, line, right, wrong):
    project.write("main.cwl", "")
    project.write("inputs.yml", "")
    text = "version: v1.0\nworkflows:\n  a:\n    config:\n      file: main.cwl\n      settings: inputs.yml\n"
    project.write("streamflow.yml", text.replace(right, wrong))
    message = project.streamflow("run", code=3).stderr
    assert f"streamflow.yml:{line}:" in message and f"Did you mean '{right}'?" in message
