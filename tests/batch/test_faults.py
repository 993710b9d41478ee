"""What goes wrong on a real Slurm."""

import re
import signal
import sys

import pytest

from tests.batch.support import WAIT, Run
from tests.services import require
from tests.services.slurm import Slurm
from tests.support.project import wait_until

FIRST_TIME_WAITS = (
    f'if mkdir "$SIGNS/first" 2>/dev/null; then echo stale > part; {WAIT}fi; echo fresh >> part; cat part'
)
TIMED_OUT = "echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1"


def start_first_time(run):
    running = run.start_and_wait_for(1)
    wait_until((run.signs / "first").exists)
    return running, run.slurm.jobs("R")[0]


def test_only_the_failed_element_is_retried(direct, slurm):
    direct.configure('[ "$0" != 1 ] || ! mkdir "$SIGNS/once" || exit 3; echo "$0"', 3, rollback=True)
    assert direct.results() == ["0", "1", "2"]
    assert direct.starts() == ["0", "1", "1", "2"]


def test_a_failure_shows_the_exit_code_the_job_id_and_stderr(remote):
    remote.configure('echo "job $SLURM_JOB_ID broke" >&2; exit 3', template="{{ streamflow_command }}\necho done\n")
    message = remote.failure()
    assert "exit code 3" in message
    assert f"queue id: {re.search(r'job ([0-9]+) broke', message)[1]}" in message


def test_a_job_cancelled_from_outside_fails_though_its_tool_exits_with_0(remote, slurm):
    remote.configure(f"trap 'exit 0' TERM; {FIRST_TIME_WAITS}")
    running, job = start_first_time(remote)
    slurm.call("scancel", job)
    assert f"CANCELLED in job {job}" in remote.failure(running)


def test_a_lost_node_is_retried(remote, slurm):
    remote.configure(FIRST_TIME_WAITS, service={"noRequeue": True}, rollback=True)
    running, job = start_first_time(remote)
    node = slurm.call("squeue", "-h", "-j", job, "-o", "%N").strip()
    slurm.call("scontrol", "update", f"nodename={node}", "state=down", "reason=test")
    assert remote.results(running) == ["fresh"]
    assert f"NODE_FAIL in job {job}" in running.stderr.read_text()
    assert len(remote.starts()) == 2


def test_preemption_is_named(direct, slurm):
    direct.configure(FIRST_TIME_WAITS, service={"partition": "meek"})
    running, job = start_first_time(direct)
    slurm.call("sbatch", "-p", "urgent", "--exclusive", "-o", "/dev/null", "--wrap", "true")
    assert f"PREEMPTED in job {job}" in direct.failure(running, code=6)


def test_a_requeued_job_starts_afresh_and_is_no_failure(direct, slurm):
    direct.configure(FIRST_TIME_WAITS)
    running, job = start_first_time(direct)
    slurm.call("scontrol", "requeue", job)
    assert direct.results(running) == ["fresh"]
    assert len(slurm.calls("sbatch")) == 1


def test_a_job_that_ran_out_of_time_is_retried_with_more(remote, slurm):
    remote.configure(FIRST_TIME_WAITS, service={"time": 10, "maxTime": "15"}, rollback=True)
    running, job = start_first_time(remote)
    slurm.call("scontrol", "update", f"jobid={job}", "endtime=now+1")
    assert remote.results(running) == ["fresh"]
    assert f"TIMEOUT in job {job}" in running.stderr.read_text()
    assert [re.search(r"--time=(\d+)", call)[1] for call in slurm.calls("sbatch")] == ["10", "15"]


def test_a_job_that_ran_out_of_memory_is_retried_with_more(direct, slurm):
    script = f"{sys.executable} -c \"import time; data = b'1' * 100_000_000; time.sleep(4)\"; echo done"
    requirements = {"ResourceRequirement": {"ramMin": 80}}
    direct.configure(script, requirements=requirements, service={"maxMemory": "1G"}, rollback=True)
    running = direct.start()
    assert direct.results(running) == ["done"]
    assert "OUT_OF_MEMORY" in running.stderr.read_text()
    assert [re.search(r"--mem=(\w+)", call)[1] for call in slurm.calls("sbatch")] == ["80M", "160M"]


def test_a_tool_that_exits_with_0_after_a_kill_for_memory_has_failed(direct, slurm):
    # The kernel's counter and Slurm's verdict are imitated: this cluster has no cgroups of its own.
    events = '"/sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)/memory.events"'
    slurm.shell(f'mount -t tmpfs tmpfs /sys/fs/cgroup; mkdir -p "$(dirname {events})"; echo oom_kill 0 > {events}')
    try:
        slurm.hook("squeue", '"$@" | sed s/COMPLETED/OUT_OF_MEMORY/')
        direct.configure(f"echo oom_kill 1 > {events}; echo partial")
        assert re.search("OUT_OF_MEMORY in job.*maxMemory", direct.failure())
    finally:
        slurm.shell("umount /sys/fs/cgroup")


