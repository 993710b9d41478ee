"""The shell text for staging and for jobs."""

from __future__ import annotations

import math
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import groupby
from typing import TYPE_CHECKING

from streamflow.core.command import Staged
from streamflow.core.deployment import Attempt
from streamflow.core.errors import ConfigError
from streamflow.deployment.quoting import quote
from streamflow.deployment.staging import holds, protect_sources, secret_files, shortened, used_secrets

if TYPE_CHECKING:
    from jinja2 import Template

_LONGEST_LINE = 32_000
_CONTENT_BLOCKS = 128
"""Of 512 bytes: the 64 KiB that `loadContents` allows."""
_EXPORTABLE = re.compile(r"(?!(BASH\w*|E?UID|PPID|SHELLOPTS|RANDOM|SECONDS|LINENO|OPTIND|IFS|_)$)[A-Za-z_]\w*", re.A)
"""A shell cannot set other names, or gives them a meaning of its own."""


def for_each(command: str, words: Iterable[str], after: str = "") -> str:
    """Lines that apply `command` to all the words, few enough at a time for any system, and exit if it fails."""
    lines: list[list[str]] = []
    room = 0
    for word in map(quote, words):
        if room < len(word):
            lines.append([])
            room = _LONGEST_LINE
        lines[-1].append(word)
        room -= len(word) + 8
    return "".join(f"{command} {' '.join(line)} {after} || exit\n" for line in lines)


def stage(entries: Sequence[Staged], existing: Iterable[str] = ()) -> str:
    """`existing` are folders that need not be made."""
    made = set(existing)
    lines = []
    for kind, group in groupby(protect_sources(entries), lambda entry: entry.kind):
        same = list(group)
        parents = dict.fromkeys(parent for entry in same if (parent := posixpath.dirname(entry.path)) not in made)
        if kind != "folder":
            lines.append(for_each("mkdir -p", parents))
            made.update(parents)
        if kind == "link":
            lines.append(for_each("sf_need", (entry.source for entry in same)))
            lines += _links(same)
        elif kind == "folder":
            lines += (f"sf_folder {quote(entry.path)} || exit\n" for entry in same)
            made.update(entry.path for entry in same)
        else:
            function = "sf_write" if kind == "text" else "sf_copy"
            lines += (f"{function} {quote(entry.source, entry.path)} || exit\n" for entry in same)
    return "".join(lines)


def _links(entries: Sequence[Staged]) -> Iterator[str]:
    """One `ln` makes all the links of a folder that keep their source's name."""
    together: dict[str, list[str]] = {}
    for path, source in {entry.path: entry.source for entry in entries}.items():
        folder, name = posixpath.split(path)
        if name == posixpath.basename(source):
            together.setdefault(folder, []).append(source)
        else:
            yield f"ln -sfn {quote(source, path)} || exit\n"
    yield from (for_each("ln -sfn", sources, quote(f"{folder}/")) for folder, sources in together.items())


def mark(attempt: Attempt) -> str:
    """What the environment of the tool's processes holds, and of no others. For `grep`, so on one line."""
    return f"HOME={attempt.outdir}".rpartition("\n")[2]


def _exports(env: Mapping[str, str]) -> str:
    words = [f"{name}={quote(value)}" for name, value in env.items() if _EXPORTABLE.fullmatch(name)]
    return f"export {' '.join(words)}" if words else ":"


def _execute(argv: Sequence[str], env: Mapping[str, str]) -> str:
    # Not `env NAME=VALUE`, which would show secrets in the list of processes.
    odd = [f"{name}={value}" for name, value in env.items() if not _EXPORTABLE.fullmatch(name)]
    return f"{_exports(env)}; exec {quote(*(['env', '--', *odd] if odd else []), *argv)}"


def cleanup(attempt: Attempt) -> str:
    command = attempt.command
    return f"({_execute(command.cleanup, command.env)}) >/dev/null 2>&1" if command.cleanup else ":"


