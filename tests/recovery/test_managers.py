"""The managers' interfaces, and what the built-in ones do on this machine alone."""

import json
import os
import stat

import pytest

from tests.support.project import wait_until
from tests.support.workflows import checkpoints, file, glob, rollback, step, workflow

RECORDING = """
    import json
    from streamflow.core.recovery import CheckpointManager, FailureManager

    def note(*call):
        with open("calls", "a") as file:
            file.write(json.dumps(call) + "\\n")

    class Checkpoints(CheckpointManager):
        schema = {"type": "object"}

        def register(self, data_location):
            note("register", data_location.location, data_location.size, open(data_location.path).read())

        async def close(self):
            note("close checkpoints")

    class Failures(FailureManager):
        schema = {"type": "object"}

        async def notify(self, output_port, output_token, job_token=None):
            job = job_token.value
            recovering = await self.is_recovering(job.name)
            note("notify", output_port, output_token.value["size"], output_token.tag, job.name, job.attempt, recovering)

        async def recover(self, job, step, exception):
            states = [await self.is_recovering(name) for name in (job.name, "/work/0")]
            note("recover", job.name, job.inputs, job.attempt, job.location, step.path, str(exception), states)

        async def close(self):
            note("close failures")
"""


def test_the_engine_goes_through_the_managers(project, lab):
    project.write("site/recording.py", RECORDING)
    project.write("site/recording-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: recording\nVersion: 1\n")
    project.write(
        "site/recording-1.dist-info/entry_points.txt",
        """
        [streamflow.checkpoint_managers]
        recording = recording:Checkpoints
        [streamflow.failure_managers]
        recording = recording:Failures
        """,
    )
    project.env["PYTHONPATH"] = str(project / "site")
    tool = lab.tool("work", 'if [ "$1" = 20 ] && once x; then exit 7; fi; echo "$1"', {"n": "int"})
    process = workflow({"ns": "int[]"}, {"work": step(tool, "n", n="ns")}, out="work/out")
    project.configure(
        process, {"ns": [1, 20]}, checkpointManager={"type": "recording"}, failureManager={"type": "recording"}
    )
    project.streamflow("run", "--cores", "1")
    project.streamflow("fork", "last", "streamflow.yml")
    closing = [["close checkpoints"], ["close failures"]]
    assert [json.loads(line) for line in (project / "calls").read_text().splitlines()] == [
        ["register", "local", 2, "1\n"],
        ["notify", "out", 2, "0.0", "/work/0", 1, False],
        ["recover", "/work/1", {"n": 20}, 1, "local", "/work", "exit code 7", [True, False]],
        ["register", "local", 3, "20\n"],
        ["notify", "out", 3, "0.1", "/work/1", 2, False],
        *closing,
        *closing,
    ]


def test_max_retries_counts_re_executions_and_the_error_lists_them(project, lab):
    script = 'echo junk > junk; echo said >&2; exit $(wc -l < "$LAB/executions")'
    project.configure(workflow({}, {"work": step(lab.tool("work", script))}), **rollback(max_retries=2))
    stderr = project.streamflow("run", code=1).stderr
    assert lab.executions == {"work": 3}
    assert "all 2 of its retries" in stderr
    assert all(f"attempt {n}: exit code {n}" in stderr for n in (1, 2, 3))
    folders = [attempt["folder"] for attempt in project.jobs()["/work"]["attempts"]]
    assert [os.path.exists(f"{folder}/out/junk") for folder in folders] == [False, False, True]
    assert all(os.path.getsize(f"{folder}/stderr.log") for folder in folders)


def test_without_a_limit_identical_failures_warn_and_back_off(project, lab):
    project.configure(lab.tool("work", '[ $(wc -l < "$LAB/executions") = 4 ]'), failureManager={"type": "default"})
    assert "failed 3 times in the same way" in project.streamflow("run").stderr


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ({"permanentFailCodes": [9]}, 1),
        ({"successCodes": [9], "outputs": {"n": glob("x", "int", outputEval="$(self[5].size)")}}, 4),
    ],
)
def test_permanent_codes_and_expression_errors_are_not_retried(project, lab, more, code):
    project.configure(lab.tool("work", "exit 9", **more), **rollback(max_retries=5))
    project.streamflow("run", code=code)
    assert lab.executions == {"work": 1}


