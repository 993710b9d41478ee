"""Slurm."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence

from streamflow.deployment.batch.connector import QueueConnector
from streamflow.deployment.batch.dialect import (
    TAG,
    Dialect,
    Entry,
    Options,
    Rejection,
    Request,
    State,
    Stated,
    count,
    header,
    mebibytes,
    read_flags,
    seconds,
)
from streamflow.deployment.options import flags
from streamflow.deployment.quoting import quote

_SHORT = {
    "a": "array",
    "c": "cpusPerTask",
    "G": "gpus",
    "J": "jobName",
    "M": "clusters",
    "N": "nodes",
    "n": "ntasks",
    "t": "time",
}
_CORES = {"cpusPerTask", "cpusPerGpu", "mincpus", "ntasks", "ntasksPerNode", "ntasksPerSocket", "ntasksPerGpu"}
_GPUS = {"gpus", "gpusPerNode", "gpusPerSocket", "gpusPerTask"}
_STATES: dict[str, State] = {
    "PENDING": "queued",
    "CONFIGURING": "queued",
    "REQUEUED": "queued",
    "REQUEUE_FED": "queued",
    "REVOKED": "queued",  # Its sibling runs on another cluster of the federation.
    "REQUEUE_HOLD": "held",
    "RESV_DEL_HOLD": "held",
    "SPECIAL_EXIT": "held",
    "COMPLETED": "exited",
    "FAILED": "exited",
    "CANCELLED": "killed",
    "DEADLINE": "killed",
    "OUT_OF_MEMORY": "memory",
    "TIMEOUT": "time",
    "BOOT_FAIL": "lost",
    "NODE_FAIL": "lost",
    "PREEMPTED": "lost",
}
_IMPOSSIBLE = re.compile(
    r"Partition(Config|NodeLimit|TimeLimit)|BadConstraints|DependencyNeverSatisfied|MaxMemPerLimit"
    r"|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+"
)
_HELD = re.compile(r"JobHeld|Invalid|Partition(Down|Inactive)|NotAllowed|MinutesLimit|Minutes$")
_NOTES: dict[str, tuple[State, str]] = {
    "oom[-_]kill event|Exceeded (job|step) memory limit|exceeded memory limit": ("memory", "OUT_OF_MEMORY"),
    "DUE TO TIME LIMIT": ("time", "TIMEOUT"),
    "DUE TO PREEMPTION": ("lost", "PREEMPTED"),
    "DUE TO NODE FAILURE": ("lost", "NODE_FAIL"),
    r"JOB \S+ ON \S+ CANCELLED AT \S+ \*": ("killed", "CANCELLED"),
}
# Id, state, exit code, reason, partition and folder. Only the folder can hold a line break.
_RECORD = re.compile(
    r"^(\d+)(?:_(\d{1,9})|_\[[^|\n]*|\+\d+)?\|([A-Z_]+)[^|\n]*\|([\d:]{0,12})\|([^|\n]*)\|([^|\n]*)\|", re.MULTILINE
)


class Slurm(Dialect):
    probe = "scontrol show config"
    # Inside an allocation, our own SLURM_* variables would become the new jobs'. The others change what commands do.
    preamble = r"""
for name in $(env | sed -n -E 's/^((SLURMD?|SRUN|SQUEUE|SCANCEL|SACCT)_[A-Z0-9_]*)=.*/\1/p'); do
  case $name in SLURM_CONF*|SLURM_JWT|SLURM_CLUSTERS|SLURM_MPI_TYPE|SLURM_ROOT|SLURM_HOME) ;; *) unset "$name" ;; esac
