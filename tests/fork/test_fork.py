import os
import shutil

import pytest

from tests.support.workflows import checkpoints, file, glob, step, workflow

ALL = {"prepare": 1, "score 1": 1, "score 2": 1, "merge": 1}


def pipeline(lab):
    prepare = lab.tool("prepare", 'tr a-z A-Z < "$1"', {"f": "File"})
    score = lab.tool("score $1", '[ ! -e "$LAB/open-fail$1" ]; echo "$1 $(cat "$2")"', {"n": "int", "f": "File"})
    merge = lab.tool("merge", 'echo "$1"; shift; cat "$@"', {"title": "string", "parts": "File[]"})
    steps = {
        "prepare": step(prepare, f="data"),
        "score": step(score, "n", n="ns", f="prepare/out"),
        "merge": step(merge, title="title", parts="score/out"),
    }
    return workflow(
        {"data": "File", "ns": "int[]", "title": {"type": "string", "doc": "A heading."}}, steps, out="merge/out"
    )


@pytest.fixture
def process(project, lab):
    """The pipeline, configured. A test edits it and writes it back to main.cwl."""
    process = pipeline(lab)
    project.configure(process, {"data": file(project.write("data.txt", "x")), "ns": [1, 2], "title": "T"})
    return process


@pytest.fixture
def finished(project, lab, process):
    project.streamflow("run", "--name", "source", "--label", "study=a", "--env", "MODE=one")
    assert lab.take() == ALL
    return process


def fork(project, *inputs, options=(), run="last", code=0):
    return project.streamflow("fork", *options, run, "streamflow.yml", *inputs, code=code)


def tool_of(process, name):
    return process["steps"][name]["run"]


def test_a_fork_is_a_new_run_that_leaves_its_source_alone(project, lab, finished):
    database = next(project.path.glob(".streamflow/runs/*/run.db"))
    source, before = project.status(), database.read_bytes()
    result = fork(project, "--title", "New")
    assert lab.take() == {"merge": 1}
    status = project.status()
    assert (project / status["name"] / "out.txt").read_text() == "New\n1 X\n2 X\n"
    assert (status["source"], status["labels"]) == (source["id"], {"study": "a"})
    assert "3 reused, 1 ran. Time saved" in result.stderr
    assert "input title changed" in result.stderr
    assert database.read_bytes() == before


def test_inputs_keep_their_values_through_forks_of_forks(project, lab, finished):
    fork(project, "--title", "New")
    assert fork(project, "--ns", "3", "--ns", "2", "--ns", "1").text("out") == "New\n3 X\n2 X\n1 X\n"
    assert lab.take() == {"merge": 2, "score 3": 1}


def test_an_edited_settings_entry_is_a_change_and_an_option_beats_it(project, lab, finished):
    fork(project, "--title", "Kept")
    project.write("inputs.yml", {"data": file("data.txt"), "ns": [2], "title": "T"})
    assert fork(project).text("out") == "Kept\n2 X\n"
    project.write("inputs.yml", {"data": file("data.txt"), "ns": [1], "title": "Edited"})
    assert fork(project, "--title", "Option").text("out") == "Option\n1 X\n"


def test_a_deleted_input_can_be_replaced_and_paths_do_not_count(project, lab, finished):
    (project / "data.txt").unlink()
    assert "data.txt" in fork(project, code=5).stderr
    fork(project, "--data", project.write("elsewhere/data.txt", "x"))
    assert lab.take() == {}


def test_an_edit_that_gives_the_same_output_stops_there(project, lab, finished):
    tool_of(finished, "prepare")["baseCommand"][2] += " | cat"
    project.write("main.cwl", finished)
    assert "baseCommand changed" in fork(project).stderr
    assert lab.take() == {"prepare": 1}


def test_documentation_resources_and_bindings_do_not_count(project, lab, finished):
    requirements = {"ResourceRequirement": {"ramMin": 99}, "ToolTimeLimit": {"timelimit": 99}}
    tool_of(finished, "prepare").update(doc="new", label="new", requirements=requirements)
    project.configure(
        finished,
        (project / "inputs.yml").read_text(),
        bindings=[{"step": "/score", "target": {"deployment": "other"}}],
        deployments={"other": {"type": "local", "config": {}, "workdir": "other"}},
    )
    stderr = fork(project, options=["--env", "MODE=two"]).stderr
    assert lab.take() == {}
    assert "--force-rerun-action /prepare" in stderr