def test_a_disabled_manager_is_off(project, lab):
    project.configure(lab.tool("work", "exit 1"), failureManager={"type": "rollback", "enabled": False})
    project.streamflow("run", code=1)
    assert lab.executions == {"work": 1}


def losing(lab, make="echo made", harm='rm "$(readlink "$1")"'):
    """A consumer that destroys its input and fails, once, beside one that has already read it."""
    steps = {
        "make": step(lab.tool("make", make)),
        "early": step(lab.tool("early", 'cat "$1"', {"f": "File"}), f="make/out"),
        "late": step(
            lab.tool("late", f'if once x; then gate late; {harm}; exit 1; fi; cat "$1"', {"f": "File", "g": "File"}),
            f="make/out",
            g="early/out",
        ),
    }
    return workflow({}, steps, early="early/out", late="late/out")


@pytest.mark.parametrize("harm", ['rm "$(readlink "$1")"', 'echo junk > "$1"'])
def test_a_lost_or_changed_output_is_made_again(project, lab, harm):
    lab.open("late")
    project.configure(losing(lab, harm=harm), **rollback(max_retries=1))
    assert project.streamflow("run").text("late") == "made\n"
    assert lab.executions == {"make": 2, "early": 1, "late": 2}


def test_other_bytes_redo_the_finished_consumers_free_of_charge(project, lab):
    lab.open("late")
    project.configure(losing(lab, make="echo $$"), **rollback(max_retries=1))
    result = project.streamflow("run")
    assert result.text("early") == result.text("late")
    assert lab.executions == {"make": 2, "early": 2, "late": 2}
    assert project.jobs()["/early"]["causes"] == []


def test_a_rollback_counts_against_the_producer(project, lab):
    lab.open("late")
    project.configure(losing(lab, make="! once flaky || exit 4; echo made"), **rollback(max_retries=1))
    stderr = project.streamflow("run", code=1).stderr
    assert "/make has used all 1 of its retries" in stderr
    assert "attempt 2: its output out.txt was lost" in stderr


def test_a_lost_workflow_input_is_not_retried(project, lab):
    tool = lab.tool("work", 'rm "$(readlink "$1")"; exit 1', {"f": "File"})
    project.configure(tool, {"f": file(project.write("data", "data"))}, **rollback())
    assert "changed or removed" in project.streamflow("run", code=5).stderr
    assert lab.executions == {"work": 1}


def stored(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.parent.name != "holds"]


def test_a_checkpoint_spares_the_producer(project, lab, tmp_path):
    project.configure(losing(lab), **rollback(), **checkpoints("data/kept"))
    running = project.start("run", project / "streamflow.yml", cwd=tmp_path)
    lab.wait_at("late")
    wait_until(lambda: stored(project / "data/kept"))
    lab.open("late")
    assert running.finish().text("late") == "made\n"
    assert lab.executions == {"make": 1, "early": 1, "late": 2}
    (copy,) = stored(project / "data/kept")  # All three jobs made the same content.
    assert (copy.is_symlink(), copy.stat().st_nlink) == (False, 1)


def test_a_damaged_checkpoint_is_replaced_and_never_used(project, lab):
    project.configure(
        lab.tool("work", "mkdir d; echo good > d/f", outputs={"d": glob("d", "Directory")}), **checkpoints()
    )
    project.streamflow("run")
    (copy,) = stored(project / "checkpoints")
    copy.write_text("evil\n")
    project.streamflow("run")
    assert copy.read_text() == "good\n"


def test_a_failed_copy_is_reported_and_the_run_goes_on(project, lab):
    project.configure(lab.tool("work", "true"), **checkpoints())
    project.write("checkpoints/da", "in the way of the empty file's digest")
    assert "No checkpoint of" in project.streamflow("run").stderr


def test_the_default_checkpoint_folder_is_safe_among_users(project, lab, tmp_path):
    project.env["TMPDIR"] = str(tmp_path)
    project.configure(lab.tool("work", "echo x"), checkpointManager={"type": "default"})
    project.streamflow("run")
    top = tmp_path / "streamflow/checkpoint"
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (top.parent, top, top / str(os.getuid()))]
    assert modes == [0o1777, 0o1777, 0o700]
    assert len(stored(top)) == 1
