"""The page in a real browser that has no network."""

import html
import itertools
import json
import random
import re
import subprocess
from pathlib import Path

import pytest

from streamflow.report import graph
from streamflow.report.activity import Step
from tests.report.workflows import MARKUP, step, tool, workflow
from tests.services import require

FLAGS = "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking"
HELPERS = """
const one = selector => document.querySelector(selector), all = selector => [...document.querySelectorAll(selector)];
const shown = selector => all(selector).filter(each => each.checkVisibility());
const click = element => element.dispatchEvent(new MouseEvent("click"));
function point(canvas, type, x, y) {
  const box = canvas.getBoundingClientRect();
  canvas.dispatchEvent(new PointerEvent(type, {pointerId: 1, clientX: box.x + x, clientY: box.y + y}));
}
/** What the timeline says where it has the colour of that entry of its legend. */
function tipAt(canvas, kind) {
  const wanted = getComputedStyle(one(`[data-kind=${kind}] i`)).backgroundColor;
  const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  for (let pixel = 0; pixel < data.length / 4; pixel++) {
    if (data[pixel * 4 + 3] == 255 && `rgb(${data.slice(pixel * 4, pixel * 4 + 3).join(", ")})` == wanted) {
      point(canvas, "pointermove", pixel % canvas.width + 2, Math.floor(pixel / canvas.width) + 3);
      return one("#tip").hidden ? "" : one("#tip").textContent;
    }
  }
  return null;
}
"""


@pytest.fixture
def browse(tmp_path):
    """Opens a report, and gives what a script returns there."""
    require("chromium", "unshare")

    def browse(project, run, script):
        page = Path(project.streamflow("report", run, "--outdir", tmp_path).stdout.strip())
        probe = f"{HELPERS} document.body.dataset.found = JSON.stringify((() => {{ {script} }})());"
        page.write_text(f"{page.read_text()}<script>{{ {probe} }}</script>")
        options = [*FLAGS.split(), f"--user-data-dir={tmp_path}/profile", "--window-size=1200,900"]
        argv = ["unshare", "-n", "chromium", *options, "--enable-logging=stderr", "--dump-dom", page.as_uri()]
        result = subprocess.run(argv, capture_output=True, text=True, timeout=120, check=True)
        # Errors in the script, and anything that the page tries to load, show on the console. So does `tipAt`.
        assert not [line for line in result.stderr.splitlines() if ":CONSOLE" in line and "readback" not in line]
        return json.loads(html.unescape(re.search(r'<body data-found="([^"]*)"', result.stdout)[1]))

    return browse


def test_a_run_with_setbacks_and_its_fork(history, browse):
    script = """
        const canvas = one("canvas"), found = {
          title: document.title,
          images: all("img").length,
          boxes: all(".box .name").map(each => each.textContent),
          legends: all("article").map(run => shown(`[id="${run.id}"] [data-kind]`).map(each => each.dataset.kind)),
          histories: one(".histories").textContent,
          failed: tipAt(canvas, "failed"),
          rollback: tipAt(canvas, "rollback"),
        };
        click(one("[data-path='/merge'].box"));
        found.chosen = [all(".edge.lit").length, tipAt(canvas, "rollback"), tipAt(canvas, "failed").split("\\n")[0]];
        const whole = canvas.toDataURL();
        for (const [type, x] of [["down", 500], ["move", 900], ["up", 900]]) point(canvas, `pointer${type}`, x, 10);
        found.zoomed = canvas.toDataURL() != whole;
        one(".whole").click();
        found.restored = canvas.toDataURL() == whole;
        return found;
    """
    found = browse(history, "first,second", script)
    assert (found["title"], found["images"]) == ("first, second · run report", 0)
    assert found["boxes"] == ["each", "merge"] * 2
    assert found["legends"] == [["failed", "retry", "rollback", "transfer"], ["transfer", "reused"]]
    assert MARKUP in found["histories"]
    assert "failed on local" in found["failed"]
    assert found["rollback"].startswith("/each/0, attempt 2 (rollback)")
    assert found["chosen"] == [1, None, "/merge"]
    assert found["zoomed"] and found["restored"]


def test_a_large_workflow_is_folded_and_a_failure_shows_its_stderr(project, browse):
    chain = {f"s{n}": step(tool("cat $1", f="File"), f=f"s{n - 1}/out" if n else "f") for n in range(20)}
    inner = workflow({"f": "File"}, chain, out=("File", "s19/out"))
    broken = step(tool("echo no such sample >&2; exit 2", f="File"), f="one/out")
    steps = {"one": step(inner, f="f"), "broken": broken, "two": step(inner, f="broken/out")}
    project.configure(workflow({"f": "File"}, steps), {"f": {"class": "File", "path": "main.cwl"}})
    project.streamflow("run", code=1)
    script = """
        const names = () => shown(".box").map(each => each.dataset.path), views = [names()];
        click(one(".box.folded"));
        views.push(names());
        one(".up").click();
        views.push(names());
        one("tr[data-path='/two/s7'] button").click();
        return [[...views, names()], one(".broken").dataset.path, shown("pre").map(each => each.textContent).join()];
    """
    views, marked, text = browse(project, "last", script)
    top, (first, second) = ["/one", "/broken", "/two"], ([f"/{s}/s{n}" for n in range(20)] for s in ("one", "two"))
    assert views == [top, first, top, second]
    assert marked == "/broken"
    assert "no such sample" in text


@pytest.mark.parametrize("seed", range(6))
def test_boxes_never_overlap_and_every_need_has_an_edge(seed):
    chance = random.Random(seed)
    reach = chance.choice([3, 30, 300])
    needs = {f"/{n}": {f"/{chance.randrange(max(n - reach, 0), n)}" for _ in range(min(n, n % 3))} for n in range(300)}
    steps = [Step(path, sorted(needs[path]), *[None] * (len(Step._fields) - 2)) for path in needs]
    (diagram,) = graph.diagrams(steps)
    assert {(edge.target, edge.source) for edge in diagram.edges} == {(a, b) for a in needs for b in needs[a]}
    for box in diagram.boxes:
        assert 0 <= box.x <= diagram.width - graph.BOX_WIDTH and 0 <= box.y <= diagram.height - graph.BOX_HEIGHT
    for one, other in itertools.combinations(diagram.boxes, 2):
        assert abs(one.x - other.x) > graph.BOX_WIDTH or abs(one.y - other.y) > graph.BOX_HEIGHT
