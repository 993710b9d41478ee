import os
from pathlib import Path

from tests.support.workflows import file, glob, step, workflow


def visible(project):
    return {path.name for path in project.path.iterdir()} - {".streamflow", "main.cwl", "inputs.yml", "streamflow.yml"}


def say(lab):
    return lab.tool("say", '[ "$1" != fail ]; echo "$1"', {"word": "string"})


def test_same_named_outputs_get_stable_names_and_keep_their_secondary_files(project, lab):
    outputs = {"bam": glob("x.bam") | {"secondaryFiles": [".bai", "^.idx"]}}
    tool = lab.tool("work", 'for f in x.bam x.bam.bai x.idx; do echo "$1" > $f; done', {"n": "int"}, outputs)
    project.configure(workflow({"ns": "int[]"}, {"w": step(tool, "n", n="ns")}, bam="w/bam"), {"ns": [5, 6]})
    for _ in range(2):
        second = project.streamflow("run").outputs["bam"][1]
        assert visible(project) == {"x.bam", "x.bam.bai", "x.idx", "x_2.bam", "x_2.bam.bai", "x_2.idx"}
        assert [Path(each["path"]).read_text() for each in (second, *second["secondaryFiles"])] == ["6\n"] * 3


def test_only_an_untouched_earlier_output_is_replaced(project, lab):
    project.configure(say(lab))
    project.write("out.txt", "mine")
    assert "out.txt.~1~" in project.streamflow("run", "--", "--word", "one").stderr
    project.streamflow("run", "--", "--word", "two")
    assert visible(project) == {"out.txt", "out.txt.~1~"}
    project.write("out.txt", "owt\n")
    project.streamflow("run", "--", "--word", "three")
    assert [(project / name).read_text() for name in sorted(visible(project))] == ["three\n", "mine", "owt\n"]


def test_a_failed_run_leaves_an_earlier_result_alone(project, lab):
    project.configure(say(lab))
    project.streamflow("run", "--", "--word", "good")
    project.streamflow("run", "--", "--word", "fail", code=1)
    assert (visible(project), (project / "out.txt").read_text()) == ({"out.txt"}, "good\n")


def test_directories_are_never_merged(project, lab):
    project.configure(lab.tool("work", 'mkdir d; touch "d/$1"', {"word": "string"}, {"d": glob("d", "Directory")}))
    project.streamflow("run", "--", "--word", "one")
    project.streamflow("run", "--", "--word", "two")
    assert os.listdir(project / "d") == ["two"]
    project.write("d/notes", "mine")
    project.streamflow("run", "--", "--word", "three")
    assert (os.listdir(project / "d"), sorted(os.listdir(project / "d.~1~"))) == (["three"], ["notes", "two"])


def test_an_earlier_output_that_is_now_an_input_survives(project, lab):
    project.configure(lab.tool("work", 'cat "$1"; echo more', {"f": "File"}))
    project.streamflow("run", "--", "--f", project.write("start", "start\n"))
    project.streamflow("run", "--", "--f", "out.txt")
    assert (project / "out.txt.~1~").read_text() == "start\nmore\n"


def test_an_input_that_passes_through_stays_where_it_is(project):
    project.configure(workflow({"f": "File"}, {}, out="f"), {"f": file(project.write("data.txt", "data"))})
    inode = (project / "data.txt").stat().st_ino
    assert project.streamflow("run").text("out") == "data"
    assert (visible(project), (project / "data.txt").stat().st_ino) == ({"data.txt"}, inode)


def test_outputs_are_real_copies_even_of_links(project, lab):
    outputs = {"link": glob("link"), "d": glob("d", "Directory")}
    tool = lab.tool("work", 'mkdir d; ln -s "$1" link; ln -s "$1" d/inner', {"f": "File"}, outputs)
    project.write("main.cwl", tool)
    project.cwl_runner("--outdir", "results", "main.cwl", "--f", project.write("data.txt", "data"))
    for name in ("link", "d/inner"):
        path = project / "results" / name
        assert (path.read_text(), path.is_symlink(), path.stat().st_nlink) == ("data", False, 1)


def test_an_output_named_like_the_folder_that_holds_the_work_gets_another_name(project, lab):
    project.configure(lab.tool("work", "mkdir .streamflow", outputs={"d": glob(".streamflow", "Directory")}))
    assert project.streamflow("run").outputs["d"]["basename"] == ".streamflow_2"
    assert project.status()["status"] == "succeeded"


def test_cwl_runner_leaves_nothing_behind_unless_it_fails(project, lab, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    project.env["TMPDIR"] = str(scratch)
    project.write("main.cwl", say(lab))
    project.cwl_runner("main.cwl", "--word", "hello")
    assert (os.listdir(scratch), sorted(os.listdir(project.path))) == ([], ["main.cwl", "out.txt"])
    assert f"folder: {scratch}" in project.cwl_runner("main.cwl", "--word", "fail", code=1).stderr
    assert os.listdir(scratch)


def test_a_gathered_directory_may_hold_a_file_twice_and_two_files_of_one_name(project, lab):
    gather = {
        "class": "ExpressionTool",
        "inputs": {"files": "File[]"},
        "outputs": {"all": "Directory"},
        "expression": "$({all: {class: 'Directory', basename: 'all', listing: inputs.files.concat(inputs.files)}})",
    }
    steps = {"say": step(say(lab), "word", word="words"), "gather": step(gather, files="say/out")}
    project.configure(workflow({"words": "string[]"}, steps, all="gather/all"), {"words": ["a", "b"]})
    listing = project.streamflow("run").outputs["all"]["listing"]
    assert [Path(entry["path"]).read_text() for entry in listing] == ["a\n", "b\n"] * 2
    assert sorted(os.listdir(project / "all")) == ["out.txt", "out_2.txt"]
