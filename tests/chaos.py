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
from collections import Counter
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
SSH = {"keepAliveInterval": 1, "keepAliveCountMax": 2, "reconnectTimeout": 4, "retries": 30, "retryDelay": 1}
QUEUE = {"pollingInterval": 0.5, "filesystemLatency": 3}
FILL = "cat /dev/zero > filler 2> /dev/null || true; sleep 2; rm filler"


def analysis(lab, untidy):
    """`stamp` differs each time that it runs, and reaches the result by two ways, which must agree.

    The `untidy` steps start a process that never ends by itself, so that a job which nobody ends stays to be found.
    """

    def tool(name, script, **inputs):
        resources = {"ResourceRequirement": {"coresMin": 0.5, "ramMin": 16}}
        stray = "(while sleep 1; do :; done) > /dev/null & " * (name in untidy)
        return lab.tool(name, f"{stray}sleep 0.3; {script}", inputs, hints=resources)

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
            "login": stack.enter_context(slurm.login_node(folder / "login", **options)),
        }
        deployments = {name: host.deployment(**SSH) for name, host in self.hosts.items()}
        deployments["cluster"] = {"type": "slurm", "wraps": "login", "workdir": str(slurm.disk), "config": QUEUE}
        slurm.shell(f"rm -rf {slurm.disk}/*; mount -o remount,size=32m {slurm.disk}")
        places = {"stamp": ["a", "b"], "sum": ["cluster"], "count": ["b"], "join": ["a"]}
        self.project.configure(
            analysis(self.lab, self.rng.sample(["make", *places], 2)),
            {"ns": list(range(WIDTH))},
            [{"step": f"/each/{name}", "target": [{"deployment": d} for d in where]} for name, where in places.items()],
            deployments=deployments,
            **rollback(retry_delay=self.rng.choice([0, 1])),
            **checkpoints() if self.rng.random() < 0.4 else {},
        )

    def run(self):
        """Returns the names of the faults that met a live runner."""
        self.runner = self.project.start("run")
        wait_until(lambda: self.lab.executions or not self.alive())
        inflicted = []
        for fault in self.rng.choices(FAULTS, k=self.rng.randint(4, 8)):
            self.await_a_moment()
            if self.alive():
                inflicted.append(fault.__name__)
                print(f"  {fault.__name__}", end=" ")
                print(fault(self) or "", flush=True)
        check_result(self.runner.finish(timeout=240).text("out"))
        self.check_no_orphans()
        assert self.project.status()["status"] == "succeeded"
        self.project.streamflow("report", "last")
        return inflicted

    def alive(self):
        return self.runner.process.poll() is None

    def await_a_moment(self):
        """Go by the run's progress, so that faults meet every step however slow the machine is."""
        goal, deadline = len(self.lab.order) + self.rng.randint(0, 6), time.monotonic() + 10
        wait_until(lambda: len(self.lab.order) >= goal or not self.alive() or time.monotonic() > deadline)
        time.sleep(self.rng.uniform(0, 0.5))

    def check_no_orphans(self):
        def orphans():
            # Every job names the lab's folder in its command.
            commands = (" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"]))
            return [command for command in commands if f"LAB={self.lab.folder}" in command] + self.slurm.jobs()

        deadline = time.monotonic() + 20
        while left := orphans():
            assert time.monotonic() < deadline, f"orphans: {left}"
            time.sleep(0.2)

    def any_host(self):
        return self.hosts[self.rng.choice(list(self.hosts))]

    def restart(self, *, wipe=False, away=0):
        host = self.any_host()
        host.stop(wipe)
        time.sleep(away)
        host.start()
        return host.folder.name

    def wipe(self):
        return self.restart(wipe=True)

    def outage(self):
        return self.restart(away=SSH["reconnectTimeout"] + 2)

    def cut(self):
        (host := self.any_host()).relay.cut()
        return host.folder.name

    def cut_in_mid_message(self):
        relay = (host := self.any_host()).relay
        relay.cut_at = relay.sent + relay.received + int(10 ** self.rng.uniform(2, 5.5))
        return host.folder.name

    def freeze(self):
        (host := self.any_host()).relay.freeze()
        return host.folder.name

    def partition(self):
        """Its jobs go on, while the runner gives them up."""
        relay = (host := self.any_host()).relay
        relay.accepting = False
        relay.cut()
        time.sleep(SSH["reconnectTimeout"] + 2)
        relay.accepting = True
        return host.folder.name

    def fill_host(self):
        self.hosts["a"].run(FILL)

    def fill_cluster(self):
        self.slurm.shell(f"cd {self.slurm.disk}; {FILL}")

    def lose_node(self):
        node = self.rng.choice(NODES[:2])
        self.slurm.call("scontrol", "update", f"nodename={node}", "state=down", "reason=soak")
        # It may already have come back by itself.
        self.slurm.call("scontrol", "update", f"nodename={node}", "state=resume", check=False)

    def restart_controller(self):
        self.slurm.stop_controller()
        self.slurm.start_controller()

    def kill_runner(self, number=signal.SIGKILL):
        self.runner.signal(number)
        self.runner.finish(None)
        self.project.status()
        self.runner = self.project.start("resume", "last")

    def stop_runner(self):
        number = self.rng.choice([signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
        self.kill_runner(number)
        return number.name


FAULTS = (
    *(Soak.restart, Soak.wipe, Soak.outage, Soak.cut, Soak.cut_in_mid_message, Soak.freeze, Soak.partition),
    *(Soak.fill_host, Soak.fill_cluster, Soak.lose_node, Soak.restart_controller),
    *(Soak.kill_runner, Soak.kill_runner, Soak.stop_runner),
)


def soak(seed, folder, slurm):
    try:
        with ExitStack() as stack:
            return Soak(seed, folder, slurm, stack).run()
    finally:
        slurm.reset()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--first", type=int, default=0)
    arguments = parser.parse_args()
    failed, inflicted = 0, Counter()
    with Slurm() as slurm:
        for seed in range(arguments.first, arguments.first + arguments.seeds):
            folder, started = Path(tempfile.mkdtemp(prefix=f"chaos-{seed}-")), time.monotonic()
            print(f"seed {seed}", flush=True)
            try:
                inflicted.update(soak(seed, folder, slurm))
            except AssertionError:
                failed += 1
                print(f"  FAILED, and kept in {folder}\n{traceback.format_exc()}", flush=True)
            else:
                shutil.rmtree(folder)
                print(f"  passed in {time.monotonic() - started:.0f} s", flush=True)
    print(f"{arguments.seeds - failed} passed, {failed} failed. Faults survived: {dict(sorted(inflicted.items()))}")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
