import json
import os
import sqlite3
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.workflows import rollback, step, workflow

ECHO = {
    "cwlVersion": "v1.2",
    "class": "ExpressionTool",
    "requirements": {"InlineJavascriptRequirement": {}},
    "inputs": {
        "text": "string?",
        "ratio": "float?",
        "flag": {"type": "boolean", "default": True},
        "sample_ids": "string[]?",
        "counts": "int[]?",
        "mode": {"type": ["null", {"type": "enum", "symbols": ["fast", "slow"]}]},
        "pair": {"type": ["null", {"type": "record", "fields": {"n": "int", "f": "File"}}]},
    },
    "outputs": {"seen": "string"},
    "expression": "$({seen: JSON.stringify(inputs)})",
}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--text", "007", "--ratio", "-1.5"], {"text": "007", "ratio": -1.5, "flag": True}),
        (["--text=--null", "--no-flag"], {"text": "--null", "flag": False}),
        (["--flag", "false", "--text", "null"], {"flag": False, "text": "null"}),
        (["--sample-ids", "1", "--counts", "1", "--counts", "2"], {"sample_ids": ["1"], "counts": [1, 2]}),
        (["--counts", "[]", "--mode", "slow"], {"counts": [], "mode": "slow"}),
    ],
)
def test_inputs_as_options(project, words, expected):
    project.configure(ECHO, {"text": "from the file"})
    seen = json.loads(project.streamflow("run", "--", *words).outputs["seen"])
    assert {name: seen[name] for name in expected} == expected


def test_a_record_is_json_and_its_files_are_paths(project):
    project.write("main.cwl", ECHO)
    seen = json.loads(project.cwl_runner("main.cwl", "--pair", '{"n": 1, "f": "main.cwl"}').outputs["seen"])
    assert seen["pair"]["f"]["basename"] == "main.cwl"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--ratoi", "1"], "Did you mean 'ratio'?"),
        (["--counts", "1.5"], "--counts takes"),
        (["--mode", "x"], "--mode takes"),
    ],
)
def test_wrong_options_are_refused(project, words, message):
    project.configure(ECHO)
    assert message in project.streamflow("run", "--", *words, code=5).stderr


def test_cwl_runner_environment_options(project, lab, tmp_path):
    project.write("main.cwl", lab.tool("work", 'echo "$KEPT/$DROPPED"; echo "$TMPDIR"; pwd'))
    project.env |= {"KEPT": "yes", "DROPPED": "no"}
    prefixes = ["--tmpdir-prefix", f"{tmp_path}/t_", "--tmp-outdir-prefix", f"{tmp_path}/o/"]
    variables, tmpdir, outdir = (
        project.cwl_runner("--preserve-environment", "KEPT", *prefixes, "main.cwl").text("out").split()
    )
    assert (variables, tmpdir.startswith(f"{tmp_path}/t_"), outdir.startswith(f"{tmp_path}/o/")) == ("yes/", True, True)


def test_a_run_is_recorded_privately_and_found_by_id_name_or_last(project, lab, tmp_path):
    project.configure(lab.tool("work", "true"))
    for name in ("first", "first", "second"):
        project.streamflow("run", "--name", name)
    newest, middle, oldest = (run["id"] for run in project.streamflow("list", "--json").outputs)
    assert [project.status(run)["id"] for run in ("last", "first", oldest)] == [newest, middle, oldest]
    assert "second" in project.streamflow("status", "--file", project / "streamflow.yml", "last", cwd=tmp_path).stdout
    assert "Did you mean 'second'?" in project.streamflow("status", "secnod", code=2).stderr
    database = project / ".streamflow/runs" / newest / "run.db"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (project / ".streamflow", database)] == [0o700, 0o600]
    assert sqlite3.connect(database).execute("PRAGMA user_version").fetchone() == (1,)


def test_concurrent_runs_do_not_block_each_other(project, lab):
    project.configure(lab.tool("work", 'gate "$1"', {"gate": "string"}))
    slow = project.start("run", "--outdir", "slow", "--", "--gate", "slow")
    lab.wait_at("slow")
    lab.open("quick")
    project.streamflow("run", "--outdir", "quick", "--", "--gate", "quick")
    assert [run["status"] for run in project.streamflow("list", "--json").outputs] == ["succeeded", "running"]
    lab.open("slow")
    slow.finish()


def test_the_database_setting(project, lab):
    old = project.write("old.db", "StreamFlow's own")
    project.configure(lab.tool("work", "echo x"), database={"type": "default", "config": {"connection": "old.db"}})
    project.streamflow("run")
    assert (project / "old.db.runs" / project.status()["id"]).is_dir()
    assert old.read_text() == "StreamFlow's own"
    project.configure(lab.tool("work", "echo x"), database={"type": "default", "config": {"connection": ":memory:"}})
    assert project.streamflow("run", "--outdir", "other").text("out") == "x\n"
    assert project.streamflow("list", "--json").outputs == []


def test_several_workflows_run_in_turn(project, lab):
    workflows = {name: {"type": "cwl", "config": {"file": f"{name}.cwl"}} for name in ("one", "two")}
    for name in workflows:
        project.write(f"{name}.cwl", lab.tool(name, "true", outputs={}))
    project.write("streamflow.yml", {"version": "v1.0", "workflows": workflows})
    project.streamflow("run")
    assert lab.order == ["one", "two"]


