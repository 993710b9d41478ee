"""The properties, for one seed each. Run as `python -m tests.simulation.scenarios NAME FOLDER FIRST_SEED COUNT`.

Every runner is a fork of this process, so that a crash is a real one.
"""

import asyncio
import json
import logging
import os
import random
import sys
import traceback
from collections import Counter
from pathlib import Path

import streamflow
from streamflow.engine.scheduler import Scheduler
from streamflow.runs import api  # noqa: F401  Imported once here, not by each runner.
from tests.simulation import clock, workflows
from tests.simulation.world import Outage, World, merge_versions

HOSTS = ("h0", "h1", "h2")
CRASHED = 99


def write_project(folder, process, inputs, bindings, **sections):
    folder.mkdir(parents=True, exist_ok=True)
    main = {"type": "cwl", "config": {"file": "main.cwl", "settings": "inputs.json"}, "bindings": bindings}
    deployments = {host: {"type": "simulated", "config": {}} for host in HOSTS}
    config = {"version": "v1.0", "workflows": {"main": main}, "deployments": deployments, **sections}
    for name, content in (("main.cwl", process), ("inputs.json", inputs), ("streamflow.yml", config)):
        (folder / name).write_text(json.dumps(content))


def bind(rng, process):
    def targets():
        return [{"deployment": host} for host in rng.sample(HOSTS, rng.choice([1, 1, 2]))]

    return [{"step": step, "target": targets()} for step in ("/", *(f"/{name}" for name in process["steps"]))]


def runner(world, call, start=0, crash=None):
    """The outputs' contents, or None if the runner crashed first."""
    if child := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, CRASHED), (world.root / "log").read_text()[-6000:]
        return json.loads((world.root / "result").read_text()) if code == 0 else None
    try:
        os.chdir(world.root)
        os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
        World.current = world
        schedulers = []
        create = Scheduler.__init__
        Scheduler.__init__ = lambda self, *arguments: schedulers.append(self) or create(self, *arguments)

        def begin(loop):
            logging.basicConfig(level=logging.DEBUG, format="%(message)s")
            logging.getLogger().handlers[0].addFilter(lambda r: setattr(r, "msg", f"{loop.time():.1f} {r.msg}") or True)
            loop.call_at(start + 10**5, os._exit, 2)
            if crash:
                loop.call_at(crash, os._exit, CRASHED)

        def end():
            assert asyncio.all_tasks() == {asyncio.current_task()}, asyncio.all_tasks()
            assert all(scheduler.is_idle() for scheduler in schedulers), "room was not given back"

        clock.install(start, begin, end)
        run = call()
        assert run.status == "succeeded", run.error
        Path("result").write_text(json.dumps(contents(run.outputs)))
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
        os._exit(1)


def contents(value):
    if isinstance(value, list):
        return [content for item in value for content in contents(item)]
    if "class" not in value:
        return contents([value[name] for name in sorted(value)])
    return contents(value["listing"]) if "listing" in value else [json.loads(Path(value["path"]).read_text())]


def calls(world, since=0):
    return Counter(json.dumps(event["call"]) for event in world.events("start")[since:])


def clean_run(folder, process, inputs, bindings):
    write_project(folder, process, inputs, bindings)
    world = World(folder, slots=4)
    return runner(world, streamflow.run), world


def faults(folder, seed):
    """Under failures, outages, wiped disks and crashes, a run gives what a clean one gives, with no needless job."""
    rng = random.Random(seed)
    process, inputs = workflows.workflow(rng), workflows.inputs(rng, folder)
    bindings = bind(rng, process)
    expected, clean = clean_run(folder / "clean", process, inputs, bindings)
    span = max(event["end"] for event in clean.events("start")) * 1.5

    world = World(folder / "faulty", seed, rng.choice([1, 1, 3]), rng.choice([0, 0.2]), rng.choice([0, 0, 0.5]))
    for start in (rng.uniform(1, span) for _ in range(rng.randint(0, 5))):
        world.outages.append(Outage(rng.choice(HOSTS), start, start + rng.choice([0.5, 4, 90]), rng.random() < 0.7))
    delay = rng.choice([0, 5])
    sections = {"failureManager": {"type": "rollback", "config": {"retry_delay": delay}}}
    if checkpoints := rng.random() < 0.3:
        sections["checkpointManager"] = {"type": "default", "config": {"checkpoint_dir": "checkpoints"}}
    elif rng.random() < 0.2:
        sections["dataManager"] = {"type": "default", "config": {"drop_intermediates": True}}
    write_project(world.root, process, inputs, bindings, **sections)

    crashes = sorted(rng.uniform(0.5, span) for _ in range(rng.choice([0, 0, 1, 3])))
    for start, crash in zip([0, *crashes], [*crashes, None], strict=True):
        call = (lambda: streamflow.resume("last")) if start else streamflow.run
        if (found := runner(world, call, start, crash)) is not None:
            break

    assert [content["value"] for content in found] == [content["value"] for content in expected]
    assert "mixed" not in merge_versions(found).values(), "the outputs hold two versions of one job's output"
    check_necessity(world, found, crashed=bool(crashes), checkpoints=checkpoints, dropping="dataManager" in sections)


