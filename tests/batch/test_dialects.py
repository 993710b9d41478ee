"""Requests and replies of each scheduler. The replies of PBS and Flux have the forms that their manuals give."""

import random
import subprocess
from typing import get_args

import pytest

from streamflow.core.command import Resources
from streamflow.deployment.batch.dialect import State, mebibytes, seconds
from streamflow.deployment.batch.flux import Flux
from streamflow.deployment.batch.pbs import PBS
from streamflow.deployment.batch.service import Service
from streamflow.deployment.batch.slurm import Slurm

TAG = "queue-0123456789ab"
FOLDER = f"/scratch/a|b c/{TAG}"
STATED = Resources(cores=3.5, memory=2000, gpus=2, time_limit=3601)


def torque():
    dialect = PBS()
    dialect.learn("Version: 6.1.3\nCommit: 0000\n")
    return dialect


def command(dialect, config=None, script="", resources=STATED, exhausted=(), count=1):
    service = Service(dialect, config or {}, script)
    return " ".join(service.submit(service.request("/call/align", resources, exhausted), "/w", count))


def test_slurm_asks_for_what_the_document_states_and_nothing_else():
    assert "--job-name=call.align --cpus-per-task=4 --mem=2000M --time=61 --gres=gpu:2" in command(Slurm())
    assert "--job-name=call.align --chdir" in command(Slurm(), resources=Resources())


@pytest.mark.parametrize(
    ("directive", "absent"),
    [
        ("-c8", "--cpus"),
        ("-N 2 --ntasks-per-node 32", "--cpus"),
        ("--mem-per-cpu=1G  # plenty", "--mem"),
        ("--mem 0", "--mem"),
        ("-t 2-00", "--time"),
        ("--gres='gpu:a100:1'", "--gres"),
        ("-G 1", "--gres"),
        ('-J "my job"', "--job-name"),
    ],
)
def test_a_directive_wins_over_the_document(directive, absent):
    assert absent not in command(Slurm(), script=f"#!/bin/sh\n\n# Note\n#SBATCH {directive}\ntrue")
    assert absent in command(Slurm(), script=f"#!/bin/sh\n##SBATCH {directive}\ntrue\n#SBATCH {directive}")


def test_slurm_options_follow_one_rule():
    config = {"ignorePBS": True, "requeue": False, "exclusive": "user", "waitAllNodes": True, "gres": "lscratch:9"}
    words = command(Slurm(), config).split()
    assert {"--ignore-pbs", "--exclusive=user", "--wait-all-nodes=1", "--gres=lscratch:9,gpu:2"} <= set(words)
    assert "--requeue" not in words


@pytest.mark.parametrize(
    ("config", "exhausted", "expected"),
    [
        ({"maxMemory": "7G"}, ["memory"], "--mem=4000M --time=61"),
        ({"maxMemory": "7G"}, ["memory"] * 9, "--mem=7168M"),
        ({"maxMemory": "1G"}, ["memory"], "--mem=2000M"),
        ({}, ["memory", "time"], "--mem=2000M --time=61"),
        ({"mem": "1G", "maxMemory": "7G"}, ["memory"], "--mem=2048M"),
        ({"memPerCpu": "1G", "maxMemory": "6G", "cpusPerTask": 4}, ["memory"], "--mem-per-cpu=1536M"),
        ({"time": "1:30:00", "maxTime": "1-00"}, ["time", "memory", "time"], "--time=360"),
    ],
)
def test_a_retry_asks_for_more_up_to_the_cap(config, exhausted, expected):
    assert expected in command(Slurm(), config, exhausted=exhausted)


def test_a_retry_goes_to_the_cap_when_the_clusters_default_was_too_little():
    assert "--mem=7168M" in command(Slurm(), {"maxMemory": "7G"}, resources=Resources(), exhausted=["memory"])


def test_amounts():
    assert [mebibytes(text) for text in ("100", "2G", "1.5gb", "1TiB", "2048K", "lots")] == [
        100,
        2048,
        1536,
        2**20,
        2,
        0,
    ]
    texts = ("5", "5:01", "1:00:00", "1-2", "1-2:03", "1-0:0:1", "UNLIMITED")
    assert [seconds(text) for text in texts] == [300, 301, 3600, 93600, 93780, 86401, 0]


