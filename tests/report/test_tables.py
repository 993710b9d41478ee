import csv
import json
import signal
from pathlib import Path

import pytest

from tests.report.workflows import MARKUP, fan, with_secret
from tests.support.project import wait_until


def written(project, *arguments):
    return [Path(line) for line in project.streamflow("report", *arguments).stdout.splitlines()]


def as_json(project, *arguments):
    (path,) = written(project, *arguments, "--format", "json")
    return json.loads(path.read_text())


def as_csv(project, *arguments):
    (path,) = written(project, *arguments, "--format", "csv")
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream))


def test_retries_rollbacks_and_reuse_are_told_apart(history):
    first, second = as_json(history, "first,second")
    assert [(each["job"], each["kind"], each["status"]) for each in first["executions"]] == [
        ("/each/0", "first", "succeeded"),
        ("/each/0", "rollback", "succeeded"),
        ("/each/1", "first", "failed"),
        ("/each/1", "retry", "succeeded"),
        ("/each/2", "first", "succeeded"),
        ("/merge", "first", "failed"),
        ("/merge", "retry", "succeeded"),
    ]
    _, rollback, failure, *_ = first["executions"]
    assert "out.txt was lost" in rollback["reason"]
    assert (failure["exit_code"], failure["stderr"], failure["job_status"]) == (7, MARKUP, "succeeded")
    assert [(s["path"], s["needs"], s["jobs"], s["retries"], s["rollbacks"]) for s in first["steps"]] == [
        ("/each", [], {"succeeded": 3}, 1, 1),
        ("/merge", ["/each"], {"succeeded": 1}, 1, 0),
    ]
    assert [(each["purpose"], each["bytes"]) for each in first["transfers"]] == [("delivery", 6)]
    assert second["steps"][0]["jobs"] == {"reused": 3, "succeeded": 1}
    assert [each["reused_from"] for each in second["executions"]] == [first["id"]] * 3 + [None] * 2


def test_csv_has_a_row_for_each_attempt_or_step(history):
    rows = as_csv(history, "first")
    assert [row["attempt"] for row in rows] == list("1212112")
    assert rows[2]["stderr"] == MARKUP
    steps = as_csv(history, "second", "--group-by-step")
    assert [(row["step"], row["jobs"], row["reused"]) for row in steps] == [("/each", "4", "3"), ("/merge", "1", "0")]


def test_names_of_the_files(history, tmp_path):
    assert written(history) == [history / "second-report.html"]
    assert written(history, "--format", "csv", "json", "first", "--name", "v1.2", "--outdir", tmp_path / "new") == [
        tmp_path / "new/v1.2.csv",
        tmp_path / "new/v1.2.json",
    ]
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == ["v1.2.csv", "v1.2.json"]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["frist"], 2, "Did you mean 'first'"),
        (["first", "--format", "pdf"], 2, "print it"),
        (["first", "--outdir", "message"], 1, "cannot write"),
    ],
)
def test_mistakes(history, arguments, code, words):
    assert words in history.streamflow("report", *arguments, code=code).stderr


def test_text_is_no_formula_and_all_takes_every_run_of_a_name(project):
    project.configure(fan('echo "=1+$1" >&2; exit 1'), {"numbers": [1]})
    for _ in range(2):
        project.streamflow("run", "--name", "@a", code=1)
    assert len(as_csv(project, "@a")) == 1
    rows = as_csv(project, "@a", "--all")
    assert [(row["run"], row["stderr"]) for row in rows] == [("'@a", "'=1+1")] * 2
    assert len({row["run_id"] for row in rows}) == 2


def test_live_interrupted_and_resumed(project):
    wait = f'[ "$1" = 0 ] || until [ -e {project.path}/go ]; do sleep 0.05; done; echo "$1"'
    project.configure(fan(wait), {"numbers": [0, 1]})
    running = project.start("run", "--name", "long")
    try:
        wait_until(lambda: "long" in project.streamflow("list").stdout)
        wait_until(lambda: as_json(project)[0]["steps"][0]["jobs"] == {"succeeded": 1, "running": 1})
        assert "as it stood at" in written(project)[0].read_text()
        project.streamflow("prov")
        running.signal(signal.SIGKILL)
        running.finish(None)
        (run,) = as_json(project)
        assert (run["status"], run["steps"][0]["jobs"]) == ("interrupted", {"succeeded": 1, "interrupted": 1})
        assert run["executions"][1]["seconds"] is None
    finally:
        project.write("go", "")
    project.streamflow("resume", "long")
    (run,) = as_json(project)
    assert [step["jobs"] for step in run["steps"]] == [{"succeeded": 2}, {"succeeded": 1}]
    assert [each["kind"] for each in run["executions"] if each["job"] == "/each/1"] == ["first", "restart"]
    assert "resumed once" in written(project)[0].read_text()


def test_no_format_shows_a_secret(project):
    project.configure(with_secret(), {"password": "hunter2-x", "code": 3})
    project.streamflow("run", code=1)
    for path in written(project, "--format", "html", "csv", "json"):
        assert "(secret)" in path.read_text()
        assert "hunter2" not in path.read_text()


def test_a_job_that_fails_before_any_attempt_has_its_cause(project):
    document = fan()
    document["steps"]["each"]["run"]["arguments"] = ["${throw 'no sample ' + inputs.n}"]
    project.configure(document, {"numbers": [5, 6]})
    project.streamflow("run", "--on-error", "continue", code=4)
    rows = as_csv(project)
    assert [(row["status"], row["attempt"]) for row in rows] == [("failed", "")] * 2
    assert "no sample 6" in rows[1]["cause"]
