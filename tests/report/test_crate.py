import hashlib
import json
import shutil
import zipfile
from pathlib import Path
from urllib.parse import unquote

import pytest
from rocrate.rocrate import ROCrate

from tests.report.workflows import fan, step, tool, with_secret, workflow

PROFILE = "https://w3id.org/ro/wfrun/{}/0.5"


def listed(value):
    return value if isinstance(value, list) else [] if value is None else [value]


class Crate:
    """Writes a run's archive, loads it with rocrate, and checks what the profiles require of every crate."""

    def __init__(self, project, *arguments):
        result = project.streamflow("prov", *arguments)
        self.path, self.warnings = Path(result.stdout.strip()), result.stderr
        with zipfile.ZipFile(self.path) as file:
            assert len(set(file.namelist())) == len(file.namelist())
            self.files = {name: file.read(name) for name in file.namelist() if not name.endswith("/")}
        self.crate = ROCrate(self.path)
        self.actions = {action["name"]: action for action in self.crate.get_by_type("CreateAction")}
        self.profiles = {profile.id for profile in self.crate.root_dataset["conformsTo"]}
        self._check_files()
        self._check_profiles()

    def _check_files(self):
        graph = json.loads(self.files["ro-crate-metadata.json"])["@graph"]
        ids = {entity["@id"] for entity in graph}
        assert len(ids) == len(graph)
        for value in (value for entity in graph for values in entity.values() for value in listed(values)):
            if isinstance(value, dict):
                assert list(value) == ["@id"]
                assert value["@id"] in ids or value["@id"].startswith("https://")
        described = {unquote(e.id): e["sha1"] for e in self.crate.data_entities if "File" in listed(e.type)}
        packed = {name: hashlib.sha1(content).hexdigest() for name, content in self.files.items()}
        assert described == {name: sha1 for name, sha1 in packed.items() if name != "ro-crate-metadata.json"}

    def _check_profiles(self):
        crate, main = self.crate, self.crate.mainEntity
        assert all(crate.root_dataset.get(name) for name in ("name", "description", "license", "datePublished"))
        assert {PROFILE.format("process"), PROFILE.format("workflow")} <= self.profiles
        assert {"File", "SoftwareSourceCode", "ComputationalWorkflow"} <= set(main.type)
        assert main["programmingLanguage"]["alternateName"] == "CWL"
        actions = crate.get_by_type("CreateAction")
        instruments = {action["instrument"].id for action in actions}
        assert main.id in instruments
        assert {action.id for action in actions} <= {entity.id for entity in crate.root_dataset["mentions"]}
        assert all(parameter["additionalType"] for parameter in crate.get_by_type("FormalParameter"))
        for each in crate.get_by_type("ComputationalWorkflow") if PROFILE.format("provenance") in self.profiles else ():
            assert "HowTo" in each.type
            assert {s["workExample"].id for s in each["step"]} == {part.id for part in each["hasPart"]} <= instruments
        for control in crate.get_by_type("ControlAction"):
            assert {action["instrument"].id for action in control["object"]} == {
                control["instrument"]["workExample"].id
            }

    def ids(self, action, side):
        return [entity.id for entity in self.actions[action].get(side, [])]


def test_a_fork_whose_files_are_gone_has_its_whole_lineage(history):
    first, crate = Crate(history, "first"), Crate(history, "second")
    assert crate.path == history / "second.crate.zip"
    assert PROFILE.format("provenance") in crate.profiles
    assert crate.files["outputs/out.txt"] == b"0\n1\n2\n3\n"
    assert crate.ids("/merge", "result") == crate.ids("Run second", "result") == ["outputs/out.txt"]
    assert crate.ids("/merge", "object") == [crate.ids(f"/each/{n}", "result")[0] for n in range(4)]
    assert crate.actions["/each/2"]["result"][0]["sha1"] == hashlib.sha1(b"2\n").hexdigest()
    assert crate.actions["Run second"]["object"][0]["value"] == ["0", "1", "2", "3"]
    reused = crate.actions["/each/1"]
    assert reused["description"].startswith("Reused from run")
    assert reused["endTime"] == first.actions["/each/1"]["endTime"]