@pytest.mark.parametrize(
    ("line", "state", "code"),
    [
        ("7|PENDING|0|Priority|p", "queued", 0),
        ("7|PENDING|0|QOSMaxJobsPerUserLimit|p", "queued", 0),
        ("7|PENDING|0|QOSMaxCpuPerUserLimit|p", "queued", 0),
        ("7|PENDING|0|QOSMaxWallDurationPerJobLimit|p", "impossible", 0),
        ("7|PENDING|0|PartitionTimeLimit|short,long", "held", 0),
        ("7|PENDING|0|JobHeldAdmin|p", "held", 0),
        ("7|PENDING|0|launch failed requeued held|p", "stuck", 0),
        ("7|REQUEUED|0|None|p", "queued", 0),
        ("7|SPECIAL_EXIT|0|None|p", "held", 0),
        *((f"7|{name}|0|None|p", "running", 0) for name in ("COMPLETING", "SUSPENDED", "STAGE_OUT", "NEW_IN_2030")),
        ("7|FAILED|768|NonZeroExitCode|p", "exited", 3),
        ("7|FAILED|11|None|p", "exited", -11),
        ("7|FAILED|0:9|None|p", "exited", -9),
        ("7|CANCELLED by 1000|0:0|None|p", "killed", 0),
        ("7|DEADLINE|1|DeadLine|p", "killed", -1),
        ("7|OUT_OF_MEMORY|0:125|None|p", "memory", -125),
        ("7|TIMEOUT|15|TimeLimit|p", "time", -15),
        *((f"7|{name}|0|None|p", "lost", 0) for name in ("NODE_FAIL", "BOOT_FAIL", "PREEMPTED")),
    ],
)
def test_slurm_states(line, state, code):
    (entry,) = Slurm().entries(f"CLUSTER: a\n6|RUNNING|0|None|p|/home/other\n{line}|{FOLDER}\n")
    assert (entry.tag, entry.id, entry.state, entry.exit_code) == (TAG, "7", state, code)


@pytest.mark.parametrize(
    ("note", "state"),
    [
        ("Detected 1 oom-kill event(s) in StepId=7.batch.", "memory"),
        ("Detected 2 oom_kill events in StepId=7.batch.", "memory"),
        ("*** JOB 7 ON n1 CANCELLED AT 2024-01-01T00:00:00 DUE TO TIME LIMIT ***", "time"),
        ("*** JOB 7 ON n1 CANCELLED AT 2024-01-01T00:00:00 DUE TO PREEMPTION ***", "lost"),
        ("*** JOB 7 ON n1 CANCELLED AT 2024-01-01T00:00:00 ***", "killed"),
    ],
)
def test_slurms_notes_in_the_log_tell_the_end_of_a_job_that_it_has_forgotten(note, state):
    assert Slurm().diagnose(f"Loading gcc\nslurmstepd: error: {note}\n")[0] == state
    assert Slurm().diagnose(f"a template prints {note}\n") is None


@pytest.mark.parametrize(
    ("dialect", "resources", "expected"),
    [
        (PBS(), {}, "-l walltime=01:00:01 -l select=1:ncpus=4:mem=2000mb:ngpus=2"),
        (PBS(), {"select": "2:ncpus=8:mpiprocs=8"}, "-l select=2:ncpus=8:mpiprocs=8:mem=2000mb:ngpus=2 -l wall"),
        (PBS(), {"ncpus": "2", "walltime": "10"}, "-l ncpus=2 -l walltime=10 -l mem=2000mb -l ngpus=2"),
        (torque(), {}, "-l nodes=1:ppn=4:gpus=2 -l mem=2000mb"),
        (torque(), {"nodes": "2:ppn=8", "pmem": "1gb"}, "-l nodes=2:ppn=8:gpus=2 -l pmem=1gb -l walltime"),
    ],
)
def test_pbs_requests(dialect, resources, expected):
    assert expected in command(dialect, {"resources": resources})


