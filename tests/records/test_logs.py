from tests.records.support import INPUTS, wait_for_job, workflow
from tests.support.project import wait_until


def test_logs_of_a_job_of_the_failed_ones_and_of_a_reused_one(project, switches):
    project.configure(switches.pair(), INPUTS)
    project.streamflow("run", "--name", "base")
    assert project.streamflow("logs", "base", "/make").stdout.splitlines() == [
        "==> /make stdout (attempt 1 on local) <==",
        "made hello",
        "==> /make stderr (attempt 1 on local) <==",
        "careful",
    ]
    assert "used" in project.streamflow("logs", "base").stdout

    switches.set("fail-use")
    project.streamflow("fork", "base", "streamflow.yml", "--suffix", "two", code=1)
    failed = project.streamflow("logs", "last").stdout
    assert "no luck in use" in failed and "/make" not in failed
    assert "in run base) <==\nmade hello" in project.streamflow("logs", "last", "make").stdout

    project.streamflow("clean", "--all")
    assert "recorded end <==\nno luck in use" in project.streamflow("logs", "last").stdout
    assert "no job or step" in project.streamflow("logs", "last", "/make/1", code=2).stderr


def test_redirected_long_and_binary_streams_and_earlier_attempts(project, switches):
    script = (
        '[ -e "$0/once" ] || { touch "$0/once"; echo first try; exit 1; }; seq 100000; printf "a\\0b" >&2; : >result'
    )
    tool = switches.tool("talk", script, stderr="it's an $(error).txt".replace("$", "\\$"))
    retries = {"type": "rollback", "config": {"max_retries": 1, "retry_delay": 0}}
    project.configure(workflow({}, talk=(tool, {})), failureManager=retries)
    project.streamflow("run")

    shown = project.streamflow("logs", "last", "/talk").stdout
    assert "left out: see --all" in shown and "\n100000\n" in shown and "\n5\n" not in shown
    assert "out/it's an $(error).txt): binary data, not shown" in shown
    whole = project.streamflow("logs", "last", "/talk", "--all", "--stream", "stdout").stdout
    assert whole == "".join(f"{n}\n" for n in range(1, 100001))
    assert "first try" in project.streamflow("logs", "last", "/talk", "--attempt", "1").stdout
    project.streamflow("logs", "last", "/talk", "--attempt", "3", code=2)


def test_follow_waits_for_a_remote_job_and_ends_with_it(project, switches, host):
    bindings = [{"step": "/use", "target": {"deployment": "lab"}}]
    project.configure(switches.pair(), INPUTS, bindings, deployments={"lab": host.deployment()})
    switches.set("hold-make")
    switches.set("hold-use")
    running = project.start("run")
    wait_for_job(project, "/make")
    one = project.start("logs", "--follow", "--stream", "stdout", "last", "/use")
    every = project.start("logs", "--follow", "last")
    switches.clear("hold-make")
    wait_until(lambda: one.stdout.read_text() == "starting\n" and "starting" in every.stdout.read_text())
    switches.clear("hold-use")

    assert one.finish().stdout == "starting\nused\n"
    assert every.finish().stdout.endswith("==> /use stdout (attempt 1 on lab) <==\nstarting\nused\n")
    running.finish()
    (project / "streamflow.yml").unlink()
    assert "starting\nused\n" in project.streamflow("logs", "last", "/use").stdout
    host.stop()
    result = project.streamflow("logs", "last", code=6)
    assert "made hello" in result.stdout and "cannot reach 'lab'" in result.stderr


def test_the_log_of_a_detached_runner(project, switches):
    project.configure(switches.pair(), INPUTS)
    run_id = project.streamflow("run", "--detach", "--name", "away").stdout.strip()
    assert "Run away succeeded" in project.streamflow("logs", "--runner", "--follow", run_id).stdout
