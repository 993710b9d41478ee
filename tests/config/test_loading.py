"""What a valid streamflow.yml means."""

import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from streamflow.config.loading import defaults, load
from streamflow.core.deployment import Target
from streamflow.core.plugins import PluginSettings
from streamflow.core.sources import Sources

TEMPLATE = "#!/bin/sh\nmodule load bwa\n{{ streamflow_command }}\n"
HYBRID = textwrap.dedent("""\
    version: v1.0
    workflows:
      variants:
        type: cwl
        config:
          file: cwl/packed.cwl#main
          settings: données/inputs.yml
          docker:
            - step: /
              deployment: {type: singularity, config: {}}
        bindings:
          - step: /align/
            target: {deployment: cluster, service: big, locations: 2}
          - step: /call
            target: [{deployment: login}, {deployment: local, workdir: here}]
            filters: [by-size, shuffle]
          - port: /reference
            target: {deployment: login, workdir: /data/genomes}
    deployments:
      login:
        type: ssh
        workdir: ~/scratch
        config:
          nodes: [a.example.org, {hostname: "b.example.org:2222", tunnel: {hostname: gate, passwordFile: pass}}]
          sshKey: ~/.ssh/id_ed25519
          checkHostKey: false
      cluster:
        type: slurm
        wraps: login
        lazy: false
        config:
          services:
            big: {partition: himem, file: sbatch.j2}
    bindingFilters:
      by-size:
        type: matching
        config:
          filters:
            - {target: login, job: [{port: size, match: 1.10}]}
    checkpointManager: {type: default, config: {checkpoint_dir: data/checkpoint}}
    failureManager: {type: rollback, config: {max_retries: 10}}
    dataManager: {type: default, config: {drop_intermediates: true}}
""")


@pytest.fixture(autouse=True)
def template(project):
    project.write("sbatch.j2", TEMPLATE)


def test_a_hybrid_file_from_another_folder(project, monkeypatch):
    project.write("streamflow.yml", HYBRID)
    monkeypatch.chdir(project.path.parent)
    settings = load("project/streamflow.yml", Sources())

    (workflow,) = settings.workflows
    assert workflow.file == f"{project.path}/cwl/packed.cwl#main"
    assert workflow.settings == f"{project.path}/données/inputs.yml"
    assert [(one.path, one.engine.type) for one in workflow.containers] == [("/", "singularity")]
    align, call = workflow.steps
    assert (align.path, align.targets, align.source.line) == ("/align", [Target("cluster", "big", locations=2)], 12)
    assert call.targets == [Target("login"), Target("local", workdir=f"{project.path}/here")]
    rule = {"target": {"deployment": "login"}, "job": [{"port": "size", "match": "1.10"}]}
    assert call.filters == [PluginSettings("matching", {"filters": [rule]}), PluginSettings("shuffle")]
    assert workflow.ports[0].targets == [Target("login", workdir="/data/genomes")]

    login, cluster = settings.deployments.values()
    assert login.workdir == "~/scratch"
    assert login.config["sshKey"] == f"{Path.home()}/.ssh/id_ed25519"
    assert (login.config["retries"], login.config["checkHostKey"]) == (3, False)
    # A node gets no defaults of its own, which would hide the deployment's options.
    tunnel = {"hostname": "gate", "passwordFile": f"{project.path}/pass"}
    assert login.config["nodes"] == ["a.example.org", {"hostname": "b.example.org:2222", "tunnel": tunnel}]
    assert (cluster.wraps, cluster.lazy, cluster.config["maxConcurrentJobs"]) == (Target("login"), False, 500)
    assert cluster.config["services"]["big"]["template"] == TEMPLATE

    assert settings.checkpoint_manager.config == {"checkpoint_dir": f"{project.path}/data/checkpoint"}
    assert settings.failure_manager == PluginSettings("rollback", {"max_retries": 10, "retry_delay": 0})
    assert settings.drop_intermediates
    assert settings.records == defaults(str(project.path)).records == f"{project.path}/.streamflow/runs"
    assert settings.local_workdir == f"{project.path}/.streamflow/work"


