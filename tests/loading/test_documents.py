"""The many ways in which a valid process can be written."""

import functools
import http.server
import json
import shutil
import subprocess
import sys
import threading

import pytest

from streamflow.core.sources import Sources
from streamflow.cwl.loading import load
from streamflow.cwl.packing import pack
from tests.loading.documents import ECHO, WORKFLOW, mirror, seen

JOB = {"words": ["a", "b"], "word": "c"}
RESULT = {"result": ["a|c||", "b|c||"]}


@pytest.fixture
def spread(project):
    """A workflow over several folders and versions, with imported types, text and defaults."""
    project.write("types/pair.yml", [
        {"name": "Key", "type": "enum", "symbols": ["C#", "a/b"]},
        {"name": "Pair", "type": "record", "fields": {"key": "Key", "file": "File"}},
    ])  # fmt: skip
    project.write("parts/data #1.txt", "data")
    project.write("parts/inputs.yml", """
        - id: pair
          type: ../types/pair.yml#Pair
          default: {key: "C#", file: {class: File, path: "data #1.txt"}}
    """)  # fmt: skip
    project.write("tools/show.sh", b'\xef\xbb\xbfprintf "%s " "$1"\r\ncat "$2"\r\n')
    project.write("tools/common.yml", "{class: CommandLineTool, baseCommand: [sh, show.sh]}")
    project.write("tools/show.cwl", """
        cwlVersion: v1.0
        $mixin: common.yml
        requirements:
          InitialWorkDirRequirement: {listing: [{entryname: show.sh, entry: {$include: show.sh}}]}
        arguments: [$(inputs.pair.key), $(inputs.pair.file.path)]
        inputs: {pair: ../types/pair.yml#Pair}
        outputs: {pair: stdout}
    """)  # fmt: skip
    return project.write("main.cwl", """
        cwlVersion: v1.2
        class: Workflow
        $namespaces: {here: "tools/"}
        $schemas: [absent.owl]
        requirements:
          - class: SchemaDefRequirement
            types: [$import: types/pair.yml]
        inputs: [$import: parts/inputs.yml]
        outputs: {shown: {type: File, outputSource: show/pair}}
        steps:
          show: {run: "here:show.cwl", in: {pair: pair}, out: [pair]}
    """)  # fmt: skip


def test_references_are_relative_to_the_file_that_holds_them(project, spread):
    assert project.cwl_runner(spread).text("shown") == "C# data"


def test_recorded_sources_are_enough_to_load_and_pack(project, spread):
    sources = Sources()
    name = load(str(spread), sources).steps[0].run.stdout
    for folder in ("types", "tools"):
        shutil.rmtree(project / folder)
    spread.unlink()
    assert load(str(spread), Sources(sources.files)).steps[0].run.stdout == name
    project.write("packed.cwl", pack(load(str(spread), Sources(sources.files))))
    assert project.cwl_runner("packed.cwl").text("shown") == "C# data"


def test_cwltool_accepts_what_we_pack(project):
    project.write("echo.cwl", ECHO.replace("v1.2", "v1.0").replace("said", "text"))
    main = project.write("main.cwl", WORKFLOW.replace("said", "text"))
    project.write("packed.cwl", pack(load(str(main), Sources())))
    project.cwl_runner("--validate", "--strict", "packed.cwl")
    assert project.cwl_runner("packed.cwl", project.write("job.json", JOB)).outputs == RESULT


def test_a_workflow_can_come_from_a_web_server(project):
    project.write("site/echo.cwl", ECHO)
    project.write("site/main.cwl", WORKFLOW)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=project / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        project.env["no_proxy"] = "127.0.0.1"
        try:
            site = f"http://127.0.0.1:{server.server_port}"
            assert project.cwl_runner(f"{site}/main.cwl", project.write("job.json", JOB)).outputs == RESULT
            assert "404" in project.cwl_runner("--validate", f"{site}/gone.cwl", code=4).stderr
        finally:
            server.shutdown()


