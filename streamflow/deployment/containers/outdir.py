"""`dockerOutputDirectory`: an output folder that has another path inside the container than on the host."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import replace

from streamflow.core.command import Command, Staged
from streamflow.core.deployment import Attempt
from streamflow.core.errors import RefusedError
from streamflow.deployment.containers.mounts import Mount, outermost, upwards
from streamflow.deployment.quoting import quote

_MEND_LINKS = """
inside=$1 outside=$2; shift 2
for link; do
  text=$(readlink "$link"); mended=$outside${text#"$inside"}
  case $text/ in "$inside"/*) [ ! -e "$mended" ] || ln -sfn "$mended" "$link" ;; esac
done
"""


def with_tidying(command: Command, attempt: Attempt, outdir: str, mounts: Sequence[Mount]) -> Command:
    """Has the host, after the container, make the output folder what the tool meant it to be.

    An input whose path on the host lies beneath `outdir` leaves an empty mount point there, which would pass for an
    output. And a link that the tool made to one of its own files names that by the container's path.
    """
    beneath = outermost({mount.target for mount in mounts if outdir in upwards(mount.target)})
    points = {attempt.outdir + target.removeprefix(outdir) for target in beneath}
    parents = {up for point in points for up in upwards(posixpath.dirname(point)) if len(up) > len(attempt.outdir)}
    staged = {entry.path for entry in command.staging if entry.kind != "folder"}
    if clashes := (points | parents) & {attempt.outdir, *staged}:
        path = outdir + min(clashes).removeprefix(attempt.outdir)
        raise RefusedError(
            f"{path} is both an input on {attempt.location.name} and a place in the tool's dockerOutputDirectory",
            hint=f"Keep the input outside {outdir}, or give the tool another dockerOutputDirectory.",
        )
    tidying = [
        *(f"rmdir {point} || [ -s {point} ] || rm -f {point}" for point in map(quote, points)),
        *(f"rmdir {quote(parent)}" for parent in sorted(parents - {e.path for e in command.staging}, reverse=True)),
        f"find {quote(attempt.outdir)} -type l -exec sh -c {quote(_MEND_LINKS, 'sh', outdir, attempt.outdir)} {{}} +",
    ]
    script = "\n".join(['"$@"; code=$?', "exec </dev/null >/dev/null 2>&1", *tidying, "exit $code"])
    # Made by Docker, these folders would belong to root.
    folders = [Staged("folder", parent) for parent in sorted(parents)]
    return replace(command, argv=["sh", "-c", script, "sh", *command.argv], staging=[*command.staging, *folders])