def test_the_documents_time_limit_is_kept_to_the_second(direct):
    direct.configure(WAIT, requirements={"ToolTimeLimit": {"timelimit": 1}})
    assert "time limit of 1 s" in direct.failure()


def test_a_controller_restart_loses_nothing(remote, slurm):
    remote.configure(f'{WAIT}echo "$0"', 20)
    running = remote.start_and_wait_for(16)
    slurm.stop_controller()
    try:
        wait_until(lambda: "does not answer" in running.stderr.read_text())
    finally:
        slurm.start_controller()
    remote.release()
    assert remote.results(running) == [str(item) for item in range(20)]
    assert len(remote.starts()) == 20


@pytest.mark.parametrize(
    ("first", "submissions"),
    [('"$@" >/dev/null', 1), ("true", 2), ('(until [ -e SIGNS/starts ]; do sleep 0.1; done; "$@") >/dev/null &', 2)],
    ids=["arrived", "dropped", "arrives late"],
)
def test_a_submission_that_timed_out_runs_once(direct, slurm, first, submissions):
    first = first.replace("SIGNS", str(direct.signs))
    slurm.hook("sbatch", f'mkdir {direct.signs}/once 2>/dev/null || exec "$@"\n{first}\n{TIMED_OUT}')
    direct.configure('sleep 3; echo "$0"', 3)
    assert direct.results() == ["0", "1", "2"]
    assert direct.starts() == ["0", "1", "2"]
    assert len(slurm.calls("sbatch")) == submissions


def test_a_job_that_the_queue_has_forgotten_is_judged_by_its_files(direct, slurm):
    slurm.hook("squeue", '"$@" | grep -E "PENDING|RUNNING|COMPLETING"; true')
    direct.configure("exit 5")
    assert "exit code 5" in direct.failure()


def test_late_outputs_are_waited_for(direct, project):
    # This `sh` hides the output between the writing of the manifest and of the marker.
    project.write("bin/sh", '#!/bin/sh\n[ "$1" = job.sh ] || exec /bin/sh "$@"\n/bin/sh job.sh; mv out/result.txt .\n')
    (project / "bin/sh").chmod(0o755)
    project.env["PATH"] = f"{project / 'bin'}:{project.env['PATH']}"
    direct.configure("echo late", filesystemLatency=0.5)
    assert re.search("result.txt.*did not appear.*filesystemLatency", direct.failure(code=6), re.DOTALL)

    direct.configure("echo late", workdir=project / "patient")
    running = project.start("run", "streamflow.yml")
    (marker,) = wait_until(lambda: list(project.path.glob("patient/*/*/queue-*/0.ok")))
    wait_until(lambda: not direct.slurm.jobs())
    (marker.parent / "0/result.txt").rename(marker.parent / "0/out/result.txt")
    assert direct.results(running) == ["late"]


def test_a_work_folder_that_compute_nodes_cannot_see_is_named(direct, slurm):
    direct.configure("true", workdir=slurm.disk, rollback=True)
    assert re.search(f"cannot see the work folder {slurm.disk}.*workdir", direct.failure(), re.DOTALL)
    assert len(slurm.calls("sbatch")) == 1


def test_a_full_disk_is_named(remote):
    remote.configure("cat /dev/zero > filler; true", filesystemLatency=1)
    disk = remote.slurm.disk
    remote.slurm.shell(f"mount -t tmpfs -o size=1m tmpfs {disk}")
    try:
        remote.sshd.restart()
        assert "No space left on device" in remote.failure(code=None)
    finally:
        remote.slurm.shell(f"umount {disk}")


def test_an_input_that_compute_nodes_cannot_see_is_named(direct, slurm):
    (slurm.disk / "reads.txt").write_text("ACGT")
    direct.configure("true", [{"class": "File", "path": str(slurm.disk / "reads.txt")}])
    assert f"{slurm.disk}/reads.txt is missing (seen from the node of job" in direct.failure(code=6)


def test_ctrl_c_cancels_running_and_waiting_jobs_and_no_others(remote, slurm):
    other = slurm.call("sbatch", "--parsable", "--hold", "-o", "/dev/null", "--wrap", "true").strip()
    remote.configure(WAIT, 40)
    running = remote.start_and_wait_for(16)
    running.signal(signal.SIGINT)
    running.finish(130)
    assert slurm.jobs() == [other]
    assert "_" not in slurm.calls("scancel")[0]  # The array as a whole.
    assert len(remote.starts()) == 16


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_resume_adopts_finished_running_and_waiting_jobs(remote, slurm, project, number):
    script = f'if [ "$0" = 0 ]; then until [ -e "$SIGNS/early" ]; do sleep 0.1; done; else {WAIT}fi; echo "$0"'
    remote.configure(script, 20)
    running = remote.start_and_wait_for(16)
    running.signal(number)
    running.finish(None)
    (remote.signs / "early").touch()
    wait_until(lambda: len(remote.starts()) == 17)
    queries = len(slurm.calls("squeue"))
    resumed = project.start("resume", "test")
    wait_until(lambda: len(slurm.calls("squeue")) > queries + 2)
    remote.release()
    assert remote.results(resumed) == [str(item) for item in range(20)]
    assert len(remote.starts()) == 20
    assert len(slurm.calls("sbatch")) == 1