@pytest.mark.parametrize("declared_by", ["workflow", "tool"])
def test_secrets_appear_in_no_message_and_no_record(project, lab, declared_by):
    secret = "s3cr'3t\"é pass"
    relay = ECHO | {"inputs": {"word": "string"}, "outputs": {"word": "string"}, "expression": "$(inputs)"}
    tool = lab.tool("work", 'echo "wrong password: $1" >&2; [ -e "$LAB/open-x" ]; echo "$1" | wc -c', {"pw": "string"})
    steps = {
        "relay": step(relay, word="pw"),
        "work": step(tool, pw="relay/word" if declared_by == "workflow" else "pw"),
    }
    process = workflow({"pw": "string"}, steps, out="work/out") | {
        "$namespaces": {"cwltool": "http://commonwl.org/cwltool#"}
    }
    (process if declared_by == "workflow" else tool)["hints"] = {"cwltool:Secrets": {"secrets": ["pw"]}}
    project.configure(process, **rollback(max_retries=1))
    said = project.streamflow("run", "--debug", "--", "--pw", secret, code=1).stderr
    assert "wrong password" in said
    lab.open("x")
    assert "must be given again" in project.streamflow("resume", "last", code=5).stderr
    assert "is not the one" in project.streamflow("resume", "last", "--pw", "guess", code=5).stderr
    resumed = project.streamflow("resume", "last", "--pw", secret)
    assert resumed.text("out").strip() == str(len(secret.encode()) + 1)
    lab.take()
    project.streamflow("fork", "last", "streamflow.yml", "--pw", secret)
    assert lab.take() == {}
    assert "must be given again" in project.streamflow("rerun", "last", code=5).stderr
    project.streamflow("fork", "last", "streamflow.yml", "--pw", "an0ther")
    assert lab.take() == {"work": 1}
    stored = b"".join(path.read_bytes() for path in (project / ".streamflow").rglob("*") if path.is_file())
    assert not any(piece.encode() in stored or piece in said + resumed.stderr for piece in ("s3cr", "an0ther"))


@pytest.mark.parametrize("holder", ["workflow", "step"])
def test_a_secret_that_is_a_default_appears_in_no_message(project, lab, holder):
    tool = lab.tool("work", "true", {"pw": "string"}, hints={"cwltool:Secrets": {"secrets": ["pw"]}})
    source = "pw" if holder == "workflow" else {"default": "s3cret"}
    work = step(tool, pw=source) | {"when": "$(inputs.pw)"}
    inputs = {"pw": {"type": "string", "default": "s3cret"}} if holder == "workflow" else {}
    project.configure(workflow(inputs, {"work": work}))
    said = project.streamflow("run", "--debug", code=4).stderr + project.streamflow("status", "last").stdout
    assert "(secret)" in said and "s3cret" not in said


def test_a_job_file_may_name_its_tool(project):
    project.write("tools/main.cwl", ECHO)
    project.write("jobs/job.yml", {"cwl:tool": "../tools/main.cwl", "text": "007"})
    seen = json.loads(project.cwl_runner("jobs/job.yml", "--ratio", "2.5").outputs["seen"])
    assert (seen["text"], seen["ratio"]) == ("007", 2.5)
    project.cwl_runner("--validate", "jobs/job.yml")
    project.write("jobs/job.yml", {"cwl:tool": 3})
    assert "job.yml:" in project.cwl_runner("jobs/job.yml", code=5).stderr


def test_the_options_that_people_pass_to_cwltool(project, lab):
    project.write("main.cwl", lab.tool("work", 'echo "$KEPT"; [ "$HOME" = "$PWD" ]'))
    project.env["KEPT"] = "yes"
    usual = ["--parallel", "--enable-ext", "--disable-color", "--preserve-entire-environment", "--cachedir", "cache"]
    result = project.cwl_runner(*usual, "--no-warnings", "main.cwl")
    assert result.text("out") == "yes\n"
    assert "--cachedir has no effect" in result.stderr and "--parallel" not in result.stderr
    assert "streamflow prov" in project.cwl_runner("--provenance", "crate", "main.cwl", code=2).stderr
    project.write("endless.cwl", ECHO | {"expression": "${ while (true); }"})
    assert "more than 0.1 s" in project.cwl_runner("--eval-timeout", "0.1", "endless.cwl", code=4).stderr


@pytest.mark.parametrize("command", ["cat job.yml | cwl-runner main.cwl -", "cwl-runner main.cwl <(cat job.yml)"])
def test_a_job_file_may_be_a_pipe(project, command):
    project.write("main.cwl", ECHO)
    project.write("job.yml", {"flag": False, "pair": {"n": 1, "f": {"class": "File", "path": "main.cwl"}}})
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    printed = subprocess.run(["bash", "-c", command], cwd=project.path, env=env, capture_output=True, check=True).stdout
    seen = json.loads(json.loads(printed)["seen"])
    assert (seen["flag"], seen["pair"]["f"]["basename"]) == (False, "main.cwl")
