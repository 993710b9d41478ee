"""OpenPBS and PBS Professional, and Torque, which spells arrays and resources differently."""

from __future__ import annotations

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
    pairs,
    read_flags,
    seconds,
    spread,
)
from streamflow.deployment.options import flags
from streamflow.deployment.quoting import quote

_FLAGS = {
    "account": "A",
    "additionalAttributes": "W",
    "begin": "a",
    "checkpoint": "c",
    "destination": "q",
    "exportAllVariables": "V",
    "jobName": "N",
    "mailOptions": "m",
    "prefix": "C",
    "priority": "p",
    "project": "P",
    "rerunnable": "r",
    "resources": "l",
    "shellList": "S",
    "userList": "u",
    "variableList": "v",
}
_SHORT = {letter: name for name, letter in _FLAGS.items()} | {"J": "array", "t": "array"}
_WAITING: dict[str, State] = {"Q": "queued", "W": "queued", "T": "queued", "M": "queued", "H": "held"}
_PRO_LIMITS: dict[int, tuple[State, str]] = {
    -24: ("killed", "over its ncpus"),
    -25: ("killed", "over its ncpus"),
    -26: ("memory", "over its vmem"),
    -27: ("memory", "over its mem"),
    -28: ("killed", "over its cput"),
    -29: ("time", "over its walltime"),
}
_TORQUE_LIMITS = {-10: _PRO_LIMITS[-27], -11: _PRO_LIMITS[-29], -12: _PRO_LIMITS[-28]}


