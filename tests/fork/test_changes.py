"""Changes to what lies around the documents: which must be noticed, and which must cost nothing."""

import shutil

import pytest

from tests.fork.test_fork import fork, pipeline
from tests.support.workflows import checkpoints, file, glob, step, workflow


def test_secondary_files_and_the_contents_of_directories_count(project, lab):
    index = lab.tool("index", 'cat "$1.idx"', {"f": {"type": "File", "secondaryFiles": [".idx"]}})
    folder = lab.tool("folder", 'cat "$1"/deep/*', {"d": "Directory"})
    inputs = {"f": {"type": "File", "secondaryFiles": [".idx"]}, "d": "Directory"}
    process = workflow(inputs, {"i": step(index, f="f"), "d": step(folder, d="d")}, i="i/out", d="d/out")
    project.configure(process, {"f": file(project.write("a", "a")), "d": file("d", "Directory")})
    edited = [project.write("a.idx", "1"), project.write("d/deep/x", "1")]
    project.streamflow("run")
    for path in edited:  # As `cp -p` leaves it: the same size and time.
        shutil.copystat(path, other := project.write("other", "2"))
        shutil.copy2(other, path)
    result = fork(project)
    assert (result.text("i"), result.text("d")) == ("2", "2")


def test_an_input_directory_may_contain_the_records(project, lab):
    tool = lab.tool("work", '[ -e "$LAB/open-x" ]; cat "$1/data.txt"', {"d": "Directory"})
    project.configure(tool, {"d": file(".", "Directory")}, **checkpoints(".streamflow/checkpoints"))
    project.write("data.txt", "x")
    project.streamflow("run", "--outdir", "../first", code=1)
    lab.open("x")
    project.streamflow("resume", "last")
    assert fork(project, options=["--outdir", "../second"]).text("out") == "x"
    assert lab.take() == {"work": 2}


def test_what_a_tool_added_to_an_input_directory_stops_no_resume(project, lab):
    index = lab.tool("index", 'touch "$1/index"', {"d": "Directory"})
    search = lab.tool("search", '[ -e "$LAB/open-x" ]', {"f": "File"})
    steps = {"index": step(index, d="d"), "search": step(search, f="index/out")}
    project.configure(workflow({"d": "Directory"}, steps, out="search/out"), {"d": file("d", "Directory")})
    project.write("d/genome", "x")
    project.streamflow("run", "--name", "source", code=1)
    project.streamflow("resume", "source", code=1)
    lab.open("x")
    project.streamflow("rerun", "--recover", "source")
    assert lab.take() == {"index": 1, "search": 3}
    assert "input d changed" in fork(project, options=["--dry-run"]).stdout
    project.write("d/added by hand", "y")
    assert "has changed" in project.streamflow("resume", "source", code=5).stderr


@pytest.mark.parametrize("field", ["baseCommand", "arguments"])
def test_a_script_that_an_interpreter_is_given_counts(project, lab, field):
    script = project.write("script.sh", "echo one")
    project.configure(lab.tool("", "") | {"baseCommand": ["env"]} | {field: ["sh", "-e", str(script)]})
    project.streamflow("run")
    assert "1 reused" in fork(project).stderr
    project.write("script.sh", "echo two")
    result = fork(project)
    assert result.text("out") == "two\n"
    assert "script.sh changed" in result.stderr


def test_a_script_that_an_expression_stages_counts(project, lab):
    listing = "${ return [{class: 'File', location: 'script.sh'}]; }"
    requirements = {"InlineJavascriptRequirement": {}, "InitialWorkDirRequirement": {"listing": listing}}
    project.configure(lab.tool("work", ". ./script.sh", requirements=requirements))
    project.write("script.sh", "echo one")
    project.streamflow("run")
    fork(project)
    assert lab.take() == {"work": 1}
    project.write("script.sh", "echo two")
    assert fork(project).text("out") == "two\n"


def test_recover_stops_at_any_changed_file_that_is_not_in_the_snapshot(project, lab):
    reference = {"type": "File", "default": file("reference"), "secondaryFiles": [".idx"]}
    project.configure(workflow({}, {"a": step(lab.tool("a", 'cat "$1.idx"', {"f": reference}))}, out="a/out"))
    project.write("reference", "r")
    project.write("reference.idx", "1")
    project.streamflow("run")
    project.write("reference.idx", "2")
    assert "reference.idx has changed" in project.streamflow("rerun", "--recover", "last", code=5).stderr


def test_a_given_file_is_never_taken_from_the_snapshot(project, lab):
    project.configure(lab.tool("work", 'cat "$1"', {"f": {"type": "File", "default": file("data.txt")}}))
    project.write("data.txt", "old")
    project.streamflow("run")
    project.write("data.txt", "new")
    script = "import streamflow; print(open(streamflow.fork('last', f='data.txt').outputs['out']['path']).read())"
    assert project.start("-c", script, program="python").finish().stdout == "new\n"
    assert project.streamflow("rerun", "last").text("out") == "new"


