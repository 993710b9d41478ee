"""Staging inputs and collecting outputs, where a mistake would lose or leak a user's data."""

from pathlib import Path

import pytest

from tests.support.workflows import step, workflow


def file(path, **more):
    return {"class": "File", "path": path, **more}


def run(project, script, inputs=None, outputs=None, job=None, listing=None, code=0, version="v1.2", **more):
    requirements = {"InlineJavascriptRequirement": {}}
    if listing is not None:
        requirements["InitialWorkDirRequirement"] = {"listing": listing}
    tool = {
        "cwlVersion": version,
        "class": "CommandLineTool",
        "requirements": requirements,
        "baseCommand": ["sh", "-c", script, "sh"],
        "inputs": inputs or {},
        "outputs": {"out": "stdout"} if outputs is None else outputs,
    }
    project.write("tool.cwl", tool | more)
    project.write("job.json", job or {})
    return project.cwl_runner("--outdir", "results", "tool.cwl", "job.json", code=code)


def test_inputs_of_the_same_name_stay_apart_and_keep_their_secondary_files(project):
    names = ["a/x", "b/x", "c/2", "d/x"]
    for name in names:
        project.write(name, f"{name} ")
        project.write(f"{name}.idx", f"{name}.idx ")
    inputs = {"files": {"type": "File[]", "secondaryFiles": ".idx", "inputBinding": {}}}
    result = run(project, 'for f; do cat "$f" "$f.idx"; done', inputs, job={"files": [file(name) for name in names]})
    assert result.text("out").split() == [part for name in names for part in (name, f"{name}.idx")]


def test_an_entry_beneath_a_staged_directory_does_not_reach_the_original(project):
    project.write("data/kept", "kept ")
    listing = [{"entryname": "data/added", "entry": "added"}, "$(inputs.folder)"]
    job = {"folder": {"class": "Directory", "path": "data"}}
    result = run(project, "cat data/kept data/added", {"folder": "Directory"}, job=job, listing=listing)
    assert result.text("out") == "kept added"
    assert [path.name for path in (project / "data").iterdir()] == ["kept"]


def test_stdout_named_like_a_staged_input_does_not_overwrite_it(project):
    original = project.write("reads.txt", "precious")
    job = {"f": file("reads.txt")}
    result = run(project, "echo new", {"f": "File"}, job=job, listing=["$(inputs.f)"], stdout="$(inputs.f.basename)")
    assert (result.text("out"), original.read_text()) == ("new\n", "precious")


def test_an_entry_may_name_an_input_by_its_staged_path(project):
    project.write("data/deep/x", "found")
    listing = ["$({class: 'File', path: inputs.folder.path + '/deep/x', basename: 'y'})"]
    job = {"folder": {"class": "Directory", "path": "data"}}
    assert run(project, "cat y", {"folder": "Directory"}, job=job, listing=listing).text("out") == "found"


def test_what_an_expression_gives_is_not_evaluated_again(project):
    listing = "$([{entryname: 'x', entry: inputs.text}])"
    assert run(project, "cat x", {"text": "string"}, job={"text": "$(1)"}, listing=listing).text("out") == "$(1)"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"listing": [{"entryname": "a/../../x", "entry": "x"}]}, "not inside the output folder"),
        ({"listing": [{"entryname": "x", "entry": "1"}, {"entryname": "./x", "entry": "2"}]}, "two different things"),
        (
            {"listing": ["$({class: 'Directory', listing: [{class: 'File', basename: '../x', contents: ''}]})"]},
            "plain file name",
        ),
        ({"stdout": "../x"}, "inside the output folder"),
        ({"outputs": {"o": {"type": "File[]", "outputBinding": {"glob": "../*"}}}}, "not inside the output folder"),
        ({"arguments": ["$(inputs.nul)"]}, "NUL"),
    ],
)
def test_names_cannot_leave_their_folder(project, settings, cause):
    inputs = {"nul": {"type": "string", "default": "a\0b"}}
    assert cause in run(project, "true", inputs, code=4, **settings).stderr


def test_an_input_basename_cannot_leave_its_folder(project):
    job = {"f": {"class": "File", "basename": "../x", "contents": ""}}
    assert "plain file name" in run(project, "true", {"f": "File"}, job=job, code=5).stderr


@pytest.mark.parametrize("key", ["path", "location"])
def test_a_report_cannot_name_a_file_that_is_neither_input_nor_output(project, key):
    private = project.write("private", "private")
    script = f"""echo '{{"o": {{"class": "File", "{key}": "file://{private}"}}}}' > cwl.output.json"""
    run(project, script, outputs={"o": "File"}, code=1)
    assert not (project / "results/private").exists()