def test_a_tools_environment_counts_unless_told_otherwise(project, lab, finished):
    tool_of(finished, "prepare")["requirements"] = {"EnvVarRequirement": {"envDef": {"A": "b"}}}
    project.write("main.cwl", finished)
    fork(project, options=["--reuse-across-environments"], run="source")
    assert lab.take() == {}
    assert "EnvVarRequirement changed" in fork(project, run="source").stderr
    assert lab.take() == {"prepare": 1}


def test_a_script_on_the_path_counts(project, lab):
    script = project.write("bin/mine", "#!/bin/sh\necho one\n")
    script.chmod(0o755)
    project.env["PATH"] = f"{script.parent}:{project.env['PATH']}"
    project.configure(lab.tool("", "") | {"baseCommand": "mine"})
    project.streamflow("run")
    os.utime(script)
    fork(project)
    assert project.jobs()["/"]["status"] == "reused"
    project.write("bin/mine", "#!/bin/sh\necho two\n")
    result = fork(project)
    assert result.text("out") == "two\n"
    assert "bin/mine changed" in result.stderr


@pytest.mark.parametrize(
    ("actions", "executions"),
    [(["/score/1"], {"score 2": 1}), (["/score", "merge"], {"score 1": 1, "score 2": 1, "merge": 1}), (["/"], ALL)],
)
def test_forcing(project, lab, finished, actions, executions):
    fork(project, options=[word for action in actions for word in ("--force-rerun-action", action)])
    assert lab.take() == executions


def test_a_job_can_be_forced_that_only_the_source_of_a_failed_fork_has(project, lab, finished):
    lab.open("fail3")
    fork(project, "--ns", "3", code=1)
    fork(project, "--ns", "[1, 2]", options=["--force-rerun-action", "/score/1"])
    assert lab.take() == {"score 3": 1, "score 2": 1}


def test_an_unknown_action_is_ignored_with_a_warning(project, lab, finished):
    assert "Did you mean '/score'?" in fork(project, options=["--force-rerun-action", "/scor"]).stderr
    assert lab.take() == {}


def test_wrong_inputs_are_refused_and_help_shows_the_right_ones(project, lab, finished):
    assert "Did you mean 'title'?" in fork(project, "--titel", "x", code=5).stderr
    assert "--ns takes" in fork(project, "--ns", "x", code=5).stderr
    assert len(project.streamflow("list", "--json").outputs) == 1
    shown = " ".join(fork(project, "--help").stdout.split())
    assert "--title STRING A heading." in shown


def test_dry_run_explains_and_changes_nothing(project, lab, finished):
    before = sorted(project.path.rglob("*"))
    rows = [
        line.split(None, 4)
        for line in fork(project, "--ns", "1", "--ns", "5", options=["--dry-run"]).stdout.splitlines()
    ]
    assert rows[1:4] == [
        ["/prepare", "1", "0", "0"],
        ["/score", "1", "1", "0", "input n changed"],
        ["/merge", "0", "0", "1", "it depends on results not yet known"],
    ]
    assert (lab.take(), sorted(project.path.rglob("*"))) == ({}, before)


def test_cleaned_files_are_made_again_only_if_needed(project, lab, finished):
    for folder in project.path.glob(".streamflow/work/*/local/*/*-[ps]*"):
        shutil.rmtree(folder)
    fork(project)
    assert lab.take() == {}
    assert "is gone" in fork(project, "--title", "New", options=["--dry-run"]).stdout
    fork(project, "--title", "New")
    assert lab.take() == ALL


def test_editing_a_delivered_output_or_a_kept_one_corrupts_no_fork(project, lab, finished):
    project.write("out.txt", "T\n1 Y\n2 Y\n")
    assert (fork(project).text("out"), lab.take()) == ("T\n1 X\n2 X\n", {})
    next(project.path.glob(".streamflow/work/*/local/*/*-merge/out/out.txt")).write_text("T\n1 Y\n2 Y\n")
    assert (fork(project).text("out"), lab.take()) == ("T\n1 X\n2 X\n", {"merge": 1})


def test_a_checkpoint_serves_a_fork(project, lab):
    project.configure(
        pipeline(lab), {"data": file(project.write("data.txt", "x")), "ns": [1, 2], "title": "T"}, **checkpoints()
    )
    project.streamflow("run")
    lab.take()
    fork(project)
    shutil.rmtree(project / ".streamflow/work")
    assert (fork(project, "--title", "New").text("out"), lab.take()) == ("New\n1 X\n2 X\n", {"merge": 1})


def test_a_fork_that_fails_early_loses_nothing_of_its_source(project, lab, finished):
    broken = pipeline(lab)
    tool_of(broken, "prepare")["baseCommand"][2] += "; exit 1"
    project.write("main.cwl", broken)
    fork(project, code=1)
    project.write("main.cwl", finished)
    fork(project)
    assert lab.take() == {"prepare": 1}


