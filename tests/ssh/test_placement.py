import pytest

from tests.services.sshd import free_port
from tests.ssh.support import bind, file, on, run, scatter, step, tool, workflow
from tests.support.project import wait_until

WHERE = tool("pwd")


@pytest.fixture
def pair(start_host):
    return start_host("a"), start_host("b")


def both(pair, **config):
    return {"type": "ssh", "config": {"nodes": [host.node() for host in pair], **config}}


def named(pair):
    return {host.folder.name: host.deployment() for host in pair}


def place(text, pair):
    return next((host.folder.name for host in pair if text.startswith(str(host.home))), "local")


def test_the_nearest_binding_wins_and_unbound_steps_run_here(project, pair):
    inner = workflow({}, {"one": ("File", "one/out"), "two": ("File", "two/out")}, one=step(WHERE), two=step(WHERE))
    outputs = {"one": ("File", "sub/one"), "two": ("File", "sub/two"), "free": ("File", "free/out")}
    bindings = bind(sub="a", **{"sub/two": "b"})
    project.configure(workflow({}, outputs, sub=step(inner), free=step(WHERE)), {}, bindings, deployments=named(pair))
    result = run(project)
    assert {port: place(result.text(port), pair) for port in outputs} == {"one": "a", "two": "b", "free": "local"}


def test_the_first_target_with_room_takes_the_job(project, pair):
    bindings = [{"step": "/", "target": [{"deployment": "a"}, {"deployment": "b"}]}]
    cores = int(pair[0].run("nproc"))
    script = f"pwd; cd {pair[0].shared}; touch $1; until [ -e 0 ] && [ -e 1 ]; do sleep 0.1; done"
    project.configure(scatter(script, cores), {"n": [0, 1]}, bindings, deployments=named(pair))
    assert sorted(place(text, pair) for text in run(project).text("out")) == ["a", "b"]
    project.write("inputs.yml", {"n": [0]})
    assert [place(text, pair) for text in run(project).text("out")] == ["a"]


def test_filters(project, pair):
    binding = {"step": "/each", "target": [{"deployment": "a"}, {"deployment": "b"}], "filters": ["shuffle"]}
    project.configure(scatter("pwd", 0.01), {"n": list(range(30))}, [binding], deployments=named(pair))
    assert {place(text, pair) for text in run(project).text("out")} == {"a", "b"}

    rules = [{"target": name, "job": [{"port": "n", "match": value}]} for name, value in (("a", "1"), ("b", "2"))]
    project.configure(
        scatter("pwd"),
        {"n": [2, 1, 2]},
        [{**binding, "filters": ["by-number"]}],
        deployments=named(pair),
        bindingFilters={"by-number": {"type": "matching", "config": {"filters": rules}}},
    )
    assert [place(text, pair) for text in run(project).text("out")] == ["b", "a", "b"]


def test_several_locations_for_one_job(project, pair):
    a, b = pair
    project.write("data.txt", "for both")
    deployment = both(pair)
    deployment["config"]["nodes"][1]["hostname"] = f"localhost:{b.port}"
    script = f'echo $STREAMFLOW_HOSTS; echo "$1" >>{a.shared}/ran; until [ -e {a.shared}/go ]; do sleep 0.1; done'
    bindings = [{"step": "/", "target": {"deployment": "lab", "locations": 2}}]
    on(project, deployment, tool(script, {"data": "File"}), {"data": file("data.txt")}, bindings)
    runner = project.start("run")
    path = wait_until(lambda: (a.shared / "ran").exists() and (a.shared / "ran").read_text()).strip()
    assert [host.run(f"cat {path}") for host in pair] == ["for both"] * 2
    (a.shared / "go").touch()
    assert runner.finish().text("out") == "127.0.0.1,localhost\n"
    assert len((a.shared / "ran").read_text().splitlines()) == 1


def test_a_job_goes_where_its_input_is(project, pair):
    make = tool("pwd; head -c 100000 /dev/zero", {"n": "int"})
    use = tool('head -n 1 "$1"; pwd', {"data": "File"})
    for each in (make, use):
        each["requirements"] = {"ResourceRequirement": {"coresMin": 0.1, "ramMin": 1}}
    steps = {"make": step(make, "n", n="n"), "use": step(use, "data", data="make/out")}
    on(project, both(pair), workflow({"n": "int[]"}, {"out": ("File[]", "use/out")}, **steps), {"n": list(range(8))})
    places = {tuple(place(line, pair) for line in text.splitlines()) for text in run(project).text("out")}
    assert places == {("a", "a"), ("b", "b")}


def test_an_input_that_is_already_there_is_never_copied(project, start_host):
    host = start_host(relayed=True)
    host.run("mkdir genomes; head -c 5000000 /dev/urandom >genomes/ref.fa")
    count = step(tool('wc -c <"$1"; readlink -f "$1"', {"ref": "File"}), ref="ref")
    bindings = [
        *bind(count="lab"),
        {"port": "/ref", "target": {"deployment": "lab", "workdir": f"{host.home}/genomes"}},
    ]
    process = workflow({"ref": "File"}, {"out": ("File", "count/out")}, count=count)
    on(project, host.deployment(), process, {"ref": file("ref.fa")}, bindings)
    assert run(project).text("out").split() == ["5000000", f"{host.home}/genomes/ref.fa"]
    assert host.relay.sent + host.relay.received < 1_000_000


def test_only_a_deployment_that_is_not_lazy_starts_unasked(project, host):
    dead = host.deployment(nodes=[f"127.0.0.1:{free_port()}"], retries=1)
    on(project, dead, WHERE, bindings=[])
    run(project)
    on(project, {**dead, "lazy": False}, WHERE, bindings=[])
    assert "'lab'" in run(project, code=6).stderr


def test_the_work_folder_is_the_targets_then_the_deployments(project, host):
    outputs = {"one": ("File", "one/out"), "two": ("File", "two/out")}
    bindings = [*bind(one="lab"), {"step": "/two", "target": {"deployment": "lab", "workdir": "~/of-target"}}]
    deployment = {**host.deployment(), "workdir": f"{host.home}/of-deployment", "external": True}
    on(project, deployment, workflow({}, outputs, one=step(WHERE), two=step(WHERE)), {}, bindings)
    result = run(project)
    assert result.text("one").startswith(f"{host.home}/of-deployment/")
    assert result.text("two").startswith(f"{host.home}/of-target/")


def test_check_shows_space_and_places_and_runs_nothing(project, start_host):
    host = start_host(disk=64)
    touch = tool(f"touch {host.shared}/ran")
    on(project, host.deployment(), workflow({}, {}, far=step(touch), near=step(touch)), {}, bind(far="lab"))
    lines = project.streamflow("check").stdout.splitlines()
    assert any(f"{host.home}/.streamflow/work" in line and "64" in line for line in lines)
    assert any("/far" in line and "lab" in line for line in lines)
    assert any("/near" in line and "local" in line for line in lines)
    assert not (host.shared / "ran").exists()

    on(project, {**host.deployment(), "workdir": "/proc/work"}, touch)
    result = project.streamflow("check", code=None)
    assert result.code != 0
    assert "/proc/work" in result.stdout + result.stderr