def check_necessity(world, delivered, *, crashed, checkpoints, dropping):
    starts, killed = world.events("start"), {event["id"]: event["time"] for event in world.events("kill")}
    latest = {}
    for position, start in enumerate(starts):
        before, latest[start["job"]] = latest.get(start["job"]), start
        if before is None:
            continue
        outages = [
            o for o in world.outages if o.host == before["host"] and before["time"] < o.end and o.start < start["time"]
        ]
        ended = min(before["end"], killed.get(before["id"], before["end"]))
        assert ended <= start["time"] or outages, f"two attempts of {start['job']} ran at once"
        if before["fails"] or before["id"] in killed or before["call"] != start["call"] or dropping:
            continue
        assert outages, f"{start['job']} ran again, though nothing had happened to its host"
        if any(outage.start <= before["end"] for outage in outages) or crashed or world.varying_rate:
            continue
        assert not checkpoints, f"{start['job']} ran again, though it had a checkpoint"
        read_later = [content for later in starts[position:] for _, content in later["call"][3]]
        assert any(made in read_later + delivered for made in start["made"]), f"nothing needed {start['job']} again"


def forks(folder, seed):
    """After any edit, a fork gives what a fresh run gives, and executes exactly the calls that its source did not."""
    rng = random.Random(seed)
    process, inputs = workflows.workflow(rng), workflows.inputs(rng, folder)
    _, world = clean_run(folder / "forked", process, inputs, bind(rng, process))
    before = calls(world)
    for generation in range(2):
        for _ in range(rng.randint(1, 2)):
            edit(rng, process, inputs, folder)
        bindings = bind(rng, process)
        expected, fresh = clean_run(folder / f"fresh{generation}", process, inputs, bindings)
        write_project(world.root, process, inputs, bindings)
        done = len(world.events("start"))
        assert runner(world, lambda: streamflow.fork("last", "streamflow.yml")) == expected
        assert calls(world, done) == calls(fresh) - before
        before = calls(fresh)


def edit(rng, process, inputs, folder):
    tool, xs = rng.choice(list(workflows.tools(process))), inputs["xs"]
    new = f"new{rng.randrange(10**6)}"
    match rng.randrange(9):
        case 0:
            tool["baseCommand"][1] = new
        case 1:  # Another command that gives the same output.
            tool["baseCommand"].append(f"--{new}")
        case 2:
            tool |= {"doc": new, "requirements": {"ResourceRequirement": {"ramMin": rng.randint(1, 99)}}}
        case 3:
            inputs["on"] = not inputs["on"]
        case 4:
            xs.insert(rng.randint(0, len(xs)), rng.choice([workflows.input_file(folder, new, new), *xs]))
        case 5:
            rng.shuffle(xs)
        case 6:
            del xs[:1]
        case 7:
            workflows.input_file(folder, "input0", new)
        case 8:  # The same name and content in another place.
            old = Path(inputs["x"]["path"])
            (folder / new).mkdir()
            inputs["x"] = workflows.input_file(folder / new, old.name, json.loads(old.read_text())["value"])


def register_connector(folder):
    metadata = folder / "simulated-1.dist-info"
    metadata.mkdir(parents=True, exist_ok=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: simulated\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[streamflow.connectors]\nsimulated = tests.simulation.world:SimulatedHost\n"
    )
    sys.path.append(str(folder))


if __name__ == "__main__":
    name, top, first, count = sys.argv[1], Path(sys.argv[2]).resolve(), int(sys.argv[3]), int(sys.argv[4])
    register_connector(top)
    failed = False
    for seed in range(first, first + count):
        (top / str(seed)).mkdir()
        try:
            {"faults": faults, "forks": forks}[name](top / str(seed), seed)
        except AssertionError:
            failed = True
            print(f"seed {seed}, in {top / str(seed)}:\n{traceback.format_exc(limit=-1)}")
    sys.exit(failed)
