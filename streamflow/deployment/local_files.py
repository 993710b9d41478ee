"""The runner's own filesystem. Small things are done at once, since a thread hop costs more than they do."""

from __future__ import annotations

import asyncio
import hashlib
import os
import stat
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from streamflow.core.command import Staged
from streamflow.core.data import LOCAL, Filesystem, Node
from streamflow.core.errors import TransferError
from streamflow.deployment.staging import protect_sources

T = TypeVar("T")
Report = Callable[[int], None]

BLOCK = 1 << 20
SMALL_BYTES = 1 << 18
_REMOVERS, _LEVELS_TO_SEARCH = 4, 3
SMALL_COUNT = 32
NEVER = threading.Event()
_THREADS = ThreadPoolExecutor(64)
"""The loop's own pool is so small that a few long copies would hold up the ending of jobs."""
STATE = ".streamflow"
_own_folders: set[str] = set()


def pass_over(folder: str) -> None:
    """The runner's own records and work are no part of a Directory that holds them, such as the project's folder."""
    _own_folders.add(os.path.realpath(folder))


async def in_thread(work: Callable[[threading.Event], T]) -> T:
    """Run `work` off the event loop. Cancelling sets its event and waits for it, so nothing is written afterwards."""
    stop = threading.Event()
    future = asyncio.get_running_loop().run_in_executor(_THREADS, work, stop)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        stop.set()
        with suppress(Exception):
            await future
        raise


def unreported(count: int) -> None:
    pass


def check_stop(stop: threading.Event) -> None:
    if stop.is_set():
        raise TransferError("cancelled")


def failure(action: str, error: OSError) -> TransferError:
    path = error.filename2 or error.filename
    return TransferError(f"cannot {action} on {LOCAL}: {error.strerror or error}" + (f": {path}" if path else ""))


def make_private(path: str) -> None:
    """Like `mkdir -p` under `umask 077`."""
    try:
        os.mkdir(path, 0o700)
    except FileNotFoundError:
        make_private(os.path.dirname(path))
        make_private(path)
    except OSError:
        if not os.path.isdir(path):
            raise


def create(path: str, mode: int = 0o666) -> int:
    """Open a new file, in place of any file or link that is there: never through it."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        return os.open(path, flags, mode)
    except FileExistsError:
        os.unlink(path)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    return os.open(path, flags, mode)


def _sha1(path: str, size: int, stop: threading.Event) -> str:
    digest = hashlib.sha1()
    descriptor = os.open(path, os.O_RDONLY)
    try:
        while block := os.read(descriptor, min(size + 4096, BLOCK)):
            digest.update(block)
            check_stop(stop)
    finally:
        os.close(descriptor)
    return digest.hexdigest()


def _stat(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        if os.path.islink(path):
            return None
        raise


def describe(path: str, hashed: bool, stop: threading.Event, above: tuple[tuple[int, int], ...] = ()) -> Node | None:
    """None for what is missing, and for pipes, sockets and devices, which hold no data."""
    status = _stat(path)
    if status is None:
        return None
    if stat.S_ISREG(status.st_mode):
        return _file_node(path, status, hashed, stop)
    if not stat.S_ISDIR(status.st_mode):
        return None
    check_stop(stop)
    identity = (status.st_dev, status.st_ino)
    if identity in above:
        raise TransferError(f"{path} is a link to a folder that contains it")
    above = (*above, identity)
    names = os.listdir(path)
    if STATE in names and os.path.realpath(f"{path}/{STATE}") in _own_folders:
        names.remove(STATE)
    children = {name: node for name in names if (node := describe(f"{path}/{name}", hashed, stop, above))}
    size = sum(child.size for child in children.values())
    return Node(size, None, False, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, children)


def _file_node(path: str, status: os.stat_result, hashed: bool, stop: threading.Event) -> Node:
    sha1 = _sha1(path, status.st_size, stop) if hashed else None
    executable = bool(status.st_mode & stat.S_IXUSR)
    return Node(status.st_size, sha1, executable, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def copy_tree(source: str, path: str, node: Node, stop: threading.Event, report: Report = unreported) -> None:
    """Make a real, writable copy of what `node` describes at `source`."""
    check_stop(stop)
    if node.children is not None:
        _make_real_folder(path)
        for name, child in node.children.items():
            copy_tree(f"{source}/{name}", f"{path}/{name}", child, stop, report)
        return
    reader = os.open(source, os.O_RDONLY)
    try:
        status = os.fstat(reader)
        writer = create(path, 0o777 if status.st_mode & stat.S_IXUSR else 0o666)
        try:
            _copy_bytes(reader, writer, stop, report)
            # An index must stay newer than its data. Some filesystems refuse to set times.
            with suppress(OSError):
                os.utime(writer, ns=(status.st_atime_ns, status.st_mtime_ns))
        finally:
            os.close(writer)
    finally:
        os.close(reader)


def _copy_bytes(reader: int, writer: int, stop: threading.Event, report: Report) -> None:
    # The kernel's copy can share blocks, but not every pair of filesystems has it. The plain loop does what is left.
    with suppress(OSError, AttributeError):
        while count := os.copy_file_range(reader, writer, 32 * BLOCK):
            report(count)
            check_stop(stop)
    while block := os.read(reader, SMALL_BYTES):
        write_all(writer, block)
        report(len(block))
        check_stop(stop)


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def _make_real_folder(path: str) -> None:
    if os.path.islink(path):
        os.unlink(path)
    os.makedirs(path, exist_ok=True)


def _link(source: str, path: str) -> None:
    try:
        os.symlink(source, path)
        return
    except FileExistsError:
        os.unlink(path)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    os.symlink(source, path)


def _stage(entries: Sequence[Staged], stop: threading.Event) -> None:
    for kind, path, source, *_ in entries:
        check_stop(stop)
        if kind == "folder":
            _make_real_folder(path)
        elif kind == "text":
            with open(create(path), "wb") as file:
                file.write(source.encode(errors="surrogateescape"))
        elif kind == "link" and os.path.exists(source):
            _link(source, path)
        elif kind == "copy" and (node := describe(source, False, stop)):
            copy_tree(source, path, node, stop)
        else:
            raise TransferError(f"cannot stage on {LOCAL}: {source} is missing")


def remove_tree(path: str) -> None:
    try:
        mode = os.lstat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return
    with suppress(FileNotFoundError):
        if not stat.S_ISDIR(mode):
            os.unlink(path)
            return
        if mode & stat.S_IRWXU != stat.S_IRWXU:
            os.chmod(path, stat.S_IRWXU)
        for name in os.listdir(path):
            remove_tree(f"{path}/{name}")
        os.rmdir(path)


def _remove_trees(paths: Sequence[str]) -> None:
    """Deleting waits for the disk more than for the processor, so a wide tree's branches go side by side."""
    branches = list(paths)
    for _ in range(_LEVELS_TO_SEARCH):
        with suppress(OSError):
            folders = (path for path in branches if stat.S_ISDIR(os.lstat(path).st_mode))
            branches = branches if len(branches) > SMALL_COUNT else [f"{f}/{n}" for f in folders for n in os.listdir(f)]
    if len(branches) > SMALL_COUNT:
        with ThreadPoolExecutor(_REMOVERS) as pool:  # Whatever fails here is tried again below, and reported.
            for start in range(_REMOVERS):
                pool.submit(list, map(remove_tree, branches[start::_REMOVERS]))
    for path in paths:
        remove_tree(path)