def test_replicates_are_distinct_and_keep_their_results(project, lab):
    draw = lab.tool("draw", "echo $$", {"n": "int"})
    project.configure(workflow({"ns": "int[]"}, {"draw": step(draw, "n", n="ns")}, out="draw/out"), {"ns": [1, 1]})
    first = project.streamflow("run").text("out")
    second = fork(project, "--ns", "[2, 1, 1, 1]").text("out")
    assert (second[1:3], len(set(second)), lab.take()) == (first, 4, {"draw": 4})


def test_work_reuse_is_honoured(project, lab):
    project.configure(lab.tool("work", "true", requirements={"WorkReuse": {"enableReuse": False}}))
    project.streamflow("run")
    fork(project)
    assert lab.take() == {"work": 2}


def test_an_update_in_place_never_touches_the_source_run(project, lab):
    listing = {"listing": [{"entry": "$(inputs.f)", "writable": True}]}
    requirements = {"InplaceUpdateRequirement": {"inplaceUpdate": True}, "InitialWorkDirRequirement": listing}
    add = lab.tool(
        "add", '[ ! -e "$LAB/open-fail" ]; echo more >> f', {"f": "File"}, {"f": glob("f")}, requirements=requirements
    )
    steps = {"make": step(lab.tool("make", "echo start > f", outputs={"f": glob("f")})), "add": step(add, f="make/f")}
    project.configure(workflow({}, steps, out="add/f"))
    lab.open("fail")
    project.streamflow("run", "--name", "source", code=1)
    (lab.folder / "open-fail").unlink()
    lab.take()
    for _ in range(2):
        assert (fork(project, run="source").text("out"), lab.take()) == ("start\nmore\n", {"add": 1})
    assert fork(project).text("out") == "start\nmore\n"


def test_a_cwl_file_runs_under_the_recorded_configuration(project, lab, finished):
    tool_of(finished, "merge")["baseCommand"][2] += '; echo "$MODE"'
    project.write("other.cwl", finished)
    (project / "streamflow.yml").unlink()
    assert project.streamflow("fork", "last", "other.cwl").text("out").endswith("one\n")
    assert project.streamflow("rerun", "last").text("out").endswith("one\n")


def test_rerun_reuses_nothing_and_recover_what_succeeded(project, lab, process):
    lab.open("fail2")
    project.streamflow("run", "--name", "source", "--on-error", "continue", code=1)
    (lab.folder / "open-fail2").unlink()
    lab.take()
    project.write("main.cwl", "ruined")
    assert project.streamflow("rerun", "--recover", "source").text("out") == "T\n1 X\n2 X\n"
    assert lab.take() == {"score 2": 1, "merge": 1}
    project.streamflow("rerun", "last")
    assert lab.take() == ALL


def test_recover_refuses_new_code_new_inputs_and_changed_files(project, finished):
    for words in (["main.cwl"], ["--title", "New"]):
        assert "streamflow fork" in project.streamflow("rerun", "--recover", "last", *words, code=2).stderr
    project.write("data.txt", "y")
    assert "data.txt has changed" in project.streamflow("rerun", "--recover", "last", code=5).stderr


def test_the_snapshot_has_imports_includes_and_default_scripts(project, lab):
    project.write("lib/library.js", "function word() { return 'recorded'; }")
    project.write("lib/outputs.yml", "- {id: out, type: stdout}")
    project.write("lib/script.sh", '#!/bin/sh\necho one "$1"; . ./helpers/more\n').chmod(0o755)
    project.write("lib/helpers/more", "echo helped\n")
    tool = """
        cwlVersion: v1.2
        class: CommandLineTool
        requirements:
          InlineJavascriptRequirement: {expressionLib: [$include: library.js]}
          InitialWorkDirRequirement: {listing: [{class: Directory, location: helpers}]}
        inputs: {script: {type: File, default: {class: File, location: script.sh}}}
        arguments: [$(inputs.script.path), $(word())]
        outputs: {$import: outputs.yml}
    """
    project.write("lib/tool.cwl", tool)
    project.configure(workflow({}, {"work": {"run": "lib/tool.cwl", "in": {}, "out": ["out"]}}, out="work/out"))
    project.streamflow("run", "--name", "source")
    project.write("lib/helpers/more", "echo edited\n")
    assert fork(project).text("out") == "one recorded\nedited\n"
    shutil.rmtree(project / "lib")
    for run in ("source", "last"):
        assert project.streamflow("rerun", run).text("out") == "one recorded\nhelped\n"
    project.streamflow("rerun", "--recover", "source")
    assert project.jobs()["/work"]["status"] == "reused"