def test_pbs_options_and_arrays():
    config = {"destination": "q@s", "rerunnable": True, "exportAllVariables": True, "additionalAttributes": {"a": True}}
    assert command(PBS(), config, resources=Resources(), count=3).endswith(
        "-q q@s -r y -V -W a=true -N call.align -J 0-2"
    )
    assert command(torque(), count=3).endswith("-t 0-2")
    assert Service(PBS(), config, "").stated.cluster == "s"
    assert Service(PBS(), {}, "#PBS -r n").stated.alone
    assert Service(PBS(), {"prefix": "#X"}, "#X -J 1-4").stated.array
    script = "#PBS -l select=1:ncpus=2:mem=1gb,walltime=1:00:00"
    retry = command(PBS(), {"maxMemory": "8G"}, script, Resources(cores=9), ["memory"])
    assert "-l select=1:ncpus=2:mem=2048mb -N" in retry


def qstat(job, state, *attributes):
    variables = f"PBS_O_HOME=/home/u,PBS_O_WORKDIR=/scratch/a\\,b/{TAG[:9]}\n\t{TAG[9:]},PBS_O_QUEUE=workq"
    lines = ["Job_Name = align", f"job_state = {state}", f"Variable_List = {variables}", *attributes]
    return f"Job Id: {job}\n" + "".join(f"    {line}\n" for line in lines) + "\n"


@pytest.mark.parametrize(
    ("dialect", "record", "state"),
    [
        *((PBS(), [letter], "queued") for letter in "QWTM"),
        *((PBS(), [letter], "running") for letter in "RESU"),
        (PBS(), ["H"], "held"),
        (PBS(), ["H", "comment = job held, too many failed attempts to run"], "stuck"),
        (PBS(), ["Q", "comment = Can Never Run: Insufficient amount of resource: ncpus"], "impossible"),
        (PBS(), ["F"], "killed"),
        (PBS(), ["F", "Exit_status = 3"], "exited"),
        (PBS(), ["F", "Exit_status = 271"], "killed"),
        (PBS(), ["F", "Exit_status = -27"], "memory"),
        (PBS(), ["X", "Exit_status = -29"], "time"),
        (PBS(), ["F", "Exit_status = -11"], "lost"),
        (
            PBS(),
            ["F", "Exit_status = 271", "resources_used.walltime = 1:00:09", "Resource_List.walltime = 1:00:00"],
            "time",
        ),
        (torque(), ["C", "exit_status = -10"], "memory"),
        (torque(), ["C", "exit_status = -11"], "time"),
    ],
)
def test_pbs_states(dialect, record, state):
    (entry,) = dialect.entries("Job Id: 6.server\n    job_state = R\n\n" + qstat("7.server", *record))
    assert (entry.tag, entry.id, entry.state) == (TAG, "7.server", state)


def test_pbs_subjobs_belong_to_their_arrays_folder():
    output = qstat("7[].server", "B") + "Job Id: 7[0].server\n    job_state = R\n\n" + qstat("7[1].server", "Q")
    assert [entry[:4] for entry in PBS().entries(output)] == [
        (TAG, 0, "7[0].server", "running"),
        (TAG, 1, "7[1].server", "queued"),
    ]


@pytest.mark.parametrize(
    ("qselect", "complaint", "works"),
    [
        ("echo '7[].s'", "qstat: Unknown Job Id 8.s", True),
        ("echo '7[].s'", "qstat: 8.s Job has finished, use -x or -H to obtain historical job information", True),
        ("echo '7[].s'", "qstat: cannot connect to server s (errno=111)", False),
        ("echo '7[].s'", "", False),
        ("false", "", False),
    ],
)
def test_the_pbs_listing_fails_unless_a_job_merely_ended_meanwhile(qselect, complaint, works):
    commands = f'qselect() {{ {qselect}; }}; qstat() {{ echo "$3"; echo "{complaint}" >&2; return 1; }}'
    result = subprocess.run(["sh", "-c", commands + PBS().listing("")], capture_output=True, text=True)
    assert (result.returncode == 0) == works
    assert not works or result.stdout == "7[].s\n"


def test_flux_requests():
    assert command(Flux()).startswith(
        "flux batch --nslots=1 --job-name=call.align --cores-per-slot=4 --gpus-per-slot=2 --time-limit=3601s --cwd=/w"
    )
    config = {"ntasks": 8, "labelIO": True, "setattr": {"user.a": "1"}, "env": ["-*", "PATH"], "maxTime": "4:00:00"}
    assert command(Flux(), config, "#!/bin/sh\n# flux: -g1 -t 1.5h\n", exhausted=["time"]).startswith(
        "flux batch --nslots=8 --label-io --setattr=user.a=1 --env=-* --env=PATH --job-name=call.align"
        " --time-limit=10800s"
    )


