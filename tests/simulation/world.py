"""Simulated hosts. All their state is in files, so that it outlives a runner that crashes."""

import asyncio
import hashlib
import json
import os
import random
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from streamflow.core.deployment import Connector, Location, Outcome
from streamflow.core.errors import JobLostError, LocationError
from streamflow.deployment.local_files import LocalFilesystem, LocalJobFiles


@dataclass
class Outage:
    host: str
    start: float
    end: float
    wipes: bool


@dataclass
class World:
    root: Path
    seed: int = 0
    slots: int = 1
    failure_rate: float = 0
    varying_rate: float = 0
    """The share of steps whose output differs each time that they run."""
    outages: list[Outage] = field(default_factory=list)
    current: ClassVar["World"]

    def log(self, **event):
        with open(self.root / "events", "a") as file:
            file.write(json.dumps(event) + "\n")

    def events(self, kind):
        lines = (self.root / "events").read_text().splitlines() if (self.root / "events").exists() else []
        return [event for event in map(json.loads, lines) if event["kind"] == kind]

    def chance(self, *key):
        return random.Random(repr((self.seed, *key))).random()

    def catch_up(self):
        for number, outage in enumerate(self.outages):
            done = self.root / f"outage-{number}"
            if outage.wipes and outage.start <= now() and not done.exists():
                shutil.rmtree(self.root / outage.host, ignore_errors=True)
                done.touch()

    def reach(self, host):
        self.catch_up()
        if any(outage.host == host and outage.start <= now() < outage.end for outage in self.outages):
            raise LocationError(f"{host} does not answer")


def now():
    return asyncio.get_running_loop().time()


class SimulatedDisk(LocalFilesystem):
    """A folder that is all that its host can see."""

    def __init__(self, name):
        self.name = name
        self.root = f"{World.current.root}/{name}/"

    async def scan(self, paths, *, hashed=False):
        World.current.reach(self.name)
        return await super().scan([path if path.startswith(self.root) else "/absent" for path in paths], hashed=hashed)

    async def stage(self, entries):
        World.current.reach(self.name)
        assert all(entry.source.startswith(self.root) for entry in entries if entry.kind in ("link", "copy")), entries
        await super().stage(entries)

    async def remove(self, paths):
        World.current.reach(self.name)
        await super().remove(paths)


class SimulatedHost(Connector):
    """Runs `simulate SALT [--OPTION ...] FILE ...`: its outputs hold a hash of the salt and of its inputs' hashes."""

    schema: ClassVar = {"type": "object"}

    async def start(self):
        name, world = self.settings.name, World.current
        self.disk = SimulatedDisk(name)
        self.location = Location(name, self, self.disk, name, self.disk.root, cores=world.slots)
        self.running = 0
        world.reach(name)

    async def stop(self, *, undeploy):
        pass

    async def locations(self, service):
        return [self.location]

    async def revive(self, location):
        World.current.reach(location.name)

    async def run(self, attempt):
        world, host = World.current, self.settings.name
        world.reach(host)
        os.makedirs(attempt.outdir)
        await self.disk.stage(attempt.command.staging)
        _, salt, *words = attempt.command.argv
        paths = [Path(word) for word in words if not word.startswith("--")]
        read = [json.loads((path / "inner" if path.is_dir() else path).read_text()) for path in paths]
        versions = merge_versions(read)
        serial = sum(event["job"] == attempt.job for event in world.events("start"))
        if world.chance("varies", attempt.step) < world.varying_rate:
            versions[attempt.job] = attempt.id
        made = []
        for name in ("a", "b", "folder/inner"):
            value = hashlib.sha1(repr((salt, name, [each["value"] for each in read])).encode()).hexdigest()
            made.append({"value": value, "versions": versions})
            (path := Path(attempt.outdir, name)).parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(made[-1]))
        fails = world.chance("fails", attempt.job, serial) < world.failure_rate
        end = now() + 1 + 9 * world.chance("takes", attempt.job, serial)
        Path(attempt.folder, "state").write_text(json.dumps({"start": now(), "end": end, "code": int(fails)}))
        options = [word for word in words if word.startswith("--")]
        call = [attempt.step, salt, options, [[path.name, each] for path, each in zip(paths, read, strict=True)]]
        world.log(
            kind="start",
            id=attempt.id,
            job=attempt.job,
            host=host,
            call=call,
            made=made,
            time=now(),
            end=end,
            fails=fails,
        )
        self.running += 1
        try:
            assert self.running <= world.slots, "more jobs than slots"
            return await self.adopt(attempt)
        finally:
            self.running -= 1

    async def adopt(self, attempt):
        world, host, file = World.current, self.settings.name, Path(attempt.folder, "state")
        world.reach(host)
        if not file.exists():
            raise JobLostError("it is not running")
        state = json.loads(file.read_text())
        cuts = [outage.start for outage in world.outages if outage.host == host and now() < outage.start < state["end"]]
        await asyncio.sleep(min([state["end"], *cuts]) - now() + 1e-6)
        world.reach(host)
        if not file.exists():
            raise JobLostError("its host restarted")
        return Outcome(state["code"], LocalJobFiles(self.disk))

    async def kill(self, attempt):
        World.current.reach(self.settings.name)
        World.current.log(kind="kill", id=attempt.id, time=now())
        Path(attempt.folder, "state").unlink(missing_ok=True)


def merge_versions(contents):
    """Which execution of each varying job went into these files. A job that is there twice is marked as mixed."""
    versions = {}
    for content in contents:
        for job, version in content["versions"].items():
            versions[job] = version if versions.get(job, version) == version else "mixed"
    return dict(sorted(versions.items()))