def test_resume_on_the_login_node_adopts_jobs_that_run_on_that_machine(direct, slurm, project):
    direct.configure(f'{WAIT}echo "$0"', 2)
    running = direct.start_and_wait_for(2)
    running.signal(signal.SIGKILL)
    running.finish(None)
    queries = len(slurm.calls("squeue"))
    resumed = project.start("resume", "test")
    wait_until(lambda: len(slurm.calls("squeue")) > queries + 1)
    direct.release()
    assert direct.results(resumed) == direct.starts() == ["0", "1"]


def test_jobs_outlast_a_cut_connection_and_a_long_outage(remote, slurm, project):
    remote.configure(f'{WAIT}echo "$0"', 3)
    running = remote.start_and_wait_for(3)
    relay = remote.sshd.relay
    connections = relay.connections
    relay.cut()
    wait_until(lambda: relay.connections > connections)
    relay.accepting = False
    relay.cut()
    assert "cannot reach" in remote.failure(running, code=6)
    assert len(slurm.jobs("R")) == 3
    relay.accepting = True
    remote.release()
    assert remote.results(project.start("resume", "test")) == ["0", "1", "2"]
    assert len(slurm.calls("sbatch")) == 1


@pytest.mark.parametrize("hook", ['"$@" >/dev/null; touch SENT; sleep 5', "touch SENT; sleep 5"])
def test_a_crash_in_mid_submission_neither_orphans_nor_doubles_a_job(direct, slurm, project, hook):
    slurm.hook("sbatch", hook.replace("SENT", f"{direct.signs}/sent"))
    direct.configure('sleep 2; echo "$0"', 3)
    running = direct.start()
    wait_until((direct.signs / "sent").exists)
    running.signal(signal.SIGKILL)
    running.finish(None)
    slurm.hook("sbatch", 'exec "$@"')
    assert direct.results(project.start("resume", "test")) == ["0", "1", "2"]
    assert direct.starts() == ["0", "1", "2"]


def test_a_secret_does_not_stay_in_a_cancelled_jobs_folder(direct, slurm, project):
    direct.configure("true", ["hunter2-secret"], service={"begin": "now+1hour"}, workdir=project / "work")
    workflow = (project / "main.cwl").read_text()
    project.write("main.cwl", workflow.replace("{", '{"hints": {"cwltool:Secrets": {"secrets": ["items"]}},', 1))
    running = direct.start()
    slurm.call("scancel", *wait_until(slurm.jobs))
    assert "CANCELLED" in direct.failure(running)
    assert not [path for path in (project / "work").rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


@pytest.fixture(scope="module")
def accounted():
    require(*Slurm.programs, *Slurm.accounting_programs)
    with Slurm("MaxArraySize=5", accounting=True) as slurm:
        yield slurm


def test_a_submit_limit_is_back_pressure_and_arrays_keep_to_the_clusters_size(project, accounted):
    accounted.reset()
    accounted.call("sacctmgr", "-i", "modify", "user", "root", "set", "MaxSubmitJobs=7")
    run = Run(project, accounted)
    run.configure(f'{WAIT}echo "$0"', 20)
    running = run.start_and_wait_for(7)
    wait_until(lambda: "room" in running.stderr.read_text())
    run.release()
    assert run.results(running) == [str(item) for item in range(20)]
    assert len(run.starts()) == 20
    assert running.stderr.read_text().count("AssocMaxSubmitJobLimit") == 1
    assert max(map(int, re.findall(r"--array=0-(\d+)", "".join(accounted.calls("sbatch"))))) == 4


def test_accounts_tell_the_end_of_a_job_that_the_controller_has_forgotten(project, accounted):
    accounted.reset()
    run = Run(project, accounted)
    run.configure("true", 2, service={"begin": "now+1hour"})
    running = run.start()
    jobs = wait_until(accounted.jobs)
    wait_until(lambda: len(accounted.calls("squeue")) > 1)
    running.signal(signal.SIGKILL)
    running.finish(None)
    accounted.call("scancel", jobs[0].partition("_")[0])
    # A job's end reaches the accounts seconds before its folder does.
    asking = ("sacct", "-P", "-o", "State,WorkDir", "-j", jobs[0].partition("_")[0])
    wait_until(lambda: re.search("CANCELLED.*queue-", accounted.call(*asking)))
    accounted.hook("squeue", "true")
    assert "CANCELLED in job" in run.failure(project.start("resume", "test"))
