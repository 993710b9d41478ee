"""A seeded soak: one real workflow over this machine, two SSH hosts and Slurm, while things are broken at random.

Run it as root: `python -m tests.chaos --seeds 50`.
"""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from pathlib import Path

import psutil

from tests.services import sshd
from tests.services.slurm import NODES, Slurm
from tests.support.project import Project, wait_until
from tests.support.workflows import Lab, checkpoints, rollback, step, workflow

PROGRAMS = (*sshd.PROGRAMS, *Slurm.programs)
WIDTH = 4
LINES = 40_000
FAULTS = ("restart", "wipe", "outage", "cut", "freeze", "fill", "kill runner", "end runner", "lose node")
SSH = {"keepAliveInterval": 1, "keepAliveCountMax": 2, "reconnectTimeout": 4, "retries": 30, "retryDelay": 1}


def analysis(lab):
    """`stamp` differs each time that it runs, and reaches the result by two ways, which must agree."""

    def tool(name, script, **inputs):
        resources = {"ResourceRequirement": {"coresMin": 0.5, "ramMin": 16}}
        return lab.tool(name, f"sleep 0.3; {script}", inputs, hints=resources)

    steps = {
        "make": step(tool("make", f'seq "$1" $(($1 + {LINES} - 1))', n="int"), n="n"),
        "stamp": step(tool("stamp", 'od -An -N8 -tx8 /dev/urandom; cat "$1"', f="File"), f="make/out"),
        "sum": step(tool("sum", "awk 'NR == 1; NR > 1 { s += $1 } END { print s }' \"$1\"", f="File"), f="stamp/out"),
        "count": step(tool("count", 'head -n 1 "$1"; wc -l < "$1"', f="File"), f="stamp/out"),
        "join": step(tool("join", 'cat "$1" "$2"', f="File", g="File"), f="sum/out", g="count/out"),
    }
    each = step(workflow({"n": "int"}, steps, out="join/out"), "n", n="ns")
    merge = step(tool("merge", 'cat "$@"', parts="File[]"), parts="each/out")
    return workflow({"ns": "int[]"}, {"each": each, "merge": merge}, out="merge/out")


def check_result(text):
    words = text.split()
    assert len(words) == 4 * WIDTH, text
    for n in range(WIDTH):
        stamp, total, same_stamp, lines = words[4 * n : 4 * n + 4]
        assert (same_stamp, int(total), int(lines)) == (stamp, sum(range(n, n + LINES)), LINES + 1), text


class Soak:
    def __init__(self, seed, folder, slurm, stack):
        self.rng, self.slurm = random.Random(seed), slurm
        self.project, self.lab = Project(folder / "project"), Lab(folder / "lab")
        stack.callback(self.project.close)
        options = {"shared": self.lab.folder, "relayed": True}
        self.hosts = {
            "a": stack.enter_context(sshd.Sshd(folder / "a", disk=16, **options)),
            "b": stack.enter_context(sshd.Sshd(folder / "b", **options)),
        }
        self.login = stack.enter_context(slurm.login_node(folder / "login", **options))
        deployments = {name: host.deployment(**SSH) for name, host in (self.hosts | {"login": self.login}).items()}
        deployments["cluster"] = {"type": "slurm", "wraps": "login", "workdir": str(slurm.disk), "config": {}}
        places = {"stamp": ["a", "b"], "sum": ["cluster"], "count": ["b"], "join": ["a"]}
        self.project.configure(
            analysis(self.lab),
            {"ns": list(range(WIDTH))},
            [{"step": f"/each/{name}", "target": [{"deployment": d} for d in where]} for name, where in places.items()],
            deployments=deployments,
            **rollback(retry_delay=self.rng.choice([0, 1])),
            **checkpoints() if self.rng.random() < 0.4 else {},
        )

    def run(self):
        self.runner = self.project.start("run")
        wait_until(lambda: self.lab.executions or self.runner.process.poll() is not None)
        for _ in range(self.rng.randint(3, 6)):
            time.sleep(self.rng.uniform(0, 1.5))
            if self.runner.process.poll() is None:
                self.inflict(self.rng.choice(FAULTS))
        check_result(self.runner.finish(timeout=240).text("out"))
        wait_until(lambda: not self.orphans(), timeout=20)
        assert self.project.status()["status"] == "succeeded"
        self.project.streamflow("report", "last")

    def inflict(self, fault):
        name = self.rng.choice(list(self.hosts))
        host, reached = self.hosts[name], self.rng.choice([self.hosts[name], self.login])
        print(f"  {fault} ({name})", flush=True)
        if fault in ("restart", "wipe", "outage"):
            host.stop(wipe=fault == "wipe")
            time.sleep(6 if fault == "outage" else 0)
            host.start()
        elif fault == "cut":
            reached.relay.cut()
        elif fault == "freeze":
            reached.relay.freeze()
        elif fault == "fill":
            self.hosts["a"].run("cat /dev/zero > filler 2> /dev/null; sleep 2; rm filler")
        elif fault == "lose node":
            node = self.rng.choice(NODES[:2])
            for change in (["state=down", "reason=soak"], ["state=resume"]):
                self.slurm.call("scontrol", "update", f"nodename={node}", *change)
        else:
            self.runner.signal(signal.SIGKILL if fault == "kill runner" else signal.SIGTERM)
            self.runner.finish(None)
            self.runner = self.project.start("resume", "last")

    def orphans(self):
        """Every job names the lab's folder in its command."""
        commands = (" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"]))
        return [command for command in commands if f"LAB={self.lab.folder}" in command] + self.slurm.jobs()


def soak(seed, folder, slurm):
    try:
        with ExitStack() as stack:
            Soak(seed, folder, slurm, stack).run()
    finally:
        slurm.reset()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--first", type=int, default=0)
    arguments = parser.parse_args()
    failed = 0
    with Slurm() as slurm:
        for seed in range(arguments.first, arguments.first + arguments.seeds):
            folder, started = Path(tempfile.mkdtemp(prefix=f"chaos-{seed}-")), time.monotonic()
            print(f"seed {seed}", flush=True)
            try:
                soak(seed, folder, slurm)
            except AssertionError:
                failed += 1
                print(f"  FAILED, and kept in {folder}\n{traceback.format_exc()}", flush=True)
            else:
                shutil.rmtree(folder)
                print(f"  passed in {time.monotonic() - started:.0f} s", flush=True)
    print(f"{arguments.seeds - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
