"""A mistake in a document gets its file, its line and a way out."""

import copy
import random

import pytest

from streamflow.core.errors import DocumentError, StreamFlowError, UnsupportedError
from streamflow.core.yamlfile import parse
from tests.loading.documents import ECHO, WORKFLOW

IN_A_TOOL = [
    ("baseCommand:", "baseComand:", 3, "Did you mean 'baseCommand'?"),
    ("position: 1", "positon: 1", 8, "Did you mean 'position'?"),
    ("position: 1", "position: [1]", 8, "this list is not valid for 'position'"),
    ("type: string?", "type: strng?", 9, "Did you mean 'string'?"),
    ("type: string?", "type: {type: arry, items: string}", 10, "a mapping with 'type: array'"),
    ("type: string?", "type: {type: array}", 10, "the field 'items' is missing"),
    ("type: string?", "type: [null, string]", 10, "needs quotes"),
    ("type: string?", "doc: none", 10, "the field 'type' is missing"),
    ("type: string?", "type: {type: record, fields: [{name: a, typ: int}]}", 10, "Did you mean 'type'?"),
    ('"%s|"', "5", 3, "5 is not valid for 'baseCommand'"),
    ("class: CommandLineTool", "class: CommandlineTool", 2, "Did you mean 'CommandLineTool'?"),
    ("v1.2", "draft-3", 1, "cwl-upgrader"),
    ("loadContents: true", "loadListing: deep", 18, "deep_listing"),
    ("stdout: said.txt", "hints: {DockerRequirement: {dockerPul: x}}", 12, "Did you mean 'dockerPull'?"),
    ("stdout: said.txt", "arguments: [a, {valueFrm: x}]", 12, "Did you mean 'valueFrom'?"),
    ("stdout: said.txt", "hints: [DockerRequirement]", 12, "a mapping with a 'class'"),
    ("stdout: said.txt", "stdout: {$include: gone.txt}", 12, "gone.txt: No such file"),
    ("stdout: said.txt", "hints: {$import: main.cwl}", 12, "imports itself"),
    ("stdout: said.txt", "class: Workflow", 12, "duplicate key 'class'"),
    ("      position: 1", "\tposition: 1", 8, "tab"),
    ("baseCommand: ", "baseCommand:\xa0", 3, "no-break space"),
    ("  suffix:", "\xa0\xa0suffix:", 9, "no-break space"),
    ("cwlVersion", "```yaml\ncwlVersion", 1, "Markdown"),
]
IN_A_WORKFLOW = [
    ("text: word\n", "text: wrd\n", 23, "Did you mean 'word'?"),
    ("many/said", "mny/said", 11, "Did you mean 'many/said'?"),
    ("many/said", "one/said", 11, "'one/said' gives string, but the output 'result' takes string[]"),
    ("text: words", "text: word", 17, "'word' gives string, but the input 'text' of step 'many' takes string[]"),
    ("text: word\n", "text: typo/word\n", 23, "neither an input"),
    ("text: word\n", "suffix: word\n", 20, "leaves the required input 'text' unconnected"),
    ("text: word\n", "text: one/said\n", 20, "one -> one"),
    ("text: word\n", "text: [word, word]\n", 23, "gives string[]"),
    ("text: word\n", "text: {source: word, pickValue: first}\n", 23, "first_non_null"),
    ("said]\n  one", "sad]\n  one", 19, "Did you mean 'said'?"),
    ("said]\n  one", "]\n  one", 11, "Add 'said' to the 'out' of step 'many'."),
    ("scatter: text", "scatter: txt", 15, "Did you mean 'text'?"),
    ("scatter: text", "scatter: [text, suffix]", 15, "needs a 'scatterMethod'"),
    ("ScatterFeature", "SubworkflowFeature", 13, "needs ScatterFeatureRequirement"),
    ("echo.cwl\n    scatter", "main.cwl\n    scatter", 14, "runs itself"),
    ("echo.cwl\n    scatter", "eco.cwl\n    scatter", 14, "eco.cwl: No such file"),
    ("echo.cwl\n    scatter", "echo.cwl#other\n    scatter", 14, "there is no '#other'"),
    ("steps:\n", "steps:\n  odd: echo.cwl\n", 13, "a step must be a mapping"),
]


@pytest.mark.parametrize(
    ("document", "old", "new", "line", "words"),
    [pytest.param(ECHO, *case, id=case[3]) for case in IN_A_TOOL]
    + [pytest.param(WORKFLOW, *case, id=case[3]) for case in IN_A_WORKFLOW],
)
def test_a_mistake_is_explained_in_two_lines(loaded, project, document, old, new, line, words):
    assert old in document
    with pytest.raises(DocumentError) as caught:
        loaded(document.replace(old, new, 1))
    assert caught.value.source == (str(project / "main.cwl"), line)
    assert words in str(caught.value)
    assert len(str(caught.value).splitlines()) <= 2


def test_a_mistake_in_an_imported_file_is_blamed_on_that_file(project):
    project.write("parts/inputs.yml", "- id: a\n  type: string\n- id: b\n  type: Fil\n")
    project.write("echo.cwl", "{cwlVersion: v1.2, class: Operation, inputs: {$import: parts/inputs.yml}, outputs: []}")
    project.configure(WORKFLOW)
    result = project.streamflow("run", "--validate", code=4)
    assert "parts/inputs.yml:4: unknown type 'Fil'\n  Did you mean 'File'?" in result.stderr


