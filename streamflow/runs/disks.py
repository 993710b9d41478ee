"""Looking at work folders as they are on disk. `Filesystem.scan` follows links, and so would count every input."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Sequence

from streamflow.core.data import LOCAL, Filesystem
from streamflow.deployment.shell.filesystem import ShellFilesystem
from streamflow.deployment.shell.host import LocalHost
from streamflow.deployment.shell.scripts import for_each

_FUNCTIONS = r"""
sf_usage() { du -sk "$@" 2>/dev/null; :; }
sf_entries() {
    for sf_path; do for sf_entry in "$sf_path"/* "$sf_path"/.[!.]* "$sf_path"/..?*; do
        if [ -e "$sf_entry" ] || [ -h "$sf_entry" ]; then printf '%s\0' "$sf_entry"; fi
    done; done
}
sf_links() {
    sf_count=$#
    for sf_path; do if [ -e "$sf_path" ]; then set -- "$@" "$sf_path"; fi; done
    shift $sf_count
    if [ $# = 0 ]; then :
    elif [ "$(find / -prune -printf %p 2>/dev/null)" = / ]; then find "$@" -type l -printf '%p\0%l\n\0'
    else find "$@" -type l -exec sh -c 'for f; do printf "%s\0" "$f"; readlink "$f" || exit; printf "\0"; done' sh {} +
    fi
}
"""


class Disk:
    """A filesystem that a plugin gives without a shell can only be measured and removed whole."""

    def __init__(self, filesystem: Filesystem) -> None:
        self.filesystem = filesystem
        self.has_shell = isinstance(filesystem, ShellFilesystem) or filesystem.name == LOCAL
        self._host = filesystem.host if isinstance(filesystem, ShellFilesystem) else LocalHost()

    async def _ask(self, action: str, function: str, paths: Collection[str]) -> bytes:
        return await self._host.ask(action, _FUNCTIONS + for_each(function, paths), "slow") if paths else b""

    async def usage(self, paths: Sequence[str]) -> dict[str, int]:
        """The bytes of disk that each takes, for those that exist."""
        if not self.has_shell:
            return {path: n.size for path, n in zip(paths, await self.filesystem.scan(paths), strict=True) if n}
        output = os.fsdecode(await self._ask("measure folders", "sf_usage", paths))
        lines = re.finditer(r"(\d+)[ \t]+(/.*?)\n(?=\d+[ \t]+/|\Z)", output, re.DOTALL)
        return {line[2]: int(line[1]) * 1024 for line in lines}

    async def entries(self, folders: Collection[str]) -> list[str]:
        """The paths of all that lies directly in the folders."""
        return os.fsdecode(await self._ask("list folders", "sf_entries", folders)).split("\0")[:-1]

    async def link_targets(self, trees: Collection[str]) -> set[str]:
        """Where each symbolic link in the trees leads, in one step."""
        words = os.fsdecode(await self._ask("look for links", "sf_links", trees)).split("\0")[:-1]
        return {
            posixpath.normpath(posixpath.join(posixpath.dirname(link), target.removesuffix("\n")))
            for link, target in zip(words[::2], words[1::2], strict=True)
        }
