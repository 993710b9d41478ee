"""What is submitted to a real Slurm, and what the job gets."""

import re
import shutil
from itertools import pairwise

import pytest

from tests.batch.support import WAIT
from tests.services import require
from tests.support.project import REPOSITORY, wait_until

SHOW = 'scontrol show job "$SLURM_JOB_ID"'


def test_a_scatter_is_one_array_and_needs_no_query(remote, slurm):
    remote.configure('echo "$0 $SLURM_JOB_NAME $SLURM_ARRAY_TASK_COUNT"', 20, pollingInterval=600)
    assert remote.results() == [f"{item} align 20" for item in range(20)]
    assert len(slurm.calls("sbatch")) == 1
    assert len(slurm.calls("squeue")) == 1  # At first contact.
    assert not re.search("--mem|--cpus|--time", slurm.calls("sbatch")[0])


def test_jobs_that_end_one_by_one_are_still_replaced_in_arrays(direct, slurm):
    turn = 'until [ "$0" = 0 ] || [ -e "$SIGNS/$(($0 - 1))" ]; do sleep 0.05; done; sleep 0.1; touch "$SIGNS/$0"'
    direct.configure(f"{turn}; squeue -h -r -t PD,R | wc -l", 48, maxConcurrentJobs=12)
    assert max(map(int, direct.results())) <= 13  # One may still be leaving.
    assert len(slurm.calls("sbatch")) <= 15
    assert len(direct.starts()) == 48


@pytest.mark.everything
@pytest.mark.timeout(900)
def test_a_scatter_of_2000_takes_at_most_20_submissions(direct, slurm):
    direct.configure('echo "$0"', 2000, pollingInterval=5)
    assert direct.start().finish(timeout=800).text("results") == [f"{item}\n" for item in range(2000)]
    assert len(slurm.calls("sbatch")) <= 20


def test_the_document_fills_in_what_the_service_and_its_template_leave_open(direct):
    template = """
        #!/bin/bash
        #SBATCH --time=7 --job-name=mine
        #SBATCH --output=logs/%j.out
        #SBATCH --partition=short
        export FROM_TEMPLATE=yes
        cd {{ streamflow_workdir }}
        {{ streamflow_command }}
    """
    requirements = {"ResourceRequirement": {"coresMin": 2, "ramMin": 300}, "ToolTimeLimit": {"timelimit": 100}}
    service = {"partition": "debug", "mem": "1G"}
    direct.configure(
        f'echo "from=$FROM_TEMPLATE"; {SHOW}', 2, requirements=requirements, service=service, template=template
    )
    expected = {"from=yes", "JobName=mine", "TimeLimit=00:07:00", "Partition=debug", "CPUs/Task=2", "MinMemoryNode=1G"}
    assert all(expected <= set(result.split()) for result in direct.results())


def test_the_tool_is_told_the_services_cores_and_memory(direct):
    variables = {"SIGNS": str(direct.signs), "GOT": "$(runtime.cores) $(runtime.ram)"}
    requirements = {"EnvVarRequirement": {"envDef": variables}, "ResourceRequirement": {"coresMin": 1}}
    direct.configure('echo "$GOT"', requirements=requirements, service={"cpusPerTask": 3, "memPerCpu": 200})
    assert direct.results() == ["3 600"]


def test_two_nodes(remote):
    remote.configure("srun printenv SLURMD_NODENAME", 2, service={"nodes": 2})
    assert [len(set(result.split())) for result in remote.results()] == [2, 2]


def test_a_template_can_launch_the_command_on_each_node(direct):
    direct.configure("true", template="#!/bin/sh\n#SBATCH -N 2\nsrun {{ streamflow_command }}\n")
    direct.results()
    assert direct.starts() == ["0", "0"]


def test_a_template_with_its_own_array_gets_one_submission_per_job(direct, slurm):
    script = 'sleep "$SLURM_ARRAY_TASK_ID"; echo "$0.$SLURM_ARRAY_TASK_ID" >> parts; cat parts'
    direct.configure(script, 2, template="#!/bin/sh\n#SBATCH --array=0,2\n{{ streamflow_command }}\n")
    assert direct.results() == ["0.0\n0.2", "1.0\n1.2"]
    assert len(slurm.calls("sbatch")) == 2


def test_one_failed_element_fails_a_templates_own_array(direct):
    direct.configure('exit "$SLURM_ARRAY_TASK_ID"', service={"array": "0,3"})
    assert "exit code 3" in direct.failure()


