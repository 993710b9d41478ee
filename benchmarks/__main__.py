"""Runs each workload through this runner and its peers, from a cold start, checks the outputs and prints ratios."""

import argparse
import compileall
import fnmatch
import json
import os
import platform
import statistics
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import streamflow
from benchmarks import peers
from benchmarks.contenders import PEERS, Trial
from benchmarks.measure import measure
from benchmarks.rows import MOST_GROWTH, ROWS
from benchmarks.sites import UnavailableError
from benchmarks.workloads import MIB, fingerprint

TIMED_OUT = "timed out"


@dataclass
class Result:
    """Of one command, over all repeats."""

    ours: bool
    times: list = field(default_factory=list)
    megabytes: float = 0
    problem: str | None = None

    @property
    def seconds(self):
        return max(self.times) if self.problem else statistics.median(self.times)


def parse_arguments():
    listing = "\n".join(f"  {row.name:16}{row.title.format(f'{row.size:,}')}" for row in ROWS)
    parser = argparse.ArgumentParser(
        "scripts/benchmark", None, __doc__, f"rows:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser.add_argument("rows", nargs="*", metavar="ROW", help="names or patterns such as 'ssh-*' (default: all)")
    parser.add_argument("--scale", type=float, default=1, help="multiply every size; targets hold only at 1")
    parser.add_argument("--repeat", type=int, default=3, help="report the median of this many runs (default: 3)")
    parser.add_argument("--timeout", type=float, default=900, help="seconds for one of our commands (default: 900)")
    parser.add_argument("--peer-timeout", type=float, default=120, help="seconds for a peer's command (default: 120)")
    parser.add_argument("--ours-only", action="store_true", help="run no peer")
    parser.add_argument("--peers", type=Path, default=cache / "streamflow-benchmarks", help="where to install peers")
    arguments = parser.parse_args()
    for pattern in arguments.rows:
        if not fnmatch.filter([row.name for row in ROWS], pattern):
            parser.error(f"no row is named '{pattern}': see --help")
    return arguments


def problem_with(command, measurement, expected):
    if measurement.exit_code is None:
        return TIMED_OUT
    if measurement.exit_code != command.exit_code:
        print(measurement.stderr.read_text(errors="replace")[-1500:], file=sys.stderr)
        return f"exit code {measurement.exit_code}"
    try:
        if command.prints_outputs and fingerprint(json.loads(measurement.stdout.read_bytes())) != expected:
            return "wrong outputs"
    except (ValueError, OSError) as error:
        return f"unreadable outputs: {error}"
    return None


def attempt(contender, trial, expected, results, arguments):
    """Run one contender's commands once. Returns whether all went well."""
    commands = contender(trial)
    env = os.environ | trial.site.env | {"TMPDIR": str(trial.folder / "tmp")}
    for index, command in enumerate(commands):
        timeout = arguments.timeout if command.ours else arguments.peer_timeout
        measurement = measure([*trial.site.prefix, *map(str, command.argv)], trial.folder, env, timeout)
        problem = problem_with(command, measurement, expected)
        if command.label or problem:
            label = next(later.label for later in commands[index:] if later.label)
            result = results.setdefault(label, Result(command.ours))
            result.times.append(measurement.seconds)
            result.megabytes = max(result.megabytes, measurement.peak_memory / 1e6)
            result.problem = problem if command.label else f"its first run: {problem}"
        if problem:
            return False
    return True


def run_row(row, size, site, scratch, arguments):
    results = {}
    contenders = [one for one in row.contenders if not (arguments.ours_only and one in PEERS)]
    trial = Trial(scratch / f"workload-{size}", size, scratch / "run", site, arguments.peers.absolute())
    trial.workload.mkdir()
    expected = row.workload(trial.workload, size)
    # Taking turns spreads any drift in the machine's speed over all of them.
    for _ in range(arguments.repeat):
        for contender in list(contenders):
            (trial.folder / "tmp").mkdir(parents=True)
            if not attempt(contender, trial, expected, results, arguments):
                contenders.remove(contender)
            site.reset()
            set_aside(trial.folder)
    return results


def set_aside(folder):
    """Only large files are deleted at once: for a while after many are, ext4 makes new ones several times slower."""
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if path.lstat().st_size >= MIB:
                path.unlink()
    folder.rename(tempfile.mkdtemp(dir=folder.parent))


def verdict(text, target, is_met):
    return f"{text} (target {target}: {'met' if is_met else 'MISSED'})"


def against_peers(row, result, results):
    others = [other for other in results.values() if not other.ours and other.problem in (None, TIMED_OUT)]
    if not result.ours or not others:
        return ""
    best = min(others, key=lambda other: other.seconds)
    ratio = best.seconds / result.seconds
    text = f"{'over ' if best.problem else ''}{ratio:.2f}x"
    return verdict(text, f"{row.speedup:.2g}x", ratio >= row.speedup) if row.speedup else text


def against_smaller(row, result, smaller):
    if smaller is None or smaller.problem:
        return ""
    growth = result.seconds / smaller.seconds / 10
    notes = [verdict(f"{growth:.2f}x the cost per unit", f"{MOST_GROWTH}x", growth <= MOST_GROWTH)]
    if row.megabytes:
        notes.append(verdict("memory", f"{row.megabytes} MB", result.megabytes <= row.megabytes))
    return ", ".join(notes)


def report(row, arguments):
    """Print one row's figures. Returns whether all our commands gave the right result."""
    size = max(1, round(row.size * arguments.scale))
    is_right, smaller = True, {}
    # A short name, since StreamFlow passes all the paths of a merge as one argument, which may have 128 KiB.
    with tempfile.TemporaryDirectory(prefix="b") as scratch, row.site(Path(scratch)) as site:
        for this_size in (size, size * 10) if row.grows else (size,):
            print(f"\n{row.name}: {row.title.format(f'{this_size:,}')}", flush=True)
            results = run_row(row, this_size, site, Path(scratch), arguments)
            for label, result in results.items():
                note = result.problem or against_smaller(row, result, smaller.get(label))
                note = note or against_peers(row, result, results)
                print(f"  {label:24}{result.seconds:8.2f} s{result.megabytes:6.0f} MB   {note}".rstrip(), flush=True)
                is_right &= not (result.ours and result.problem)
            smaller = results
    return is_right


def main():
    arguments = parse_arguments()
    rows = [row for row in ROWS if any(fnmatch.fnmatch(row.name, pattern) for pattern in arguments.rows or ["*"])]
    # As pip does at installation, for the peers too. An editable install has no bytecode of its own.
    compileall.compile_dir(Path(streamflow.__file__).parent, quiet=1)
    cores = len(os.sched_getaffinity(0))
    print(f"Python {platform.python_version()}, {cores} {platform.machine()} cores, median of {arguments.repeat}.")
    print("A ratio is the best other time divided by ours. Memory is the peak of the runner's own process.")
    if arguments.scale != 1:
        print(f"Sizes are scaled by {arguments.scale:g}. The targets are meant for the full sizes.")
    if not arguments.ours_only and any(one in PEERS for row in rows for one in row.contenders):
        print("Peers:", ", ".join(peers.install(name, arguments.peers.absolute()) for name in peers.REQUIREMENTS))
    is_right = True
    for row in rows:
        try:
            is_right &= report(row, arguments)
        except UnavailableError as reason:
            print(f"\n{row.name}: skipped, because {reason}")
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
