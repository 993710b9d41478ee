import os
import shutil
import signal

import pytest

from tests.ssh.support import EVERYTHING, Gate, file, on, output, rarely, run, scatter, tool
from tests.support.project import wait_until

TREE = "setsid sleep 901 & setsid env -i sleep 902 & (trap '' TERM; sleep 903) & sleep 904"


def sleepers(host):
    return [line for line in host.commands() if line.startswith("sleep 90")]


def test_the_environment_is_clean_and_follows_cwl(project, start_host):
    host = start_host(env={"FROM_LOGIN": "1"})
    process = tool('env; test -d "$TMPDIR" && touch "$TMPDIR/scratch"')
    on(project, host.deployment(tmpdir="scratch"), process)
    env = dict(line.split("=", 1) for line in run(project).text("out").splitlines())
    assert set(env) == {"HOME", "TMPDIR", "PATH", "PWD"}
    assert env["HOME"] == env["PWD"]
    assert env["TMPDIR"].startswith(f"{host.home}/scratch/")
    assert host.run("ls -A scratch") == ""


def test_what_a_template_exports_reaches_the_tool(project, host):
    host.run("mkdir tools; printf '#!/bin/sh\\necho $LOADED $SET $HOME' >tools/private; chmod +x tools/private")
    project.write(
        "module.j2",
        """
        #!/bin/bash
        source <(echo export LOADED=yes PATH=$HOME/tools:$PATH)
        {{ streamflow_environment }}
        cd {{ streamflow_workdir }} && echo $SET >seen
        {{ streamflow_command }}
        """,
    )
    process = tool("private; cat seen", requirements={"EnvVarRequirement": {"envDef": {"SET": "a'b"}}})
    bindings = [{"step": "/", "target": {"deployment": "lab", "service": "bio"}}]
    on(project, host.deployment(services={"bio": "module.j2"}), process, bindings=bindings)
    loaded, value, home, seen = run(project).text("out").split()
    assert (loaded, value, seen) == ("yes", "a'b", "a'b")
    assert home.endswith("/out")


@pytest.mark.parametrize(
    ("template", "script", "message"),
    [
        ("{{ streamflow_command }}\necho done", "exit 3", "exit code 3"),
        ("exit 0\n{{ streamflow_command }}", "true", "without running the command"),
    ],
)
def test_a_template_cannot_hide_a_failure(project, host, template, script, message):
    project.write("job.j2", template)
    on(project, host.deployment(file="job.j2"), tool(script))
    assert message in run(project, code=1).stderr


def test_a_failure_shows_its_code_and_stderr(project, host):
    on(project, host.deployment(), tool("echo $((6 * 7)) apples >&2; exit 7"))
    message = run(project, code=1).stderr
    assert "exit code 7" in message
    assert "42 apples" in message
    assert len(message.splitlines()) < 25


def test_a_missing_program_is_named(project, host):
    on(project, host.deployment(), tool("", baseCommand="no-such-aligner"))
    assert "'no-such-aligner' was not found" in run(project, code=1).stderr


def test_a_tool_that_signals_its_group_harms_no_other_job(project, host):
    on(
        project,
        host.deployment(),
        scatter("[ $1 = 0 ] && kill 0; sleep 0.5; echo >>" + f"{host.shared}/ok"),
        {"n": [0, 1]},
    )
    project.streamflow("run", "--on-error", "continue", code=None)
    assert (host.shared / "ok").read_text() == "\n"


def test_cores_are_those_of_the_host(project, start_host):
    host = start_host(prefix=["taskset", "-c", str(min(os.sched_getaffinity(0)))])
    lock = host.shared / "lock"
    on(project, host.deployment(), scatter(f"mkdir {lock} && sleep 0.1 && rmdir {lock}"), {"n": [1, 2, 3]})
    run(project)