def test_each_document_goes_by_its_own_version(loaded, project):
    project.write("echo.cwl", ECHO.replace("v1.2", "v1.0"))
    conditional = WORKFLOW.replace("scatter: text", "scatter: text\n    when: $(inputs.suffix)")
    assert loaded(conditional).steps[0].run.version == "v1.0"
    with pytest.raises(DocumentError, match=r"v1\.1 has no field 'when'.*\n.*cwlVersion: v1\.2"):
        loaded(conditional.replace("v1.2", "v1.1"))
    project.write("echo.cwl", ECHO.replace("v1.2", "v1.0").replace("position: 1", "position: $(1)"))
    with pytest.raises(DocumentError, match=r"echo\.cwl:8: "):
        loaded()


def test_an_unknown_requirement_is_unsupported_and_an_unknown_hint_is_not(project):
    project.write("hinted.cwl", ECHO + "hints: {'acme:Magic': {level: 11}}\n")
    assert project.cwl_runner("--quiet", "hinted.cwl", "--text", "a").stderr == ""
    project.write("required.cwl", ECHO + "requirements: {'acme:Magic': {level: 11}}\n")
    assert "required.cwl:20" in project.cwl_runner("required.cwl", "--text", "a", code=33).stderr


def test_a_misspelt_requirement_gets_the_nearest_name(loaded):
    with pytest.raises(UnsupportedError, match="Did you mean 'InlineJavascriptRequirement'"):
        loaded(ECHO + "requirements: {InlineJavaScriptRequirement: {}}\n")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("suffix: one", "sufix: one", "main.cwl:18: the process of step 'many' has no input 'sufix'"),
        ("text: word\n", "text: {valueFrom: x}\n", "needs StepInputExpressionRequirement"),
        ("inputs:", "hints: {'cwltool:Secrets': {secrets: [wrd]}}\ninputs:", "the secret 'wrd' is not an input"),
    ],
)
def test_a_slip_that_cwltool_lets_pass_gets_a_warning(project, old, new, words):
    project.write("echo.cwl", ECHO)
    project.write("main.cwl", WORKFLOW.replace(old, new))
    assert words in project.cwl_runner("--validate", "main.cwl").stderr


def test_strict_validation_adds_the_words_of_cwltool(project):
    project.write("loose.cwl", ECHO.replace("$(self[0].contents)", "constant"))
    project.cwl_runner("--validate", "loose.cwl")
    assert "does not contain an expression" in " ".join(
        project.cwl_runner("--validate", "--strict", "loose.cwl", code=4).stderr.split()
    )


def _slots(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from _slots(value)


def test_no_damaged_document_gives_a_traceback(loaded):
    tool = parse(ECHO.encode(), "", DocumentError)
    record = {"type": "record", "name": "Pair", "fields": {"a": {"type": {"type": "enum", "symbols": ["x"]}}}}
    tool["requirements"] = [
        {"class": "SchemaDefRequirement", "types": [record]},
        {"class": "InitialWorkDirRequirement", "listing": [{"entry": "x"}, {"class": "File", "path": "a"}]},
        {"class": "cwltool:Secrets", "secrets": ["text"]},
    ]
    tool["inputs"] |= {"pair": "Pair?", "file": {"type": "File?", "format": "e:f", "secondaryFiles": [".bai?"]}}
    workflow = parse(WORKFLOW.encode(), "", DocumentError) | {"id": "main"}
    workflow["steps"]["one"]["run"] = tool
    packed = {"cwlVersion": "v1.2", "$graph": [workflow], "$namespaces": {"e": "urn:e"}, "$schemas": ["e.owl"]}
    junk = [
        None,
        0,
        1.5,
        True,
        "",
        "#",
        "a/b",
        "x://[",
        "\0",
        [],
        {},
        [[]],
        [None],
        {"$import": "#main"},
        {"class": []},
    ]
    junk += [{"$include": 1}, {"$mixin": "echo.cwl"}, {"type": "record"}, "v1.0"]
    chance = random.Random(1)
    refused = 0
    for _ in range(500):
        document = copy.deepcopy(packed)
        slots = list(_slots(document))
        (parent, key), (other, other_key) = chance.choice(slots), chance.choice(slots)
        parent[key] = copy.deepcopy(chance.choice([chance.choice(junk), other[other_key], [parent[key]]]))
        try:
            loaded(document)
        except StreamFlowError as error:
            assert error.source is not None
            refused += 1
    assert 250 < refused < 500


def test_no_damaged_text_gives_a_traceback():
    chance = random.Random(2)
    pieces = [*"{}[]:,-?&*!|>'\"#%@`\\\t\n\r\0 \x85\xa0\u2028\ufeff", "<<: ", "&a ", "*a", "!!int ", "\n---\n", "\\U"]
    refused = 0
    for _ in range(500):
        text = list(ECHO[:180])
        for _ in range(3):
            text.insert(chance.randrange(len(text)), chance.choice(pieces))
        try:
            parse("".join(text).encode(), "tool.cwl", DocumentError)
        except DocumentError as error:
            assert error.source.line
            refused += 1
    assert 100 < refused < 500
