"""Input files, and YAML as people save it."""

import json

import pytest

from streamflow.core.errors import InputError
from streamflow.core.yamlfile import parse
from streamflow.cwl.jobfile import load_inputs
from tests.loading.documents import ECHO, mirror, seen

TEXT = 'base: &base {a: 1, b: "é 😀"}\nmore:\n  <<: *base  # note\n  a: 2\nscript: |\n  one\n  two\n'
DATA = {"base": {"a": 1, "b": "é 😀"}, "more": {"a": 2, "b": "é 😀"}, "script": "one\ntwo\n"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_change_nothing(encoding, newline):
    for text in (TEXT, TEXT + "...\n", json.dumps(DATA, indent="\t"), "# note\n" + json.dumps(DATA)):
        assert parse(text.replace("\n", newline).encode(encoding), "job", InputError) == DATA


def test_a_tool_and_inputs_saved_on_windows_run(project):
    project.write("mon été/tool.cwl", ECHO.replace("\n", "\r\n").encode("utf-16"))
    project.write("mon été/job.yml", "text: &t é\r\nsuffix: *t\r\n".encode("utf-8-sig"))
    assert project.cwl_runner("mon été/tool.cwl", "mon été/job.yml").outputs == {"said": "é|é|"}


def test_scalars_follow_yaml_1_2():
    text = b"[yes, on, 1:30, 2024-01-01, =, File?, ~, True, 010, 0o10, 0x10, 1_000, .5, 1e3, '1', !!str 1]"
    expected = ["yes", "on", "1:30", "2024-01-01", "=", "File?", None, True, 10, 8, 16, 1000, 0.5, 1000, "1", "1"]
    assert repr(parse(text, "job", InputError)) == repr(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n\t"a": 1,\n\t"a": 2\n}', "job:3: duplicate key 'a'"),
        (b"a: 1\nb: caf\xe9", "job:2: this is not valid UTF-8"),
        (b"a: 1\nb: [1,\nc: 2\n", "from line 2"),
        (b"a: 1\n---\nb: 2", "more than one YAML document"),
        (b"a: &x [*x]", "job:1: no complete anchor"),
        (b"a: 1\nb: {{ template }}", "job:2: a key must be text"),
    ],
)
def test_unreadable_text_is_explained(content, message):
    with pytest.raises(InputError, match=message):
        parse(content, "job", InputError)


@pytest.mark.parametrize("password", ["*hunter2", "!hunter2 x", "hunter2: x", "'hunter2"])
def test_a_syntax_error_does_not_repeat_the_value(password):
    with pytest.raises(InputError) as caught:
        parse(f"password: {password}\n".encode(), "job", InputError)
    assert "hunter2" not in str(caught.value)


def test_text_that_looks_like_a_number_survives_where_text_is_wanted(project):
    record = {"type": "record", "fields": {"id": "string", "n": "int"}}
    inputs = {"texts": "string[]", "record": {"type": record}, "either": {"type": ["string", "int"]}, "any": "Any"}
    project.write("tool.cwl", mirror(inputs | {"level": {"type": {"type": "enum", "symbols": ["1.10"]}}}))
    project.write("record.yml", "{id: 007, n: 007}")
    job = "texts: [007, 1.10, 2024-01-01, 1e3, True]\nrecord: {$import: record.yml}\neither: 07\nany: 1.10\nlevel: 1.10"
    assert seen(project.cwl_runner("tool.cwl", project.write("job.yml", job))) == {
        "texts": ["007", "1.10", "2024-01-01", "1e3", "True"],
        "record": {"id": "007", "n": 7},
        "either": 7,
        "any": 1.1,
        "level": "1.10",
    }


@pytest.mark.parametrize(
    ("written", "location"),
    [
        ({"path": "a b%20#1?.txt"}, "HERE/jobs/a%20b%2520%231%3F.txt"),
        ({"location": "a%20b#1.txt"}, "HERE/jobs/a%20b%231.txt"),
        ({"location": "../x/./é/", "path": "ignored"}, "HERE/x/%C3%A9"),
        ({"location": "chr1:100.bed"}, "HERE/jobs/chr1%3A100.bed"),
        ({"path": 2024}, "HERE/jobs/2024"),
        ({"path": "file:///data/a%20b"}, "file:///data/a%20b"),
        ({"location": "file:/data//x/../a"}, "file:///data/a"),
        ({"location": "https://example.org/a?b=c"}, "https://example.org/a?b=c"),
    ],
)
def test_each_file_gets_one_spelling_of_its_location(loaded, project, written, location):
    tool = loaded(mirror({"f": "File"}, **{"$namespaces": {"edam": "http://edamontology.org/"}}))
    entry = {"class": "File", **written}
    job = project.write("jobs/job.json", {"f": entry | {"format": "edam:format_1", "secondaryFiles": [entry]}})
    expected = {"class": "File", "location": location.replace("HERE", project.path.as_uri())}
    assert load_inputs(str(job), tool) == {
        "f": expected | {"format": "http://edamontology.org/format_1", "secondaryFiles": [expected]}
    }


def test_an_input_file_may_be_empty_but_not_a_list(loaded, project):
    assert load_inputs(str(project.write("job.yml", "# nothing yet\n")), loaded()) == {}
    with pytest.raises(InputError, match="expected a mapping"):
        load_inputs(str(project.write("job.yml", "- a\n")), loaded())


def test_an_input_file_may_bring_requirements(project):
    tool = ECHO.replace('[printf, "%s|"]', "printenv") + "requirements: {EnvVarRequirement: {envDef: {WHO: tool}}}\n"
    project.write("tool.cwl", tool)
    project.write("job.yml", "text: WHO\ncwl:requirements:\n  - {class: EnvVarRequirement, envDef: {WHO: job}}\n")
    assert project.cwl_runner("tool.cwl", "job.yml").outputs == {"said": "job\n"}
