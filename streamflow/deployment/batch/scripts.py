"""The shell text of the queue connector, and so the files through which it and its jobs talk.

In an attempt's folder, `queue` says where it was submitted, `claim` names the queue's job that runs it, and `void`
forbids it to start. In a submission's folder, each job leaves markers: `INDEX.run`, then `INDEX.ok` if it plainly
succeeded, or else `INDEX.end`. So one reading of that folder, and no query, tells which of many jobs are done.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from streamflow.core.deployment import Attempt
from streamflow.deployment.batch.cluster import Job, Submission
from streamflow.deployment.batch.dialect import Dialect
from streamflow.deployment.quoting import quote
from streamflow.deployment.shell import scripts

NO_FOLDER = 97
"""The exit code of a job that cannot see its folder."""

_ENTER = f"""\
cd -P "$sf_place" || exit {NO_FOLDER}
exec >>queue.log 2>&1
[ ! -e void ] || exit 1
# Wait for the job's own script to clean up.
trap sf_stopped=yes TERM
trap : USR1 USR2
sf_stopped=
"""

_RUN_ONCE = """\
sf_count_oom_kills() {
    sf_kills=
    while IFS=: read -r _ sf_kind sf_group; do
        for sf_file in "$sf_kind$sf_group/memory.oom_control" ".$sf_group/memory.events"; do
            [ -r "/sys/fs/cgroup/$sf_file" ] || continue
            while read -r sf_key sf_value; do
                [ "$sf_key" != oom_kill ] || sf_kills=$sf_kills,$sf_value
            done <"/sys/fs/cgroup/$sf_file"
        done
    done </proc/self/cgroup
}
set -C
if ! echo "$sf_id $$" 2>/dev/null >claim; then
    read -r sf_first _ <claim && [ "$sf_first" = "$sf_id" ] || exit 0 # A submission that arrived twice.
    echo "$sf_id $$" >|claim
    # A requeue starts afresh. What the earlier start may still be writing moves out of the way.
    [ -e exit ] || { rm -f manifest status expired; mv out "out.$$"; }
fi
set +C
true >"$sf_place.run"
sf_count_oom_kills
sf_before=$sf_kills
[ -e exit ] || sh job.sh
sf_code=$? sf_why=unfinished
sf_count_oom_kills
read -r _ sf_holder <claim
[ "$sf_holder" = $$ ] || exit 1
read -r sf_code sf_why 2>/dev/null <exit
# A pipeline can exit with 0 though one of its programs was killed for memory. Only the scheduler can tell.
if [ "$sf_code$sf_why$sf_stopped$sf_kills" = "0$sf_before" ]; then true >"$sf_place.ok"; else true >"$sf_place.end"; fi
[ "$sf_code$sf_why" != 0unfinished ] || exit 1
exit "$sf_code"
"""

_RUN_AS_ELEMENT = """\
echo "$sf_id" >claim
true >"$sf_place.run"
sh job.sh
sf_code=$?
true >"$sf_place.end"
exit $sf_code
"""

_ELEMENT_JOB = 'sf_job() { mkdir -p "$1" && sf_tool </dev/null >>stdout.log 2>>stderr.log; }\n'
"""The elements of a template's own array share one folder, so none of them may finish the job off."""

_FIND_MODULE = (
    'for sf_file in "${MODULESHOME-}/init/sh" /etc/profile.d/modules.sh /etc/profile.d/*lmod.sh; do '
    'command -v module >/dev/null || [ ! -r "$sf_file" ] || . "$sf_file"; done'
)


def with_modules(template: str | None, modules: Sequence[str]) -> str | None:
    """They are loaded last, so that a `module purge` in the template does not undo them."""
    if modules:
        load = f"{{% raw %}}\nmodule load {quote(*modules)} || exit\n{{% endraw %}}"
        command = r"(?m)^(?=(?:.*\\\n)*(?![ \t]*#).*streamflow_command)"
        template = re.sub(command, lambda _: load, template or "{{ streamflow_command }}\n", count=1)
    if not template or "csh" in template.partition("\n")[0]:
        return template
    # `module` is a function of login shells, which neither `ssh` nor a `sh` that is not bash passes on.
    return re.sub(r"(?m)(?<![\\&|]\n)^(?=[ \t]*(module|ml) )", lambda _: f"{_FIND_MODULE}\n", template, count=1)