def tidy(attempt: Attempt) -> str:
    """Removes what must not outlive the job."""
    folder, tmpdir = attempt.folder, quote(attempt.tmpdir)
    script = f"rmdir {tmpdir} 2>/dev/null || sf_remove {tmpdir}"
    if secrets := "\n".join(used_secrets(attempt.command)):
        # An empty job.sh stays, as the sign that this attempt has been started.
        script += f"\ntrue 2>/dev/null >{quote(f'{folder}/job.sh')}"
        script += f"\nrm -f {quote(f'{folder}/tool.sh', *secret_files(attempt))}"
        script += f"\nsf_secrets={quote(secrets)}; sf_mask {quote(f'{folder}/stdout.log', f'{folder}/stderr.log')}"
    return script


@lru_cache(64)
def _patterns(wanted: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The usable patterns with a leading slash, and the folders on the way to them."""
    patterns = [posixpath.normpath(f"/{each}").rstrip("/") for each in wanted if not each.startswith(("/", ".."))]
    ways = {pattern[:at] for pattern in patterns for at, letter in enumerate(pattern) if letter == "/"}
    return patterns, sorted(ways)


def _describe(attempt: Attempt) -> str:
    """Lists the output folder, enters only where outputs may be, hashes those, and follows no link."""
    command = attempt.command
    root = "//" + re.sub(r"[][*?\\]", r"\\\g<0>", attempt.outdir)

    def exactly(patterns: Iterable[str]) -> list[str]:
        # To `find`, a star also matches slashes.
        return [f"-path {quote(root + p)} ! -path {quote(root + '/*' * (p.count('/') + 1))}" for p in patterns]

    def any_of(tests: Iterable[str]) -> str:
        return f"\\( {' -o '.join(tests)} \\)"

    patterns, ways = _patterns(tuple(command.wanted))
    wanted = [*exactly(patterns), *(f"-path {quote(f'{root}{pattern}/*')}" for pattern in patterns)]
    small = exactly(_patterns((*command.wanted_contents, "cwl.output.json"))[0])
    hashing = f"-o -type f {any_of(wanted)} -exec $sf_sha1 {{}} + -type d" if wanted else ""
    # BusyBox forgets an `-exec ... +` that is in parentheses. `-type d` is false for a file, which so goes on.
    return (
        f"sf_manifest {quote(attempt.folder)} -type d ! {any_of([*exactly(sorted({'', *ways})), *wanted])} -prune"
        f" -exec printf 'pruned%s\\n' {{}} + {hashing} -o -type f {any_of(small)} -size -{_CONTENT_BLOCKS + 1}"
        ' -exec sh -c "$sf_contents" sh {} +'
    )


@cache
def _compiled(template: str) -> Template:
    from jinja2 import Template

    compiled: Template = Template(template, keep_trailing_newline=True)
    return compiled


def render(template: str, attempt: Attempt) -> str:
    """A service's script for this attempt. HOME and TMPDIR change only for the tool: `conda` needs the real ones."""
    from jinja2 import TemplateError

    command = attempt.command
    public = {
        name: value
        for name, value in command.env.items()
        if name not in ("HOME", "TMPDIR") and not any(holds(value, secret) for secret in command.secrets)
    }
    try:
        return _compiled(template).render(
            streamflow_command=f"sh {quote(f'{attempt.folder}/tool.sh')}",
            streamflow_environment=_exports(public),
            streamflow_workdir=quote(attempt.outdir),
        )
    except TemplateError as error:
        settings = attempt.location.connector.settings
        raise ConfigError(f"a template of deployment '{settings.name}' fails: {error}", settings.source) from error


def _interpreter(script: str) -> str:
    """Named here, since scratch disks often forbid executing files. `module` and `source` need bash."""
    line = script.partition("\n")[0]
    return quote(*line[2:].strip().split(None, 1)) if line.startswith("#!") else '"$(command -v bash || echo sh)"'


def job_parts(attempt: Attempt, template: str | None) -> tuple[str, str, str]:
    """The script that stages, the functions that `sf_job` needs, and its call, for the attempt's folder."""
    command, folder, outdir = attempt.command, attempt.folder, attempt.outdir
    argv, entries = shortened(attempt)
    entries = list(entries)
    stdout, stderr = (name and posixpath.join(outdir, name) for name in (command.stdout, command.stderr))
    streams = f" <{quote(command.stdin)}" if command.stdin else ""
    streams += f" >{quote(stdout)}" if stdout else ""
    streams += "" if not stderr else " 2>&1" if stderr == stdout else f" 2>{quote(stderr)}"
    # Writing these first makes their folders, and keeps the streams from going through a staged link.
    staged = {entry.path for entry in entries}
    entries += (Staged("text", p) for p in (stdout, stderr) if p and (p in staged or posixpath.dirname(p) != outdir))

    tool = (
        f"(cd {quote(outdir)} || exit; unset OLDPWD; {_execute(argv, command.env)}{streams})\nsf_code=$?\n"
        f"[ $sf_code != 127 ] || (cd {quote(outdir)}; {_exports({k: v for k, v in command.env.items() if k == 'PATH'})}"
        f"; command -v {quote(argv[0])}) >/dev/null || sf_why=missing"
    )
    if template is not None:
        # A launcher such as `srun` may run tool.sh several times. Any failure is the result.
        status = quote(f"{folder}/status")
        tool += f'\n[ $sf_code = 0 ] && : >>{status} || echo "$sf_code $sf_why" >{status}\nexit $sf_code\n'
        script = render(template, attempt)
        entries += [Staged("text", f"{folder}/tool.sh", tool), Staged("text", f"{folder}/template.sh", script)]
        tool = (
            f"(cd out && exec {_interpreter(script)} {quote(f'{folder}/template.sh')})\nsf_code=$?\n"
            "if [ -s status ]; then read -r sf_code sf_why <status; elif [ ! -e status ]; then sf_why=template; fi"
        )
    limit = command.resources.time_limit
    staging = stage(entries, (folder, outdir)) + for_each("sf_need", [command.stdin] if command.stdin else [])
    functions = (
        f"sf_tool() {{\n{tool}\nreturn $sf_code\n}}\nsf_describe() {{ {_describe(attempt)}; }}\n"
        f"sf_tidy() {{\n{tidy(attempt)}\n}}\nsf_cleanup() {{ {cleanup(attempt)}; }}\n"
    )
    return staging, functions, f"sf_job {quote(attempt.tmpdir, mark(attempt), str(math.ceil(limit)) if limit else '')}"


def whole(script: str) -> str:
    """The shell reads all of this before it runs any, so a job can erase its own script."""
    return f"{{\n{script}\nexit\n}}\n"


def launch(attempt: Attempt, template: str | None, keep_environment: bool) -> str:
    """Starts the job in the background of a job channel, staging included, unless it has been started before."""
    staging, functions, job = job_parts(attempt, template)
    folder = attempt.folder
    script = f"{functions}set -C; true >pid || {{ sf_tidy; exit 75; }}; set +C; echo $$ >pid || exit 74\n"
    if staging:
        script += f"({staging}) || {{ echo 1 staging >exit; sf_tidy; exit 1; }}\n"
    escaped = re.sub(r"[\0- \\]", lambda letter: f"\\0{ord(letter[0]):03o}", folder)
    tmpdir = attempt.tmpdir if attempt.tmpdir.startswith(f"{folder}/") else ""
    shell = "sh" if keep_environment or template is not None else 'env -i PATH="$PATH" sh'
    # `jobs` makes the shell forget those that have ended.
    return (
        f"{{ sf_tmpdir={quote(tmpdir)}; sf_supervise {quote(attempt.id, escaped, folder, whole(script + job))}"
        f" {shell} & jobs >/dev/null; }}\n"
    )