def test_packages_become_modules(direct, project):
    require("modulecmd")
    project.write("modules/aligner/2", "#%Module\nsetenv ALIGNER two\n")
    project.env["MODULEPATH"] = str(project / "modules")
    packages = {"packages": {"bwa": {"version": ["2"]}, "absent": {}}}
    modules = {"bwa": "aligner/1", "bwa/2": "aligner/2"}
    direct.configure('echo "$ALIGNER"', 2, requirements={"SoftwareRequirement": packages}, modules=modules)
    result = direct.start().finish()
    assert result.text("results") == ["two\n", "two\n"]
    assert result.stderr.count("'absent'") == 1


def test_a_template_finds_the_module_command(direct, project):
    require("modulecmd")
    project.write("modules/aligner/2", "#%Module\nsetenv ALIGNER two\n")
    project.env["MODULEPATH"] = str(project / "modules")
    direct.configure('echo "$ALIGNER"', template="#!/bin/bash\nmodule load aligner\n{{ streamflow_command }}\n")
    assert direct.results() == ["two"]


def test_a_runner_inside_an_allocation_does_not_pass_its_own_on(direct, project):
    project.env |= {"SLURM_JOB_ID": "9999", "SLURM_ARRAY_TASK_ID": "7", "SLURM_NTASKS": "64", "SQUEUE_NAMES": "x"}
    direct.configure('sleep 1; srun echo "task=$SLURM_ARRAY_TASK_ID"')
    assert direct.results() == ["task="]


@pytest.mark.parametrize("name", ["a b%j|'$(touch x)\"é", "back\\slash\nline"])
def test_odd_text_stays_text(direct, project, name):
    items = ["$(echo no) 'a' \"b\"\n#SBATCH -c 99", "%a `id`"]
    direct.configure('printf %s "$0"', items, workdir=project / name)
    assert direct.results() == items
    assert not list(project.path.rglob("queue-*"))


@pytest.mark.parametrize(
    ("service", "reply"),
    [
        ({"partition": "nowhere"}, "invalid partition specified: nowhere"),
        ({"partition": "short", "time": 5}, "PENDING (Partition"),
        ({"cpusPerTask": 99}, "PartitionConfig"),
    ],
)
def test_an_impossible_request_fails_with_the_schedulers_reply_and_is_not_retried(direct, slurm, service, reply):
    direct.configure("true", 2, service=service, rollback=True)
    assert reply in direct.failure()
    assert len(slurm.calls("sbatch")) == 1
    assert not slurm.jobs()


def test_variables_in_folders_are_not_taken_silently_as_names(direct):
    direct.configure("true", workdir="$SCRATCH/work", tmpdir="$TMPDIR")
    assert "`tmpdir` of 'cluster' must be an absolute path" in direct.failure(code=None)
    direct.configure("true", workdir="$SCRATCH/work")
    assert "$SCRATCH in a `workdir` is not expanded" in direct.project.streamflow("run").stderr


def test_a_request_that_only_waits_for_a_node_is_not_impossible(direct, slurm):
    slurm.call("scontrol", "update", "nodename=n4", "state=down", "reason=test")
    direct.configure("echo ran", service={"nodes": 4})
    running = direct.start()
    wait_until(lambda: len(slurm.calls("squeue")) > 4 or running.process.poll() is not None)
    slurm.call("scontrol", "update", "nodename=n4", "state=resume")
    assert direct.results(running) == ["ran"]


def test_a_machine_without_the_scheduler_is_told_about_wraps(direct, slurm):
    slurm.hook("squeue", "echo 'squeue: not found' >&2; exit 127")
    direct.configure("true")
    assert re.search("squeue: not found.*wraps", direct.failure(code=6), re.DOTALL)


def test_queries_cover_all_jobs_and_back_off(direct, slurm):
    slurm.hook("squeue", f'date +%s.%N >> {direct.signs}/queries; exec "$@"')
    direct.configure(WAIT, 8, pollingInterval=0.1)
    running = direct.start_and_wait_for(8)

    def gaps():
        times = [float(line) for line in (direct.signs / "queries").read_text().split()]
        return [later - earlier for earlier, later in pairwise(times)]

    wait_until(lambda: min(gaps()[-2:], default=0) > 1.2)
    direct.release()
    direct.results(running)


def test_the_example(remote, project):
    shutil.copytree(REPOSITORY / "examples/cluster", project.path, dirs_exist_ok=True)
    text = (project / "streamflow.yml").read_text()
    options = "".join(f"      {name}: {value}\n" for name, value in remote.sshd.deployment()["config"].items())
    project.write(
        "streamflow.yml", re.sub(r" +nodes: \[mycluster\].*\n", f"{options}    workdir: {remote.slurm.disk}\n", text)
    )
    here, there = (project.streamflow("run", name).text("estimate") for name in ("laptop.yml", "streamflow.yml"))
    assert here == there
    assert abs(float(there) - 3.14) < 0.01
    assert len(remote.slurm.calls("sbatch")) == 1