def prepare(job: Job) -> str:
    """Writes `job.sh` in a folder that exists. Staging is left to it, for the login node's sake and for a requeue."""
    attempt = job.attempt
    staging, functions, body = scripts.job_parts(attempt, job.template)
    at_once = ""
    if job.service.stated.array:
        at_once, body = f"mkdir -p {quote(attempt.outdir)} || exit\n{staging}", _ELEMENT_JOB + body
    else:
        body = f"[ -d out ] || mkdir out\n({staging or ':'}) || {{ echo 1 staging >exit; sf_tidy; exit 1; }}\n{body}"
        if any(entry.kind == "link" and entry.writable for entry in attempt.command.staging):
            body = f"mkdir begun || exit\n{body}"  # What was updated in place cannot be started afresh.
    text = quote(scripts.whole(functions + body))
    return f'{at_once}umask 077; sf_write "$sf_job_text"{text} {quote(f"{attempt.folder}/job.sh")}'


def make_folders(jobs: Iterable[Job]) -> str:
    return "umask 077\n" + scripts.for_each("mkdir -p", (job.attempt.outdir for job in jobs))


def lay_out(dialect: Dialect, submission: Submission, jobs: Sequence[Job]) -> str:
    """Makes the submission's folder, and records it in each job's before the queue hears of them."""
    service, folder = jobs[0].service, quote(submission.folder)
    lines = ["#!/bin/sh", *service.directives, f"sf_id={dialect.own_id}"]
    lines.append(f"sf_place={folder}/{dialect.own_index if len(jobs) > 1 else 0}")
    batch = "\n".join([*lines, _ENTER + (_RUN_AS_ELEMENT if service.stated.array else _RUN_ONCE)])
    script = f"umask 077; mkdir -p {folder} && cd {folder} && sf_write {quote(batch)} ./batch.sh || exit\n"
    for index, job in enumerate(jobs):
        script += f"ln -sfn {quote(job.attempt.folder)} {index} &&"
        script += f" printf '{index} {len(jobs)}\\n%s' {folder} >{index}/queue || exit\n"
    return script


def submit(submission: Submission, argv: Sequence[str]) -> str:
    # Into files: the reply outlives a cut connection, and `qsub` leaves a process behind that would hold a pipe open.
    return (
        f"cd {quote(submission.folder)} || exit\n{quote(*argv)} batch.sh >reply 2>errors\n"
        "sf_code=$?; cat reply; cat errors >&2; exit $sf_code"
    )


def locate(attempt: Attempt) -> str:
    """Prints the job's index, the size and folder of its submission, and the reply to that."""
    return (
        f"{{ read -r sf_index sf_size && sf_path=$(cat); }} <{quote(f'{attempt.folder}/queue')} &&"
        ' printf "%s\\000" "$sf_index" "$sf_size" "$sf_path" && cat "$sf_path/reply"'
    )


def forbid(attempt: Attempt) -> str:
    void = quote(f"{attempt.folder}/void")
    return f"[ -e {void} ] || true 2>/dev/null >{void}"


def tidy(attempt: Attempt) -> str:
    """For hundreds of jobs that never started, this starts no process."""
    script = scripts.tidy(attempt)
    return script if attempt.command.secrets else f"[ ! -e {quote(attempt.tmpdir)} ] || {{ {script}; }}"


def markers(submission: Submission) -> str:
    return f"cd {quote(submission.folder)} && echo [0-9]*.*"


def evidence(attempt: Attempt) -> str:
    """Prints the end of the log, complains if the disk is full, and fails if the job has never started."""
    return f"{{ cd {quote(attempt.folder)} || exit; tail -c 2000 queue.log; }} 2>/dev/null; sf_if_full .; [ -e claim ]"


def withdraw(folder: str, indexes: Iterable[int]) -> str:
    """Takes ended jobs out of a submission's folder, and removes that when the last has gone."""
    names = (f"{index}{suffix}" for index in indexes for suffix in ("", ".run", ".ok", ".end"))
    return (
        f"cd {quote(folder)} || exit\n{scripts.for_each('rm -f', names)}"
        f'for sf_path in [0-9]*; do [ ! -d "$sf_path" ] || exit 0; done; cd / && rm -rf {quote(folder)}'
    )