def test_a_recorded_file_replays_without_its_folder_and_holds_no_password(project):
    project.write("pass", "secret")
    sources = Sources()
    settings = load(str(project.write("streamflow.yml", HYBRID)), sources)
    assert set(sources.files) == {settings.file, f"{project.path}/sbatch.j2"}
    shutil.rmtree(project.path)
    assert load(settings.file, Sources(sources.files)) == settings


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(project, settings_of, encoding):
    clean = settings_of(HYBRID)
    project.write("sbatch.j2", TEMPLATE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert settings_of(HYBRID.replace("\n", "\r\n").encode(encoding)) == clean


def test_parent_paths_are_those_of_the_real_folder(project):
    project.write("deep/er/streamflow.yml", "{version: v1.0, workflows: {a: {config: {file: ../main.cwl}}}}")
    (project / "link").symlink_to("deep/er")
    assert load(f"{project.path}/link/streamflow.yml", Sources()).workflows[0].file == f"{project.path}/deep/main.cwl"


def test_older_spellings(settings_of):
    settings = settings_of("""
        version: v1.0
        workflows:
          a:
            bindings:
              - {step: /, target: {model: pods, service: main, resources: 3}}
        models:
          pods: {type: helm3, config: {chart: ./chart}}
        failureManager: {enabled: true, type: default}
        checkpointManager: {enabled: false}
        deploymentManager: {type: default, config: {}}
        scheduling:
          scheduler: {type: default, config: {retry_delay: 10}}
    """)
    assert settings.workflows[0].steps[0].targets == [Target("pods", "main", locations=3)]
    assert settings.deployments["pods"].type == "helm"
    assert (settings.failure_manager.type, settings.checkpoint_manager) == ("rollback", None)


def test_inline_ssh_becomes_a_deployment_that_queues_share(project, settings_of):
    deployments = settings_of("""
        version: v1.0
        x-login: &login {hostname: hpc.example.org, username: me, sshKey: key}
        deployments:
          short: {type: slurm, workdir: work, config: {<<: *login, maxConcurrentJobs: 5}}
          long: {type: pbs, config: *login}
          other: {type: slurm, config: {<<: *login, username: you}}
          here: {type: slurm, workdir: work, config: {maxConnections: 1}}
    """).deployments
    short, long, other, here = (deployments[name] for name in ("short", "long", "other", "here"))
    assert short.wraps == long.wraps != other.wraps
    assert here.wraps is None
    login = deployments[short.wraps.deployment]
    assert (login.type, login.config["nodes"]) == ("ssh", ["hpc.example.org"])
    assert (login.config["sshKey"], login.config["checkHostKey"]) == (f"{project.path}/key", True)
    assert deployments[other.wraps.deployment].config["username"] == "you"
    assert "hostname" not in short.config and short.config["maxConcurrentJobs"] == 5
    assert (short.workdir, here.workdir) == ("work", f"{project.path}/work")


def test_a_service_without_a_template_takes_the_deployments(project, settings_of):
    project.write("own.j2", "own {{streamflow_command}}")
    lab, queue = settings_of("""
        version: v1.0
        deployments:
          lab: {type: ssh, config: {nodes: [a], file: sbatch.j2, services: {short: own.j2, long: {file: own.j2}}}}
          queue: {type: slurm, config: {file: sbatch.j2, services: {plain: {nodes: 2, account: 0123}, bare: }}}
    """).deployments.values()
    assert lab.config["template"] == TEMPLATE
    assert [service["template"] for service in lab.config["services"].values()] == ["own {{streamflow_command}}"] * 2
    plain, bare = queue.config["services"].values()
    assert (plain["template"], bare["template"], plain["account"], str(plain["nodes"])) == (
        *[TEMPLATE] * 2,
        "0123",
        "2",
    )


def test_options_with_nothing_after_the_colon_are_left_out(settings_of):
    settings = settings_of("""
        version: v1.0
        workflows:
          a:
            bindings:
        deployments:
          lab: {type: ssh, config: {nodes: [a], tunnel: null, retries: }}
          here:
            type: local
            config:
    """)
    assert settings.workflows[0].steps == []
    assert "tunnel" not in settings.deployments["lab"].config
    assert settings.deployments["lab"].config["retries"] == 3


def test_a_remote_deployment_named_local_is_not_taken_for_this_machine(settings_of):
    settings = settings_of("""
        version: v1.0
        workflows: {a: {bindings: [{step: /one, target: {deployment: local}}]}}
        deployments:
          local: {type: ssh, config: {nodes: [a]}}
          queue: {type: slurm, wraps: local}
    """)
    assert set(settings.deployments) == {"local-ssh", "queue"}
    assert settings.workflows[0].steps[0].targets == [settings.deployments["queue"].wraps] == [Target("local-ssh")]


def test_a_policy_by_type_or_by_name(settings_of):
    deployments = settings_of("""
        version: v1.0
        deployments:
          a: {type: local, scheduling_policy: data_locality}
          b: {type: local, scheduling_policy: mine}
        scheduling: {policies: {mine: {type: data_locality, config: {}}}}
    """).deployments
    assert [one.scheduling_policy for one in deployments.values()] == [PluginSettings("data_locality")] * 2


def test_the_database_says_where_records_go(project, settings_of):
    text = "{version: v1.0, database: {type: sqlite, config: {connection: '%s', timeout: 20}}}"
    assert settings_of(text % "db/runs.db").records == f"{project.path}/db/runs.db.runs"
    assert settings_of(text % ":memory:").records is None


def test_a_valid_file_loads_no_slow_library_and_no_connector(project):
    project.write("streamflow.yml", HYBRID.replace(", file: sbatch.j2", ""))
    script = """
        import sys
        from streamflow.config.loading import Sources, load
        load("streamflow.yml", Sources())
        print(*sys.modules)
    """
    modules = subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)], cwd=project.path, text=True)
    assert not {"jsonschema", "importlib.metadata", "jinja2", "streamflow.deployment"} & set(modules.split())