@pytest.mark.parametrize(
    ("line", "state", "code"),
    [
        ("SCHED|||", "queued", 0),
        ("CLEANUP|||", "running", 0),
        ("RUN||node-failure|", "running", 0),
        ("COMPLETED|0||", "exited", 0),
        ("FAILED|3||", "exited", 3),
        ("CANCELED|-128|cancel|", "killed", -128),
        ("TIMEOUT|-14|timeout|resource allocation expired", "time", -14),
        ("FAILED|1|node-failure|node failure on\nn1", "lost", 1),
        ("FAILED|1|alloc|unsatisfiable request", "impossible", 1),
    ],
)
def test_flux_states(line, state, code):
    (entry,) = Flux().entries(f"ƒ2|RUN||||/home/u\nƒM7Zq9AKHno|{line}|{FOLDER}\n")
    assert (entry.tag, entry.id, entry.state, entry.exit_code) == (TAG, "ƒM7Zq9AKHno", state, code)


@pytest.mark.parametrize(
    ("dialect", "reply", "expected"),
    [
        (Slurm(), "sbatch: 4 hours left\n12;beta\n", ("12", "beta")),
        (Slurm(), "sbatch: error: QOSMaxSubmitJobPerUserLimit\nJob violates accounting/QOS policy", "limit"),
        (Slurm(), "QOSMaxWallDurationPerJobLimit\nJob violates accounting/QOS policy (job submit limit, ...)", "final"),
        (Slurm(), "Batch job submission failed: Socket timed out on send/recv operation", "unsure"),
        (PBS(), "12[].pbs.example.org\n", ("12[].pbs.example.org", "")),
        (PBS(), "qsub: would exceed queue workq's per-user limit", "limit"),
        (PBS(), "qsub: Maximum number of jobs already in queue for user", "limit"),
        (PBS(), "qsub: Array job exceeds server or queue size limit", "array"),
        (PBS(), "qsub: Job violates queue and/or server resource limits", "final"),
        (PBS(), "Connection refused\nqsub: cannot connect to server pbs (errno=111)", "unsure"),
        (Flux(), "ƒM7Zq9AKHno\n", ("ƒM7Zq9AKHno", "")),
        (Flux(), "flux-batch: ERROR: Invalid queue 'x' specified", "final"),
    ],
)
def test_replies_to_a_submission(dialect, reply, expected):
    assert (dialect.accepted(reply) or dialect.rejection(reply)) == expected


@pytest.mark.parametrize(
    ("dialect", "sample"),
    [
        (Slurm(), f"#SBATCH -c 2 --mem=1G -t 1-0\n7_1|RUNNING|0:9|None|p|{FOLDER}\n8|FAILED|768|None|p|{FOLDER}\n"),
        (Slurm(), "MaxArraySize = 9\n7;far\nslurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 1 DUE TO TIME LIMIT ***"),
        (PBS(), "#PBS -l select=1:mem=1gb,walltime=1:0\n" + qstat("7[1].s", "F", "Exit_status = 271")),
        (Flux(), f"# flux: -n2 -t 1.5h\nƒ2|FAILED|-9|oom|x|{FOLDER}\nƒ3|RUN||||{FOLDER}\n"),
    ],
)
def test_damaged_text_never_breaks_a_parser(dialect, sample):
    chance = random.Random(1)
    pieces = [*"|\n\t:-_[]=,'\"\\#²٣\0\udcff", "9" * 5000, "", "", "Job Id: "]
    for _ in range(2000):
        text = list(sample)
        for _ in range(chance.randint(1, 5)):
            start = chance.randrange(len(text))
            text[start : start + chance.randint(0, 3)] = [chance.choice(pieces)]
        damaged = "".join(text)
        assert all(entry.state in get_args(State) for entry in dialect.entries(damaged))
        dialect.accepted(damaged)
        dialect.rejection(damaged)
        dialect.diagnose(damaged)
        type(dialect)().learn(damaged)
        assert command(dialect, {"maxMemory": "9G", "maxTime": "9-0"}, damaged, exhausted=["memory", "time"])