class PBS(Dialect):
    probe = "qstat --version 2>&1"
    preamble = "unset PBS_ARRAY_INDEX PBS_ARRAYID\n"
    own_id = '"$PBS_JOBID"'
    own_index = '"${PBS_ARRAY_INDEX:-$PBS_ARRAYID}"'
    array_limit = 10_000
    torque = False

    def learn(self, probed: str) -> None:
        self.torque = bool(re.search(r"^version: ", probed, re.IGNORECASE | re.MULTILINE))

    def directives(self, script: str, options: Options) -> list[str]:
        return header(script, r"\s*" + re.escape(options.get("prefix") or "#PBS"))

    def merge(self, directives: Sequence[str], options: Options) -> Options:
        merged: Options = {}
        resources: dict[str, str] = {}
        for name, value in read_flags(directives, r"\s*\S+", _SHORT):
            merged[name] = value
            if name == "resources":
                resources |= dict(item.partition("=")[::2] for item in value.split(","))
        return merged | options | {"resources": resources | options.get("resources", {})}

    def stated(self, merged: Options) -> Stated:
        resources = merged["resources"]
        chunk = str(resources.get("select") or resources.get("nodes") or "").partition("+")[0]
        found = resources | dict(re.findall(r"(\w+)=([^:]*)", chunk))
        cores = next((found[name] for name in ("ncpus", "ppn", "procs", "mpiprocs") if name in found), None)
        return Stated(
            cores=None if cores is None else count(cores),
            memory=mebibytes(found.get("mem"), "b") if found.keys() & {"mem", "pmem", "vmem"} else None,
            time=seconds(found["walltime"], 1) if "walltime" in found else None,
            gpus="ngpus" in found or "gpus" in found,
            name="jobName" in merged,
            array="array" in merged,
            alone=merged.get("rerunnable") in (False, "n"),  # PBS refuses such an array.
            cluster=merged.get("destination", "").partition("@")[2],
        )

    def submit(self, options: Options, merged: Options, request: Request, folder: str, count: int) -> list[str]:
        options = options | {"resources": options.get("resources", {}) | self._resources(merged["resources"], request)}
        if request.name:  # Older servers take 15 characters, the first a letter.
            options["jobName"] = re.sub(r"^(?![A-Za-z])", "s", request.name[-14:])
        if "rerunnable" in options:
            options["rerunnable"] = "y" if options["rerunnable"] else "n"
        # The script writes its own log. PBS would copy one back later, when the folder may be gone.
        words = ["qsub", "-j", "oe", "-o", "/dev/null"]
        words += flags(spread(options), {name: f"-{letter}" for name, letter in _FLAGS.items()})
        return [*words, "-t" if self.torque else "-J", f"0-{count - 1}"] if count > 1 else words

    def _resources(self, given: Options, request: Request) -> Options:
        added: Options = {}
        if request.time:
            added["walltime"] = f"{request.time // 3600:02}:{request.time // 60 % 60:02}:{request.time % 60:02}"
        memory = request.memory and f"{request.memory}mb"
        each: Options
        whole: Options
        if self.torque or "nodes" in given:
            key, each, whole = "nodes", {"ppn": request.cores, "gpus": request.gpus}, {"mem": memory}
        else:
            key, whole = "select", {}
            each = {"ncpus": request.cores, "mem": memory, "ngpus": request.gpus}
            if "select" not in given and given.keys() & each.keys():  # The two styles cannot be mixed.
                each, whole = {}, each
        if each := {name: value for name, value in each.items() if value}:
            chunks = [chunk.split(":") for chunk in str(given.get(key, 1)).split("+")]
            kept = [[part for part in chunk if part.partition("=")[0] not in each] for chunk in chunks]
            added[key] = "+".join(":".join([*chunk, *pairs(each)]) for chunk in kept)
        return added | {name: value for name, value in whole.items() if value}

    def accepted(self, reply: str) -> tuple[str, str] | None:
        found = re.findall(r"^\d+(?:\[\])?(?:\.\S+)?$", reply, re.MULTILINE)
        return (found[-1], "") if found else None

    def rejection(self, reply: str) -> Rejection:
        if re.search(r"Maximum number of jobs|would exceed", reply):
            return "limit"
        if re.search(r"Array job exceeds|Bad Job Array Request|array size", reply, re.IGNORECASE):
            return "array"
        unsure = r"cannot connect|Connection re|timed? ?out|End of File|Communication failure|Premature end|Protocol"
        return "unsure" if re.search(unsure, reply, re.IGNORECASE) else "final"

    def element_id(self, array_id: str, index: int) -> str:
        return array_id.replace("[]", f"[{index}]")

    def listing(self, cluster: str) -> str:
        server = quote("-q", f"@{cluster}") if cluster else ""
        # qstat fails if a job has ended since qselect named it, which is no failure of the query.
        return f"""
ids=$(qselect -u "$(id -un)" {server}) || exit
[ -n "$ids" ] || exit 0
set -f
{{ errors=$(qstat -f -t $ids 2>&1 >&3) && exit; }} 3>&1
printf '%s\\n' "$errors" >&2
! printf '%s\\n' "$errors" | grep -v -i -e 'Unknown Job Id' -e 'Job has finished' >/dev/null
"""

    def history(self, cluster: str, ids: Sequence[str]) -> str:
        return quote("qstat", "-f", "-t", *([] if self.torque else ["-x"]), *ids)

    def entries(self, output: str) -> Iterator[Entry]:
        # A long value goes on in lines that start with a tab.
        fields = re.split(r"^Job Id: *(\d+)(\[\d{0,9}\])?(\S*)", output.replace("\n\t", ""), flags=re.MULTILINE)[1:]
        tags: dict[str, str] = {}
        for start in range(0, len(fields), 4):
            number, index, server, text = fields[start : start + 4]
            job = {name.lower(): value for name, value in re.findall(r"^ +(\S+) = (.*)", text, re.MULTILINE)}
            if tag := re.search(rf"PBS_O_WORKDIR=(?:\\.|[^,\\])*/({TAG})(?:,|$)", job.get("variable_list", "")):
                tags[number] = tag[1]
            if number in tags and index != "[]":
                element = int(index[1:-1]) if index else None
                yield Entry(tags[number], element, f"{number}{index or ''}{server}", *self._state(job))

    def _state(self, job: dict[str, str]) -> tuple[State, str, int]:
        letter, comment = job.get("job_state", "?"), job.get("comment", "")
        if letter not in ("F", "X", "C"):
            state = _WAITING.get(letter, "running")
            if state != "running" and "Can Never Run" in comment:
                state = "impossible"
            elif state == "held" and "too many failed attempts" in comment:
                state = "stuck"
            return state, f"{letter} ({comment})" if comment and state not in ("queued", "running") else letter, 0
        if not re.fullmatch(r"-?\d{1,9}", job.get("exit_status", "")):
            return "killed", f"{letter} (deleted)", 0
        status = int(job["exit_status"])
        limits = _TORQUE_LIMITS if self.torque else _PRO_LIMITS
        used, allowed = (seconds(job.get(f"{kind}.walltime"), 1) for kind in ("resources_used", "resource_list"))
        if status < 0:
            state, why = limits.get(status, ("lost", "not run to its end by its node"))
        elif status < 256:
            return "exited", f"{letter} (exit status {status})", status
        else:
            state, why = _PRO_LIMITS[-29] if 0 < allowed <= used else ("killed", f"ended by signal {status - 256}")
        return state, f"{letter} (exit status {status}: {why})", 256 - status if status > 256 else 1

    def cancel(self, cluster: str, ids: Sequence[str]) -> list[str]:
        return ["qdel", *ids]


class PBSConnector(QueueConnector):
    dialect = PBS