@pytest.mark.parametrize("busybox", [rarely(False), True])
def test_ctrl_c_kills_the_remote_tree(project, start_host, busybox):
    host = start_host(busybox=busybox)
    on(project, host.deployment(), tool(TREE))
    runner = project.start("run")
    wait_until(lambda: len(sleepers(host)) == 4)
    runner.signal(signal.SIGINT)
    assert runner.finish(code=None).code != 0
    assert sleepers(host) == []


def test_a_time_limit_kills_the_remote_tree(project, host):
    on(project, host.deployment(), tool(TREE, requirements={"ToolTimeLimit": {"timelimit": 1}}))
    assert "time limit" in run(project, code=1).stderr
    assert sleepers(host) == []


def test_an_abort_kills_the_other_jobs(project, host):
    script = f"[ $1 = 0 ] || {{ touch {host.shared}/up; sleep 901; }}; until [ -e {host.shared}/up ]; do :; done; false"
    on(project, host.deployment(), scatter(script, cores=0.5), {"n": [0, 1]})
    project.streamflow("run", "--on-error", "abort", code=1)
    assert sleepers(host) == []


def test_what_a_tool_leaves_running_may_finish_but_not_stay(project, host):
    script = "(sleep 0.3; echo late) & setsid sleep 901 & echo early"
    on(project, host.deployment(), tool(script, requirements={"ToolTimeLimit": {"timelimit": 909}}))
    assert run(project).text("out") == "early\nlate\n"
    assert sleepers(host) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, rarely(signal.SIGHUP)])
def test_a_job_outlives_a_terminated_runner(project, host, number):
    gate = Gate(host)
    on(project, host.deployment(), tool(f"{gate.script}; echo done"))
    runner = project.start("run")
    gate.reached()
    runner.signal(number)
    runner.finish(code=None)
    gate.open()
    assert project.streamflow("resume", "last").text("out") == "done\n"
    assert gate.count == 1


def test_a_very_long_command(project, host):
    on(project, host.deployment(), tool(f"printf %s {'x' * 200_000} | wc -c"))
    assert run(project).text("out") == "200000\n"


def bsd_tar(folder):
    folder.mkdir(parents=True)
    (folder / "tar").symlink_to(shutil.which("bsdtar"))
    return {"env": {"PATH": f"{folder}:/usr/bin:/bin"}}


def bash_as_sh(folder):
    folder.mkdir(parents=True)
    (folder / "sh").symlink_to("/bin/bash")
    return {"env": {"PATH": f"{folder}:/usr/bin:/bin", "LANG": "C.UTF-8"}}


NOISE = "echo 'Welcome! 0 ///'; printf 'no newline'; ls /missing\n"
KINDS = {
    "gnu": lambda folder: {},
    "busybox": lambda folder: {"busybox": True},
    "bsdtar": bsd_tar,
    "bash": lambda folder: {
        **bash_as_sh(folder),
        "shell": "/bin/bash",
        "login_script": f"{NOISE}export TAR_OPTIONS=-v",
    },
    "csh": lambda folder: {"shell": shutil.which("tcsh"), "login_script": NOISE},
}
NAMES = [
    "a b",
    "it's",
    '"q"',
    "$(touch pwned)",
    "`x`;&|",
    "new\nline\n",
    "-rf",
    "é*?[a]",
    "back\\n\\",
    "%s!",
    "x" * 250,
]
NAMES.append(os.fsdecode(b"\xff\x81\x88"))


