"""Copies to, from and between hosts. Bytes pass through the runner's memory, a few blocks at a time."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, closing, suppress
from functools import partial

from streamflow.core.command import Staged
from streamflow.core.data import Filesystem, Node
from streamflow.core.errors import StreamFlowError, TransferError
from streamflow.deployment.local_files import Report
from streamflow.deployment.quoting import quote
from streamflow.deployment.shell import scripts
from streamflow.deployment.shell.filesystem import ShellFilesystem, scan_script, scanned
from streamflow.deployment.shell.host import Host, persist
from streamflow.deployment.shell.streams import COMPLETE, FileWriter, Member, TarWriter, read_files, tar_length
from streamflow.deployment.transfer import Copy, Items

_SHORT_BYTES = 16 << 20
_SHORT_COUNT = 500
"""A short archive is measured out by `head`, so that its shell can be used again. A long one ends with the input."""
_TIDY_SECONDS = 3

Blocks = AsyncGenerator[bytes]


async def copy_remotely(
    source: Filesystem, items: Items, destination: Filesystem, folder: str, expected: Sequence[Node], report: Report
) -> list[Node]:
    members = [
        Member(path + below, name + below, node)
        for (path, name), tree in zip(items, expected, strict=True)
        for below, node in tree.walk()
    ]
    tries: list[Copy] = []
    # Freeing a large buffer teaches glibc to keep its heap. Otherwise each block in passing gets fresh pages.
    bytes(min(sum(node.size for node in expected), _SHORT_BYTES))

    async def once() -> list[Node]:
        tries.append(job := Copy(items, folder, expected))
        remote = isinstance(source, ShellFilesystem) and source.transfer_host
        async with aclosing(
            _counted(_download(remote, job, members) if remote else _read(job, members), report)
        ) as blocks:
            if not isinstance(destination, ShellFilesystem):
                return await _write(job, members, blocks)
            # An earlier try may have got to the end, and only its answer have been lost.
            before = f"sf_remove {quote(*(each.partial for each in tries), folder)}\n" if len(tries) > 1 else ""
            if source.name == destination.name:
                return await _duplicate(destination.host, job, before)
            return await _upload(destination.transfer_host, job, members, blocks, before)

    try:
        return await persist(once)
    except (TransferError, asyncio.CancelledError):
        if isinstance(destination, ShellFilesystem):
            script = f"sf_remove {quote(*(each.partial for each in tries), folder)}"
            with suppress(StreamFlowError, TimeoutError):
                async with asyncio.timeout(_TIDY_SECONDS):
                    await destination.host.run(script)
        raise


async def _counted(blocks: Blocks, report: Report) -> Blocks:
    moved = 0
    async with aclosing(blocks):
        try:
            async for block in blocks:
                moved += len(block)
                report(len(block))
                yield block
        except BaseException:
            report(-moved)
            raise


async def _read(job: Copy, members: Sequence[Member]) -> Blocks:
    with closing(read_files(members)) as blocks:
        while (block := await job.do(lambda _: next(blocks, None))) is not None:
            yield block


async def _download(host: Host, job: Copy, members: Sequence[Member]) -> Blocks:
    files = [member for member in members if member.node.children is None and member.node.size]
    sources = [path for path, _ in job.items]
    reading = scripts.for_each("cat", (member.source for member in files))
    left = sum(member.node.size for member in files)
    async with host.shell("download") as shell:
        shell.request(f"(:\n{reading})\nsf_code=$?\nsf_mark\n[ $sf_code = 0 ] || exit\n{scan_script(sources)}")
        await shell.skip()
        async for block in shell.stream():
            if (left := left - len(block)) < 0:
                raise TransferError(f"cannot copy {job.label} from '{host.name}': it has grown")
            yield block
        result = await shell.result()
    job.verify(scanned(sources, host.output(f"read {job.label}", result)), f"on '{host.name}'")
    if left:
        raise TransferError(f"cannot copy {job.label} from '{host.name}': {left} bytes did not arrive")


async def _write(job: Copy, members: Sequence[Member], blocks: Blocks) -> list[Node]:
    writer = FileWriter(members, job.partial)
    async with job.arriving_here() as nodes:
        try:
            async for block in blocks:
                await job.do(partial(writer.feed, block))
        finally:
            writer.abandon()
    return nodes


def _script(job: Copy, fill: str) -> str:
    """Runs `fill` in the temporary folder, renames that, and lists the copies."""
    temporary, folder = quote(job.partial), quote(job.folder)
    return (
        f'umask 077; mkdir -p {temporary} && cd {temporary} && umask "$sf_umask" && {fill} && cd / &&\n'
        f"[ ! -e {folder} ] && mv {temporary} {folder} ||\n"
        f"{{ sf_if_full {temporary}; sf_remove {temporary}; exit 1; }}\n{scan_script(_copies(job))}"
    )


def _copies(job: Copy) -> list[str]:
    return [f"{job.folder}/{name}" for _, name in job.items]


async def _duplicate(host: Host, job: Copy, before: str) -> list[Node]:
    fill = scripts.stage([Staged("copy", f"{job.partial}/{name}", path) for path, name in job.items])
    result = await host.run(before + _script(job, f"(:\n{fill})"), "slow")
    return job.verify(scanned(_copies(job), host.output(f"copy {job.label}", result)), f"as copied on '{host.name}'")


async def _upload(host: Host, job: Copy, members: Sequence[Member], blocks: Blocks, before: str) -> list[Node]:
    short = job.size <= _SHORT_BYTES and len(members) <= _SHORT_COUNT
    extract = f"head -c {tar_length(members)} | {{ sf_untar && cat >/dev/null; }}" if short else "sf_extract"
    writer = TarWriter(members)
    # The source's shell is always taken first, so two hosts that send to each other cannot wait for each other.
    block = await anext(blocks, None)
    async with host.shell("upload") as shell:
        process = shell.process
        # The shell reads ahead, so the archive waits until it has taken the script.
        shell.request(before + _script(job, f"{extract} && rm {COMPLETE}"), reads_input=True)
        await shell.skip()
        while block is not None and not process.ended:
            await job.do(partial(writer.feed, block))
            process.write(writer.take())
            await process.drain()
            block = await anext(blocks, None)
        process.write(writer.trailer())
        if not short:
            process.write_eof()
        output = host.output(f"write {job.label}", await shell.result())
        if not short:
            process.close()
    return job.verify(scanned(_copies(job), output), f"as copied to '{host.name}'")