@pytest.mark.parametrize(
    ("glob", "names"),
    [
        ("*", ["a[1].txt", "a1.txt", "b*", "folder"]),
        (".*", [".hidden"]),
        ("*/", ["folder"]),
        ("b\\*", ["b*"]),
        ("[^a]*", ["b*", "folder"]),
        ("./folder/../a1.txt", ["a1.txt"]),
        ("dangling", []),
    ],
)
def test_globs_follow_posix(project, glob, names):
    script = "touch 'a[1].txt' a1.txt 'b*' .hidden; mkdir folder; ln -s nowhere dangling"
    binding = {"glob": glob, "outputEval": "$(self.map(function (f) { return f.basename; }))"}
    result = run(project, script, outputs={"o": {"type": "string[]", "outputBinding": binding}})
    assert result.outputs["o"] == sorted(names)


def test_a_stream_name_is_not_a_pattern(project):
    result = run(project, "echo other > a1; echo mine", stdout="a[1]")
    assert (Path(result.outputs["out"]["path"]).name, result.text("out")) == ("a[1]", "mine\n")


def test_load_contents_is_cut_short_before_v1_2(project):
    project.write("big", "x" * 70_000)
    inputs = {"f": {"type": "File", "inputBinding": {"loadContents": True, "valueFrom": "$(self.contents.length)"}}}
    assert run(project, 'echo "$1"', inputs, job={"f": file("big")}, version="v1.0").text("out") == "65536\n"


def test_an_ontology_that_cannot_be_read_does_not_stop_the_run(project):
    project.write("x", "x")
    inputs = {"f": {"type": "File", "format": "urn:text"}}
    result = run(project, "echo ran", inputs, job={"f": file("x", format="urn:fasta")}, **{"$schemas": ["absent.owl"]})
    assert result.text("out") == "ran\n"
    assert "absent.owl" in result.stderr


@pytest.mark.parametrize(
    ("type_", "value", "message"),
    [
        ("int[]", [1, "two"], "'x[1]' must be of type int, but it is the string 'two'"),
        ({"type": "enum", "symbols": ["fast", "slow"]}, "fats", "Did you mean 'fast'?"),
        ({"type": "record", "fields": {"n": "int"}}, {}, "'x.n' must be of type int, but it is null"),
        ("File", "reads.fq", "{class: File, path: ...}"),
        ("File", file("absent.fq"), "absent.fq does not exist"),
        ("File", file("."), "is a Directory, not a File"),
        ("File", {"class": "File"}, "needs a location, a path or contents"),
        ("File", {"class": "File", "contents": "", "secondaryFiles": [3]}, "only Files and Directories"),
        ("string", None, "required input 'x'"),
    ],
)
def test_a_wrong_input_is_explained(project, type_, value, message):
    assert message in run(project, "true", {"x": {"type": type_}}, job={"x": value}, code=5).stderr


def test_one_input_may_be_staged_under_two_names(project):
    project.write("x", "x")
    listing = [{"entryname": name, "entry": "$(inputs.f)"} for name in "pq"]
    assert run(project, "cat p q", {"f": "File"}, job={"f": file("x")}, listing=listing).text("out") == "xx"


def test_the_null_device_is_an_empty_file(project, lab):
    nothing = {"type": "File", "default": {"class": "File", "path": "/dev/null"}}
    project.write("main.cwl", lab.tool("work", 'basename "$1"; cat "$1" "$2"', {"a": nothing, "b": "File"}))
    assert project.cwl_runner("main.cwl", "--b", "/dev/null").text("out") == "null\n"


@pytest.mark.parametrize(("change", "code"), [("touch -t 203001010000", 0), ("echo b >", 6)])
def test_a_tool_may_touch_what_another_made_but_not_rewrite_it(project, lab, change, code):
    steps = {
        "make": step(lab.tool("make", "echo a")),
        "use": step(lab.tool("use", f'{change} "$1"', {"made": "File"}), made="make/out"),
    }
    project.write("main.cwl", workflow({}, steps, made="make/out", used="use/out"))
    result = project.cwl_runner("main.cwl", code=code)
    assert "or was changed" in result.stderr if code else result.text("made") == "a\n"


def test_a_workflow_gives_a_format_only_to_a_file_that_has_none(project, lab):
    outputs = {"plain": {"type": "stdout"}, "typed": {"type": "stdout", "format": "https://formats.example/tool"}}
    document = workflow({}, {"make": step(lab.tool("make", "true", outputs=outputs))})
    document["outputs"] = {
        name: {"type": "File", "format": "https://formats.example/workflow", "outputSource": f"make/{name}"}
        for name in outputs
    }
    project.write("main.cwl", document)
    formats = {name: value["format"][24:] for name, value in project.cwl_runner("main.cwl").outputs.items()}
    assert formats == {"plain": "workflow", "typed": "tool"}