@pytest.mark.parametrize("kind", KINDS)
def test_any_name_or_text_crosses_to_any_kind_of_host(project, tmp_path, start_host, kind):
    host = start_host(**KINDS[kind](tmp_path / "lab/own"))
    for name in NAMES:
        project.write(f"data/{name}/{name}", os.fsencode(name))
    project.write("data/empty", b"")
    (project / "data/hollow").mkdir()
    (project / "data/dangling").symlink_to("nowhere")
    project.write("data/program", "#!/bin/sh\n").chmod(0o755)
    text = "|".join(NAMES[:-1]).replace("$(", "$ (").replace("\\", "/")
    process = tool(
        '"$1/program" && printf "%s\\n" "$2" "$VALUE" && mkdir copy && for f in "$1"/*; do '
        '[ ! -e "$f" ] || cp -RL "$f" copy; done; ln -s empty copy/link; touch writable/-rf/more',
        {"data": "Directory", "text": "string"},
        {"copy": output("Directory", "copy"), "files": output("File[]", "copy/*/*")},
        requirements={
            "EnvVarRequirement": {"envDef": {"VALUE": "$(inputs.text)"}},
            "InitialWorkDirRequirement": {
                "listing": [{"entry": "$(inputs.data)", "entryname": "writable", "writable": True}]
            },
        },
    )
    inputs = {"data": file("data", "Directory"), "text": f"$(touch pwned) \\n {text}"}
    on(project, {**host.deployment(), "workdir": "it's $(a) [work]\nfolder\\"}, process, inputs)
    result = run(project)
    assert result.text("out") == f"{inputs['text']}\n" * 2
    assert sorted(entry["size"] for entry in result.outputs["files"]) == sorted(len(os.fsencode(n)) for n in NAMES)
    copy = project / "results/copy"
    assert {path.name for path in copy.iterdir()} == {*NAMES, "empty", "link", "hollow", "program"}
    assert all((copy / name / name).read_bytes() == os.fsencode(name) for name in NAMES)
    assert os.access(copy / "program", os.X_OK)
    assert not (project / "data/-rf/more").exists()
    assert host.run("find . -name pwned") == ""


def test_a_login_script_may_go_on_printing_in_the_background(project, start_host, lab):
    news = f"(until [ -e {lab.folder}/open-news ]; do sleep 0.05; done; printf news) &"
    host = start_host(shell="/bin/bash", login_script=news)
    on(project, host.deployment(), lab.tool("job", "gate job; echo done"))
    runner = project.start("run")
    lab.wait_at("job")
    lab.open("news")
    wait_until(lambda: not any("-c exec sh" in line for line in host.commands()))
    lab.open("job")
    assert runner.finish(timeout=25).text("out") == "done\n"


@pytest.mark.parametrize("bindings", [[], EVERYTHING], ids=["here", "on a host"])
def test_text_is_utf8_whatever_the_runners_locale(project, host, bindings):
    project.env |= {"LC_ALL": "C", "PYTHONUTF8": "0"}
    process = tool('cat "$1"; echo "${1##*/} $2"', {"data": "File", "text": "string"})
    on(project, host.deployment(), process, {"data": file(project.write("é.txt", "")), "text": "日本"}, bindings)
    assert run(project).text("out") == "é.txt 日本\n"


@pytest.mark.parametrize("code", [0, 1])
def test_secrets_stay_out_of_command_lines_and_lasting_files(project, host, code):
    gate = Gate(host)
    secret = "hunter2's"
    process = tool(f'{gate.script}; cat login.conf >&2; [ "$TOKEN" = "$(cat login.conf)" ] && exit {code}')
    process |= {
        "$namespaces": {"cwltool": "http://commonwl.org/cwltool#"},
        "inputs": {"token": "string"},
        "hints": {"cwltool:Secrets": {"secrets": ["token"]}},
        "requirements": {
            "EnvVarRequirement": {"envDef": {"TOKEN": "$(inputs.token)"}},
            "InitialWorkDirRequirement": {"listing": [{"entryname": "login.conf", "entry": "$(inputs.token)"}]},
        },
    }
    on(project, host.deployment(), process, {"token": secret})
    runner = project.start("run")
    gate.reached()
    assert not any("hunter2" in line for line in host.commands())
    gate.open()
    assert "hunter2" not in runner.finish(code).stderr
    assert host.run("grep -rl hunter2 .") == ""


def test_work_folders_are_private(project, host):
    on(project, host.deployment(), tool("stat -c %a .. ../../.. ../../../..; touch f; stat -c %a f"))
    assert run(project).text("out").split() == ["700", "700", "700", "644"]