def test_the_archive_runs_again_anywhere(project, tmp_path):
    project.write("data/my réads #1.txt", "reads\n")
    project.write("data/my réads #1.txt.idx", "index\n")
    project.write("other/my réads #1.txt", "other\n")
    project.write("other/my réads #1.txt.idx", "")
    project.write("tree/a/deep.txt", "deep\n")
    (project / "tree/empty").mkdir()
    project.write("scripts/copy.sh", '#!/bin/sh\nmkdir made; cp -RL "$1" made/tree; cat "$2" "$2.idx" "$3"\n').chmod(
        0o755
    )
    copy = tool('"$@"', script="File", tree="Directory", reads="File", note="File")
    copy["inputs"]["script"]["default"] = {"class": "File", "location": "scripts/copy.sh"}
    copy["inputs"]["reads"]["secondaryFiles"] = [".idx"]
    copy["inputs"]["tree"]["loadListing"] = "shallow_listing"
    copy["outputs"]["tree"] = {"type": "Directory", "outputBinding": {"glob": "made"}}
    steps = {
        "copy": step(copy, tree="tree", reads="reads", note="note"),
        "list": step(tool('ls "$1"/tree', tree="Directory"), tree="copy/tree"),
    }
    indexed = {"secondaryFiles": [".idx"]}
    ports = {"tree": "Directory", "reads": {"type": "File", **indexed}, "note": "File"}
    inner = workflow(ports, steps, out=("File", "copy/out"), made=("Directory", "copy/tree"))
    sample = {"type": {"type": "record", "fields": {"name": "string", "sheet": "File"}}}
    tree = {"type": "Directory", "loadListing": "shallow_listing"}
    ports = ports | {"tree": tree, "reads": {"type": "File[]", **indexed}, "sample": sample}
    steps = {"note": step(inner, "reads", tree="tree", reads="reads", note="note")}
    inputs = {
        "tree": {"class": "Directory", "path": "tree"},
        "reads": [{"class": "File", "path": f"{folder}/my réads #1.txt"} for folder in ("data", "other")],
        "note": {"class": "File", "basename": "note.txt", "contents": "note\n"},
        "sample": {"name": "x", "sheet": {"class": "File", "path": "tree/a/deep.txt"}},
    }
    project.configure(workflow(ports, steps, out=("File[]", "note/out"), made=("Directory[]", "note/made")), inputs)
    texts = project.streamflow("run", "--name", "a", "--outdir", "results").text("out")
    crate = Crate(project, "a")
    assert crate.files["outputs/made_2/tree/a/deep.txt"] == b"deep\n"
    assert crate.ids("/note/1/copy", "result")[0] == "outputs/out_2.txt"
    assert crate.ids("/note/0/copy", "result")[1] == crate.ids("/note/0/list", "object")[0] == "outputs/made/"
    script, tree, reads, note = crate.actions["/note/0/copy"]["object"]
    assert (script.id, tree.id, note.id) == ("workflow/copy.sh", "inputs/tree/tree/", "inputs/note/note.txt")
    assert (reads.type, len(reads["hasPart"])) == ("Collection", 2)
    assert crate.actions["/note/1"]["endTime"] == crate.actions["/note/1/list"]["endTime"]

    elsewhere = tmp_path / "elsewhere"
    with zipfile.ZipFile(crate.path) as file:
        for member in file.infolist():
            Path(file.extract(member, elsewhere)).chmod(member.external_attr >> 16 & 0o777)
    shutil.rmtree(project.path)
    assert (elsewhere / "inputs/tree/tree/empty").is_dir()
    listing = json.loads(crate.files["inputs.json"])["tree"]["listing"]
    assert sorted(entry["location"] for entry in listing) == ["inputs/tree/tree/a", "inputs/tree/tree/empty"]
    assert project.cwl_runner("--outdir", "again", "packed.cwl", "inputs.json", cwd=elsewhere).text("out") == texts


def test_what_has_changed_is_never_packed(project):
    project.write("in.txt", "one\n")
    project.write("tree/kept.txt", "kept\n")
    steps = {"upper": step(tool("tr a-z A-Z <$1", f="File", tree="Directory"), f="f", tree="tree")}
    inputs = {"f": {"class": "File", "path": "in.txt"}, "tree": {"class": "Directory", "path": "tree"}}
    project.configure(workflow({"f": "File", "tree": "Directory"}, steps, out=("File", "upper/out")), inputs)
    project.streamflow("run", "--name", "a")
    project.write("in.txt", "two\n")
    project.write("out.txt", "TWO\n")
    project.write("tree/later.txt", "later\n")
    crate = Crate(project)
    data = {name: content for name, content in crate.files.items() if "/" in name}
    assert data == {"inputs/tree/tree/kept.txt": b"kept\n", "outputs/out.txt": b"ONE\n"}  # From the work folder.
    assert "in.txt: it has changed" in crate.warnings
    assert crate.actions["/upper"]["object"][0]["sha1"] == hashlib.sha1(b"one\n").hexdigest()
    shutil.rmtree(project / ".streamflow/work")
    crate = Crate(project)
    assert "outputs/out.txt" not in crate.files
    assert crate.ids("Run a", "result") == crate.ids("/upper", "result")


