"""What a finished job left: its exit status, and the manifest that saves round trips for its files."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from contextlib import suppress

from streamflow.core.data import Node
from streamflow.core.deployment import Attempt, Outcome
from streamflow.core.errors import TransferError
from streamflow.deployment.quoting import quote
from streamflow.deployment.shell import scripts
from streamflow.deployment.shell.filesystem import ShellFilesystem, is_hashed
from streamflow.deployment.shell.host import Host, persist
from streamflow.deployment.shell.listing import Listing, parse, records


class ShellJobFiles:
    """Answers from the manifest, and asks the host for what is not in it or is behind a link."""

    def __init__(self, host: Host, manifest: bytes = b"") -> None:
        self._host = host
        self._filesystem = ShellFilesystem(host)
        self.listing = Listing()
        if manifest.endswith(b"\nend///\n"):
            with suppress(TransferError):
                self.listing = parse(manifest.removesuffix(b"end///\n"))
        self._others: dict[str, list[str]] = {}
        for path in self.listing.others:
            self._others.setdefault(posixpath.dirname(path), []).append(posixpath.basename(path))

    def _absent(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        if path in self.listing.nodes or path in self.listing.others or name in ("", ".", ".."):
            return False
        return folder not in self.listing.pruned if folder in self.listing.nodes else self._absent(folder)

    async def names(self, path: str) -> list[str] | None:
        if (node := self.listing.nodes.get(path)) and path not in self.listing.pruned:
            return None if node.children is None else [*node.children, *self._others.get(path, ())]
        if self._absent(path):
            return None
        output = await self._host.ask(
            "list a folder",
            f"[ -d {quote(path)} ] || exit 0\ncd {quote(path)} && for f in . * .[!.]* ..?*; do\n"
            '[ ! -e "$f" ] && [ ! -h "$f" ] || printf \'///%s\\n\' "$f"; done',
        )
        return [name[1:] for _, name in records(output)][1:] if output else None

    async def resolve(self, paths: Sequence[str]) -> list[str | None]:
        real: dict[str, str | None] = {path: path for path in paths if path in self.listing.nodes}
        if unknown := [path for path in paths if path not in real and not self._absent(path)]:
            function = 'real() { for f; do [ -e "$f" ] && printf // && readlink -f "$f" || echo missing///; done; }\n'
            output = await self._host.ask("follow links", function + scripts.for_each("real", unknown))
            real.update(zip(unknown, (None if gone else path for gone, path in records(output)), strict=False))
        return [real.get(path) for path in paths]

    async def describe(self, path: str) -> Node:
        node = self.listing.nodes.get(path)
        if not node or not is_hashed(node) or any(self._partial(each) for each, _ in node.walk(path)):
            (node,) = await self._filesystem.scan([path], hashed=True)
        if node is None:
            raise TransferError(f"{path} on '{self._host.name}' is missing, or is neither a file nor a folder")
        return node

    def _partial(self, folder: str) -> bool:
        return folder in self._others or folder in self.listing.pruned

    async def read(self, path: str, limit: int) -> bytes:
        content = self.listing.contents.get(path)
        if content is not None and (node := self.listing.nodes.get(path)) and len(content) == node.size:
            return content[:limit]
        return await self._filesystem.read(path, limit)


def outcome(host: Host, attempt: Attempt, report: bytes, said: str = "") -> Outcome | TransferError | None:
    """From the output of `sf_report`. None if the job has left no exit status."""
    line, _, manifest = report.partition(b"\n")
    code, _, why = line.decode(errors="replace").strip().partition(" ")
    if not (code.isascii() and code.isdigit() and len(code) <= 3):
        return None
    if why == "staging":
        return TransferError(f"cannot stage on '{host.name}': {said or f'see the logs in {attempt.folder}'}")
    reason = {
        "time": f"exceeded its time limit of {attempt.command.resources.time_limit or 0:g} s",
        "missing": f"the program '{attempt.command.argv[0]}' was not found",
        "template": "the service's template ended without running the command",
    }.get(why)
    return Outcome(int(code), ShellJobFiles(host, manifest), reason, "time" if why == "time" else None)


async def collect(host: Host, attempts: Sequence[Attempt]) -> list[Outcome | TransferError | None]:
    """How each attempt ended, in one round trip. None where there is no exit status yet."""
    results = await persist(lambda: host.run_each([f"sf_report {quote(attempt.folder)}" for attempt in attempts]))
    return [outcome(host, attempt, result.output) for attempt, result in zip(attempts, results, strict=True)]