def test_a_project_that_was_moved_keeps_its_work(project, lab):
    def move(name):
        project.path = project.path.rename(project.path.with_name(name))

    project.write("data.txt", "x")
    project.configure(pipeline(lab), {"data": file("data.txt"), "ns": [1, 2], "title": "T"}, **checkpoints())
    lab.open("fail2")
    project.streamflow("run", "--name", "source", "--on-error", "continue", "--", "--title", "Given", code=1)
    move("moved é")
    project.streamflow("resume", "source", code=1)
    move("again")
    (lab.folder / "open-fail2").unlink()
    lab.take()
    project.streamflow("resume", "source")
    assert (project / "out.txt").read_text() == "Given\n1 X\n2 X\n"
    assert lab.take() == {"score 2": 1, "merge": 1}
    move("last")
    assert fork(project, "--ns", "1").text("out") == "Given\n1 X\n"
    assert lab.take() == {"merge": 1}
    assert "1 X" in project.streamflow("logs", "source", "/score/0").stdout
    project.streamflow("clean", "--all")
    assert not [*project.path.glob(".streamflow/work/*"), *project.path.glob("checkpoints/??/*")]
    assert not any((project.path.parent / name).exists() for name in ("project", "moved é", "again"))


def test_recover_keeps_reusing_across_environments(project, lab):
    steps = {
        "a": step(lab.tool("a", '[ ! -e "$LAB/open-fail" ]')),
        "b": step(lab.tool("b", "", {"f": "File"}), f="a/out"),
    }
    process = workflow({}, steps, out="b/out")
    project.configure(process)
    project.streamflow("run")
    process["requirements"]["EnvVarRequirement"] = {"envDef": {"A": "b"}}
    project.write("main.cwl", process)
    lab.open("fail")
    fork(project, options=["--reuse-across-environments", "--force-rerun-action", "/a"], code=1)
    (lab.folder / "open-fail").unlink()
    lab.take()
    project.streamflow("rerun", "--recover", "last")
    assert lab.take() == {"a": 1}


def test_a_moved_project_replays_documents_from_outside_it(project, lab):
    tool = project.write("../tool.cwl", lab.tool("a", "echo recorded"))
    project.configure(workflow({}, {"a": {"run": "../tool.cwl", "in": {}, "out": ["out"]}}, out="a/out"))
    project.streamflow("run")
    tool.unlink()
    (project / "../deeper").mkdir()
    project.path = project.path.rename(project.path.parent / "deeper/project")
    assert project.status()["outputs"]["out"]["path"] == str(project / "out.txt")
    assert project.streamflow("rerun", "last").text("out") == "recorded\n"


def test_a_directory_that_links_to_an_input_follows_that_input(project, lab):
    gather = lab.tool("gather", 'mkdir d; ln -s "$1" d/f', {"f": "File"}, {"d": glob("d", "Directory")})
    project.configure(gather, {"f": file(project.write("data.txt", "x"))})
    project.streamflow("run")
    project.write("data.txt", "y")
    fork(project, "--f", project.write("kept/data.txt", "x"), options=["--outdir", "results"])
    assert (project / "results/d/f").read_text() == "x"


def test_a_copied_project_forks_its_runs_and_leaves_the_original_alone(project, lab):
    project.write("data.txt", "x")
    project.configure(pipeline(lab), {"data": file("data.txt"), "ns": [1, 2], "title": "T"})
    lab.open("fail2")
    project.streamflow("run", "--on-error", "continue", code=1)
    (lab.folder / "open-fail2").unlink()
    lab.take()
    original, project.path = project.path, shutil.copytree(project.path, project / "../copy", symlinks=True).resolve()
    before = set(original.rglob("*"))
    assert "is a copy of" in project.streamflow("resume", "last", code=2).stderr
    assert fork(project).text("out") == "T\n1 X\n2 X\n"
    assert lab.take() == {"score 2": 1, "merge": 1}
    assert set(original.rglob("*")) == before


def test_requirements_in_the_settings_file_count_when_a_document_is_forked(project, lab):
    def settings(value):
        return {"cwl:requirements": [{"class": "EnvVarRequirement", "envDef": [{"envName": "A", "envValue": value}]}]}

    project.configure(lab.tool("work", "echo $A"), settings("1"))
    project.streamflow("run")
    project.write("inputs.yml", settings("2"))
    assert project.streamflow("fork", "last", "main.cwl").text("out") == "2\n"


def test_an_impossible_output_folder_is_refused_before_any_job(project, lab):
    project.configure(lab.tool("work", ""))
    assert "main.cwl is not a folder" in project.streamflow("run", "--outdir", "main.cwl/results", code=2).stderr
    assert lab.take() == {}


@pytest.mark.parametrize(("meanwhile", "executions"), [("new", 2), ("old", 1)])
def test_an_input_edited_under_a_job_and_put_back_leaves_no_false_result(project, lab, meanwhile, executions):
    project.configure(lab.tool("work", 'gate g; cat "$1"', {"f": "File"}), {"f": file(project.write("data", "old"))})
    running = project.start("run")
    lab.wait_at("g")
    project.write("data", meanwhile)
    lab.open("g")
    assert ("will not be reused" in running.finish().stderr) == (meanwhile == "new")
    project.write("data", "old")
    assert fork(project).text("out") == "old"
    assert lab.take() == {"work": executions}


def test_each_job_counts_with_the_version_of_the_program_that_it_ran(project, lab):
    (program := project.write("program", "#!/bin/sh\necho old")).chmod(0o755)
    say = lab.tool("", "", {"after": "File?"}) | {"baseCommand": str(program)}
    wait = lab.tool("wait", "gate g", {"after": "File"})
    steps = {"a": step(say), "wait": step(wait, after="a/out"), "b": step(say, after="wait/out")}
    project.configure(workflow({}, steps, out="b/out"))
    running = project.start("run")
    lab.wait_at("g")
    program.write_text("#!/bin/sh\necho new")
    lab.open("g")
    assert running.finish().text("out") == "new\n"
    program.write_text("#!/bin/sh\necho old")
    assert fork(project).text("out") == "old\n"
