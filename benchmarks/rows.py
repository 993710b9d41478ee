"""What is measured, and the target of each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks import contenders as by
from benchmarks import sites
from benchmarks import workloads as work


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    workload: Callable
    size: int
    contenders: tuple = (by.run,)
    speedup: float | None = None
    """The target: the best other time divided by ours."""
    site: Callable = sites.local
    grows: bool = False
    """It is run at `size` and at ten times it, and compared with itself."""
    megabytes: int | None = None
    """The target for the runner's peak memory."""


MOST_GROWTH = 1.2
"""The target of a row that grows: the cost of one unit at the larger size, divided by that at the smaller."""

_OURS = (by.run, by.cwl_runner, by.api)
_LOCAL = (*_OURS, by.peer_streamflow, by.cwltool, by.cwltool_parallel)
_REMOTE = (by.run, by.peer_streamflow)
_ARRAY = (by.run, by.sbatch)
_CHECKPOINTS = (by.with_checkpoints, by.without_checkpoints)
_DISTANT = partial(sites.ssh, round_trip=0.05)
_LOSSY = partial(sites.ssh, steps=("/work", "/lose"))
_grow = partial(Row, grows=True)

COMPARISONS = [
    Row("one-job", "One job", work.one_job, 1, _LOCAL, 2.5),
    Row("scatter", "Scatter of {} echo, then a merge", work.scatter, 1000, _LOCAL, 7),
    Row("chain", "Chain of {} steps", work.chain, 200, _LOCAL, 3),
    Row("subworkflows", "{} subworkflows of 3 steps", work.subworkflows, 300, _LOCAL, 3),
    Row("javascript", "{} ExpressionTools, then as many tools with JavaScript", work.javascript, 500, _LOCAL, 5),
    Row("xargs", "Scatter of {}, against bare processes", work.scatter, 10_000, (*_OURS, by.xargs), 0.5),
    Row("validate", "Validating {} steps in many files", work.many_files, 300, (by.validate, by.cwltool_validate), 5),
    Row("reuse", "{} subworkflows again, all reused", work.subworkflows, 300, (by.fork, by.cwltool_cached), 4),
    Row("checkpoints", "{} jobs of 1 s that write 1 MiB", work.slow_jobs, 20, _CHECKPOINTS, 1 / 1.1),
    Row("ssh-scatter", "Scatter of {} over SSH", work.scatter, 200, _REMOTE, 3, sites.ssh),
    Row("ssh-latency", "Scatter of {} over SSH, 50 ms away", work.scatter, 200, _REMOTE, None, _DISTANT),
    Row("ssh-upload", "One input of {} MiB over SSH", work.large_input, 1000, _REMOTE, 2, sites.ssh),
    Row("ssh-download", "One output of {} MiB over SSH", work.large_output, 1000, _REMOTE, None, sites.ssh),
    Row("ssh-folder", "A folder of {} small files over SSH", work.folder_input, 5000, _REMOTE, 2.5, sites.ssh),
    Row("slurm", "Scatter of {} on Slurm", work.scatter, 100, _REMOTE, 2, sites.slurm),
    Row("sbatch", "Scatter of {} on Slurm, against a bare array", work.scatter, 100, _ARRAY, None, sites.slurm),
    Row("pod", "Scatter of {} on a pod", work.scatter, 200, _REMOTE, 3, sites.pod),
]
GROWTH = [
    _grow("grow-scatter", "Scatter of {}, every file delivered", work.scatter_alone, 10_000, megabytes=400),
    _grow("grow-merge", "Scatter of {}, then a merge that lists them in JavaScript", work.scatter, 10_000),
    _grow("grow-chain", "Chain of {} steps", work.chain, 200),
    _grow("grow-cross", "Cross product of {} jobs", work.cross_product, 9000),
    _grow("grow-shared", "{} files shared by a tenth as many jobs", work.shared_array, 1000),
    _grow("grow-shared-js", "{} files shared, with JavaScript", partial(work.shared_array, script=True), 1000),
    _grow("grow-folder", "A directory of {} files, in and between steps", work.folder_between_steps, 10_000),
    _grow("grow-file", "A file of {} MiB, in and out", work.large_file, 1024),
    _grow("grow-records", "Commands on a run of {} jobs", work.scatter_that_fails_once, 10_000, (by.after_a_run,)),
    _grow("grow-loss", "{} results lost on a host", work.scatter_that_is_lost, 500, (by.with_rollback,), site=_LOSSY),
    _grow("grow-hosts", "{} jobs, a simulated host for each 100", work.scatter_alone, 10_000, site=sites.many_hosts),
]
ROWS = COMPARISONS + GROWTH