class LocalFilesystem(Filesystem):
    name = LOCAL

    async def make_folder(self, path: str) -> str:
        path = os.path.join(os.path.expanduser("~"), os.path.expanduser(path))
        try:
            make_private(path)
        except OSError as error:
            raise failure("create a folder", error) from error
        return os.path.realpath(path)

    async def scan(self, paths: Sequence[str], *, hashed: bool = False) -> list[Node | None]:
        try:
            if len(paths) <= SMALL_COUNT:
                nodes: list[Node | None] = []
                for path in paths:
                    status = _stat(path)
                    if status and (not stat.S_ISREG(status.st_mode) or (hashed and status.st_size > SMALL_BYTES)):
                        break
                    nodes.append(status and _file_node(path, status, hashed, NEVER))
                else:
                    return nodes
            return await in_thread(lambda stop: [describe(path, hashed, stop) for path in paths])
        except OSError as error:
            raise failure("read", error) from error

    async def read(self, path: str, limit: int, offset: int = 0) -> bytes:
        try:
            with open(path, "rb") as file:
                size = os.fstat(file.fileno()).st_size
                file.seek(offset if offset >= 0 else max(0, size + offset))
                return file.read(min(limit, size))
        except OSError as error:
            raise failure("read", error) from error

    async def stage(self, entries: Sequence[Staged]) -> None:
        entries = protect_sources(entries)
        try:
            if len(entries) > SMALL_COUNT or any(entry.kind == "copy" for entry in entries):
                await in_thread(lambda stop: _stage(entries, stop))
            else:
                _stage(entries, NEVER)
        except OSError as error:
            raise failure("stage", error) from error

    async def remove(self, paths: Sequence[str]) -> None:
        try:
            await in_thread(lambda _: _remove_trees(paths))
        except OSError as error:
            raise failure("remove", error) from error

    async def free_space(self, path: str) -> int:
        try:
            status = os.statvfs(path)
        except OSError as error:
            raise failure("measure free space", error) from error
        return status.f_bavail * status.f_frsize


class LocalJobFiles:
    """A finished local attempt's files, read straight from the disk."""

    def __init__(self, filesystem: LocalFilesystem) -> None:
        self._filesystem = filesystem

    async def names(self, path: str) -> list[str] | None:
        try:
            return os.listdir(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise failure("list a folder", error) from error

    async def resolve(self, paths: Sequence[str]) -> list[str | None]:
        return [_real_path(path) for path in paths]

    async def describe(self, path: str) -> Node:
        (node,) = await self._filesystem.scan([path], hashed=True)
        if node is None:
            raise TransferError(f"{path} is missing, or is neither a file nor a folder")
        return node

    async def read(self, path: str, limit: int) -> bytes:
        return await self._filesystem.read(path, limit)


_PROC_HAS_PATHS = hasattr(os, "O_PATH") and os.path.isdir("/proc/self/fd")


def _real_path(path: str) -> str | None:
    try:
        if not _PROC_HAS_PATHS:
            return os.path.realpath(path, strict=True)
        # Three system calls, where `realpath` makes one for each part of the path.
        descriptor = os.open(path, os.O_PATH)
        try:
            return os.readlink(f"/proc/self/fd/{descriptor}")
        finally:
            os.close(descriptor)
    except OSError:
        return None