done
unset SBATCH_ARRAY_INX SBATCH_WAIT
"""
    own_id = '"${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"'
    own_index = '"$SLURM_ARRAY_TASK_ID"'
    history_lags = True
    array_limit = 1001

    def learn(self, probed: str) -> None:
        limits = re.findall(r"(?:^MaxArraySize\s*= |max_array_tasks=)(\d{1,9})", probed, re.MULTILINE)
        self.array_limit = max(1, min(map(int, limits), default=self.array_limit))

    def directives(self, script: str, options: Options) -> list[str]:
        return header(script, "#(SBATCH|PBS|BSUB)")

    def merge(self, directives: Sequence[str], options: Options) -> Options:
        own = [line for line in directives if line.startswith("#SBATCH")]
        kinds = {"hetjob": True} if any(line.split()[1:2] == ["hetjob"] for line in own) else {}
        return dict(read_flags(own, "#SBATCH", _SHORT)) | kinds | options

    def stated(self, merged: Options) -> Stated:
        option, shares = _memory_option(merged)
        return Stated(
            cores=_cpus(merged) if _CORES & merged.keys() else None,
            memory=mebibytes(merged[option]) * shares if option in merged else None,
            time=seconds(merged["time"]) if "time" in merged else None,
            gpus=bool(_GPUS & merged.keys()) or "gpu" in merged.get("gres", "") + merged.get("tresPerTask", ""),
            name="jobName" in merged,
            array="array" in merged,
            alone="hetjob" in merged,
            cluster=merged.get("clusters", ""),
        )

    def submit(self, options: Options, merged: Options, request: Request, folder: str, count: int) -> list[str]:
        added: Options = {"jobName": request.name, "cpusPerTask": request.cores}
        if request.memory:
            option, shares = _memory_option(merged | {"cpusPerTask": request.cores} if request.cores else merged)
            added[option] = f"{math.ceil(request.memory / shares)}M"
        if request.time:
            added["time"] = math.ceil(request.time / 60)
        if request.gpus:
            added["gres"] = ",".join(filter(None, [merged.get("gres"), f"gpu:{request.gpus}"]))
        if "waitAllNodes" in options:
            added["waitAllNodes"] = int(options["waitAllNodes"])
        # Slurm has no way to escape a backslash in a pattern. Only its own notes are lost then.
        log = f"{folder.replace('%', '%%')}/{'%a' if count > 1 else 0}/queue.log" if "\\" not in folder else "/dev/null"
        added |= {"array": f"0-{count - 1}" if count > 1 else None, "chdir": folder, "output": log, "error": log}
        added = {name: value for name, value in added.items() if value is not None}
        return ["sbatch", "--parsable", *flags({"openMode": "append"} | options | added, {})]

    def accepted(self, reply: str) -> tuple[str, str] | None:
        found = re.findall(r"^(?:Submitted batch job )?(\d+)(?:;(\S+))?$", reply, re.MULTILINE)
        return found[-1] if found else None

    def rejection(self, reply: str) -> Rejection:
        if re.search(r"(Max|Grp)Submit|temporarily|queue full", reply):
            return "limit"
        if "Invalid job array specification" in reply:
            return "array"
        unsure = r"timed out|Unable to contact|Zero Bytes|standby|Communication \w+ failure|Unexpected m|Connection re"
        return "unsure" if re.search(unsure, reply) else "final"

    def element_id(self, array_id: str, index: int) -> str:
        return f"{array_id}_{index}"

    def listing(self, cluster: str) -> str:
        fields = "JobArrayID:|,State:|,exit_code:|,Reason:|,Partition:|,WorkDir:"
        return f'squeue -h -a -r -t all -u "$(id -u)" {quote("-O", fields, *_on(cluster))}'

    def history(self, cluster: str, ids: Sequence[str]) -> str:
        arrays = ",".join(dict.fromkeys(job.partition("_")[0] for job in ids))
        fields = "JobID,State,ExitCode,Reason,Partition,WorkDir"
        return quote("sacct", "-n", "-P", "-X", "-j", arrays, "-o", fields, *_on(cluster))

    def entries(self, output: str) -> Iterator[Entry]:
        fields = _RECORD.split(output)[1:]
        for start in range(0, len(fields), 7):
            job, element, label, status, reason, partition, folder = fields[start : start + 7]
            if not (tag := re.search(rf"/({TAG})$", folder, re.MULTILINE)):
                continue
            state = _STATES.get(label, "running")  # A state that we do not know is not an end.
            if label == "PENDING":
                # With several partitions, the reason is only about the one that was tried last.
                if _IMPOSSIBLE.fullmatch(reason):
                    state = "held" if "," in partition else "impossible"
                elif re.search("launch.failed|retrieval.failed|JobHoldMaxRequeue", reason):
                    state = "stuck"
                elif _HELD.search(reason):
                    state = "held"
                label = label if state == "queued" else f"PENDING ({reason})"
            if element:
                job = f"{job}_{element}"
            yield Entry(tag[1], int(element) if element else None, job, state, label, _exit_code(status))

    def cancel(self, cluster: str, ids: Sequence[str]) -> list[str]:
        return ["scancel", *_on(cluster), *ids]

    def diagnose(self, log: str) -> tuple[State, str] | None:
        notes = "\n".join(re.findall(r"slurmstepd.*|^\[[-\d:.T]+\] error: .*", log, re.MULTILINE))
        notes = notes.rpartition("DUE TO JOB REQUEUE")[2]
        return next((verdict for pattern, verdict in _NOTES.items() if re.search(pattern, notes)), None)


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _cpus(merged: Options) -> int:
    """On one node, or 0 if only Slurm can tell."""
    if "cpusPerGpu" in merged or "ntasksPerSocket" in merged or "ntasksPerGpu" in merged:
        return 0
    tasks = count(merged.get("ntasksPerNode", 0)) or count(merged.get("ntasks", 1)) // (count(merged.get("nodes")) or 1)
    return max(count(merged.get("cpusPerTask", 1)) * max(tasks, 1), count(merged.get("mincpus")))


def _memory_option(merged: Options) -> tuple[str, int]:
    """The option that asks for memory (they exclude each other), and how many times a node gets its amount."""
    if "memPerCpu" in merged:
        return "memPerCpu", _cpus(merged) or 1
    return ("memPerGpu" if "memPerGpu" in merged else "mem"), 1


def _exit_code(status: str) -> int:
    """sacct prints `code:signal`, and squeue the status as `wait` gives it."""
    first, colon, second = status.partition(":")
    code, signal = (count(first), count(second)) if colon else (count(first) >> 8 & 255, count(first) & 127)
    return -signal or code


class SlurmConnector(QueueConnector):
    dialect = Slurm