def test_a_fragment_picks_from_a_packed_file_and_a_hash_may_be_part_of_a_name(project):
    graph = [mirror({"n": {"type": "int", "default": n}}, id=name) for n, name in enumerate(("one", "two"))]
    project.write("all.cwl", {"cwlVersion": "v1.2", "$graph": graph})
    assert seen(project.cwl_runner("all.cwl#two")) == {"n": 1}
    project.cwl_runner("--validate", "all.cwl")
    assert "#one, #two" in project.cwl_runner("all.cwl", code=4).stderr
    project.write("é 100%/tool#2.cwl", graph[0])
    assert seen(project.cwl_runner("é 100%/tool#2.cwl")) == {"n": 0}


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("many/said", "'#many/said'").replace("text: word\n", "text: '#word'\n"),
        lambda text: "id: main\n" + text.replace("many/said", "'#main/many/said'").replace(": words", ": main/words"),
        lambda text: text.replace("scatter:", "cwl:scatter:").replace("class: ", "class: cwl:"),
        lambda text: text.replace("out: [said]", "out: [{id: said, name: x, 'sbg:x': 1}]"),
        lambda text: text.replace("run: echo.cwl", "run: {$import: echo.cwl}"),
    ],
)
def test_names_may_be_spelt_in_any_way_that_cwltool_takes(loaded, change):
    workflow = loaded(change(WORKFLOW))
    assert [(step.name, step.scatter, step.outputs) for step in workflow.steps] == [
        ("one", [], ["said"]),
        ("many", ["text"], ["said"]),
    ]
    assert [entry.link.sources for step in workflow.steps for entry in step.inputs] == [
        ("word",),
        ("words",),
        ("one/said",),
    ]
    assert workflow.links["result"].sources == ("many/said",)


def test_types_of_one_name_in_different_files_stay_apart(loaded, project):
    steps = {}
    for number in range(40):
        project.write(f"{number}.yml", {"name": "T", "type": "enum", "symbols": [f"s{number}"]})
        types = [{"$import": f"{number}.yml"}, {"$import": "0.yml"}]
        tool = mirror({"t": f"{number}.yml#T?"}, requirements={"SchemaDefRequirement": {"types": types}})
        steps[f"s{number}"] = {"run": tool, "in": [], "out": []}
    workflow = loaded({"cwlVersion": "v1.2", "class": "Workflow", "inputs": [], "outputs": [], "steps": steps})
    assert [step.run.inputs[0]["type"][1]["symbols"] for step in workflow.steps] == [[name] for name in steps]


def test_a_type_may_contain_itself(project):
    types = [{"name": "Node", "type": "record", "fields": {"next": "Node?", "n": "int"}}]
    project.write("tool.cwl", mirror({"list": "Node"}, requirements={"SchemaDefRequirement": {"types": types}}))
    job = {"list": {"n": 1, "next": {"n": 2, "next": None}}}
    assert seen(project.cwl_runner("tool.cwl", project.write("job.json", job))) == job


def test_the_nearest_requirement_wins_and_any_requirement_beats_a_hint(loaded, project):
    def resources(cores):
        return f"{{ResourceRequirement: {{coresMin: {cores}}}}}"

    project.write("echo.cwl", f"{ECHO}hints: {resources(1)}\n")
    text = WORKFLOW.replace("  one:\n", f"  one:\n    requirements: {resources(2)}\n") + f"hints: {resources(3)}\n"
    one, many = (step.run.requirement("ResourceRequirement")["coresMin"] for step in loaded(text).steps)
    assert (one, many) == (2, 1)


def test_the_defaults_and_extensions_of_v1_0_are_kept(project):
    project.write("folder/inner/file", "")
    job = project.write("job.yml", "d: {class: Directory, path: folder}")
    extension = {"$namespaces": {"t": "http://commonwl.org/cwltool#"}}
    extension["hints"] = {"t:LoadListingRequirement": {"loadListing": "shallow_listing"}}

    def listing(version, **fields):
        project.write("tool.cwl", mirror({"d": "Directory"}, version, **fields))
        return seen(project.cwl_runner("tool.cwl", job))["d"].get("listing")

    assert listing("v1.0")[0]["listing"][0]["basename"] == "file"
    assert "listing" not in listing("v1.0", **extension)[0]
    assert listing("v1.1") is None


def test_an_operation_is_valid_but_cannot_run(project):
    project.write("op.cwl", {"cwlVersion": "v1.2", "class": "Operation", "inputs": [], "outputs": []})
    project.cwl_runner("--validate", "op.cwl")
    project.cwl_runner("op.cwl", code=33)


def test_loading_neither_imports_nor_disturbs_the_heavy_libraries(project):
    project.write("tool.cwl", mirror({"key": {"type": {"type": "enum", "symbols": ["a"]}}}))
    program = """if True:
        import json, os, sys
        from streamflow.core.sources import Sources
        from streamflow.cwl.loading import load
        load(os.path.abspath("tool.cwl"), Sources())
        heavy = [name for name in ("cwl_utils", "cwltool", "rdflib", "requests", "schema_salad") if name in sys.modules]
        import cwl_utils.parser
        print(json.dumps([heavy, cwl_utils.parser.load_document_by_uri("tool.cwl").inputs[0].id]))
    """
    heavy, identifier = json.loads(subprocess.check_output([sys.executable, "-c", program], cwd=project.path))
    assert heavy == []
    assert identifier == f"{(project / 'tool.cwl').as_uri()}#key"