def test_secrets_stay_out(project):
    project.configure(with_secret(), {"password": "hunter2-x", "code": 0})
    project.streamflow("run", "--name", "a")
    known = Crate(project)
    assert [content for name, content in known.files.items() if name.startswith("outputs/")] == [b"15\n"]
    project.write("inputs.yml", {"password": "another", "code": 0})
    unknown = Crate(project)
    assert "may hold a secret" in unknown.warnings
    for content in (*known.files.values(), *unknown.files.values()):
        checksum = hashlib.sha1(b"hunter2-x\n").hexdigest().encode()
        assert not any(word in content for word in (b"hunter2", b"built-in-token", b"u0000", checksum))


def test_an_output_that_took_the_place_of_an_input(project):
    project.write("out.txt", "one\n")
    steps = {"upper": step(tool("tr a-z A-Z <$1", f="File"), f="f")}
    inputs = {"f": {"class": "File", "path": "out.txt"}}
    project.configure(workflow({"f": "File"}, steps, out=("File", "upper/out")), inputs)
    project.streamflow("run")
    crate = Crate(project)
    assert {name: content for name, content in crate.files.items() if "/" in name} == {"outputs/out.txt": b"ONE\n"}
    assert crate.actions["/upper"]["object"][0]["sha1"] == hashlib.sha1(b"one\n").hexdigest()


def test_all_runs_of_a_name_with_one_that_failed(project):
    project.configure(fan('echo "$1"; exit "$1"'), {"numbers": [0]})
    project.streamflow("run", "--name", "a")
    project.write("inputs.yml", {"numbers": [4]})
    project.streamflow("run", "--name", "a", code=1)
    crate = Crate(project, "a", "--all").crate
    failed, succeeded = (action for action in crate.get_by_type("CreateAction") if action["name"] == "Run a")
    assert failed["instrument"] is crate.mainEntity
    assert failed["actionStatus"].endswith("FailedActionStatus") and "exit code 4" in failed["error"]
    assert succeeded["actionStatus"].endswith("CompletedActionStatus") and succeeded["result"]


def test_a_lone_tool_claims_no_steps(project):
    project.write("tool.cwl", {"cwlVersion": "v1.2", **tool("echo $1", out="string")})
    project.streamflow("run", "--name", "a", "tool.cwl", "--", "--out", "hello")
    crate = Crate(project)
    assert PROFILE.format("provenance") not in crate.profiles
    assert [crate.crate.mainEntity[side][0]["additionalType"] for side in ("input", "output")] == ["Text", "File"]


def test_an_array_that_many_jobs_share_is_listed_once(project):
    files = [{"class": "File", "path": str(project.write(f"{n}.txt", str(n)))} for n in range(40)]
    steps = {"each": step(tool("true", n="int", files="File[]"), "n", n="numbers", files="files")}
    project.configure(workflow({"numbers": "int[]", "files": "File[]"}, steps), {"numbers": [0, 1], "files": files})
    project.streamflow("run")
    crate = Crate(project)
    assert crate.ids("/each/0", "object")[1:] == crate.ids("/each/1", "object")[1:]
    assert len(crate.actions["/each/0"]["object"][1]["hasPart"]) == 40


def test_added_files_and_properties(history, tmp_path):
    crate = Crate(
        history,
        *("first", "--outdir", tmp_path, "--name", "paper.zip", "--type", "run_crate"),
        *("--add-file", 'src=message,dst=/docs/README.md,about={"@id":"./"},description=One, and two'),
        *("--add-file", "src=message"),
        *("--add-property", r'\./.license={"@id":"message"},\./.keywords=["a","b"]'),
        *("--add-property", r'packed\.cwl.author={"@type":"Organization","name":"Lab, Inc."}'),
    )
    assert crate.path == tmp_path / "paper.zip"
    readme = crate.crate.get("docs/README.md")
    assert (readme["about"].id, readme["description"]) == ("./", "One, and two")
    assert (crate.crate.license.id, crate.crate.keywords) == ("message", ["a", "b"])
    assert crate.crate.mainEntity["author"]["name"] == "Lab, Inc."


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--add-file", "src=missing", "missing is not a file"),
        ("--add-file", "src=message,dst=../packed.cwl", "already has packed.cwl"),
        ("--add-property", "nothing.name=x", "has no 'nothing'"),
        ("--add-property", "license={@id:x}", "not JSON"),
    ],
)
def test_a_mistake_leaves_no_archive(history, tmp_path, option, value, words):
    assert words in history.streamflow("prov", "--outdir", tmp_path, option, value, code=2).stderr
    assert not list(tmp_path.iterdir())
