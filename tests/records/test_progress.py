import shlex
import subprocess

import pytest

from tests.records.support import INPUTS, workflow
from tests.services import require, sshd
from tests.support.project import BIN, wait_until


class Terminal:
    """A real terminal, whose screen can be read."""

    def __init__(self, project):
        self._project = project
        self._socket = project.path.parent / "tmux"

    def _tmux(self, *arguments):
        argv = ["tmux", "-u", "-f", "/dev/null", "-S", self._socket.name, *arguments]
        env = {name: value for name, value in self._project.env.items() if name != "NO_COLOR"}
        return subprocess.run(argv, cwd=self._socket.parent, env=env, capture_output=True, text=True).stdout

    def run(self, *arguments, env=(), height=24):
        command = shlex.join(["env", *env, str(BIN / "streamflow"), *arguments])
        script = f"{command} >outputs.json; echo exit code $?; read line"
        self._tmux("new-session", "-d", "-x", "80", "-y", str(height), "-c", self._project.path, "sh", "-c", script)

    def text(self, *options):
        """With all that has scrolled off."""
        return self._tmux("capture-pane", "-p", "-J", "-S", "-", *options)

    def wait_for(self, text):
        return wait_until(lambda: text in (shown := self.text()) and shown)

    def type(self, line):
        self._tmux("send-keys", line, "Enter")

    def close(self):
        self._tmux("kill-server")


@pytest.fixture
def terminal(project):
    require("tmux", root=False)
    terminal = Terminal(project)
    yield terminal
    terminal.close()


def test_without_a_terminal_there_are_plain_lines_and_quiet_has_none(project, switches):
    project.configure(switches.pair(), INPUTS)
    switches.set("hold-use")
    running = project.start("run")
    wait_until(lambda: "/use began" in running.stderr.read_text())
    switches.clear("hold-use")
    result = running.finish()
    assert "/make finished on local: 1 of 1 jobs done" in result.stderr and "\x1b" not in result.stderr
    assert list(result.outputs) == ["out"]
    assert project.streamflow("run", "--quiet").stderr == ""


def test_the_view_fits_the_screen_and_failures_scroll_above_it(project, switches, terminal):
    plain = switches.tool("plain", ": >result", {"after": "File?"})
    steps = {f"s{n}": (plain, {"after": f"s{n - 1}/out"} if n else {}) for n in range(60)}
    steps["s30"] = (switches.tool("slow", ": >result", {"after": "File"}), {"after": "s29/out"})
    project.configure(workflow({}, bad=(switches.tool("bad", ": >result"), {}), **steps))
    for name in ("hold-slow", "hold-bad", "fail-bad"):
        switches.set(name)
    terminal.run("run", "--on-error", "continue", env=["NO_COLOR=1"])
    terminal.wait_for(" jobs done")
    switches.clear("hold-bad")

    lines = terminal.wait_for("30 of 61 jobs done, 1 running, 1 failed").rstrip().splitlines()
    (top,) = [number for number, line in enumerate(lines) if line.startswith("STEP")]
    rows = {line.split()[0]: line.split()[1:] for line in lines[top:]}
    assert len(lines) - top < 24 and "no luck in bad" in "\n".join(lines[:top])
    assert (rows["/s29"][0], rows["/s30"][:2], rows["/s30"][-1]) == ("1/1", ["0/1", "1"], "local")
    assert "/bad" in rows and "/s0" not in rows and "more steps" in lines[-2]
    assert "\x1b" not in terminal.text("-e")
    switches.clear("hold-slow")
    assert terminal.wait_for("exit code 1\n").count("STEP") == 1


def test_the_view_makes_way_for_a_password_prompt(project, switches, terminal, tmp_path):
    require(*sshd.PROGRAMS)
    with sshd.Sshd(tmp_path / "host", password="sesame") as host:
        lab = host.deployment()
        host.authorized_keys.write_text("")
        bindings = [{"step": "/use", "target": {"deployment": "lab"}}]
        project.configure(switches.pair(), INPUTS, bindings, deployments={"lab": lab})
        switches.set("hold-make")
        switches.set("hold-use")
        terminal.run("run")
        terminal.wait_for("0 of 2 jobs done")
        assert "\x1b[36m" in terminal.text("-e")
        switches.clear("hold-make")

        assert "STEP" not in terminal.wait_for("Password for")
        terminal.type("sesame")
        shown = terminal.wait_for("1 of 2 jobs done, 1 running")
        assert shown.index("Password for") < shown.index("STEP") and "sesame" not in shown
        switches.clear("hold-use")
        terminal.wait_for("exit code 0")
    assert (project / "outputs.json").read_text().startswith('{"out":')
