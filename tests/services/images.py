"""Container images made of this machine's own programs, so that no test needs a registry."""

import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamflow-tests" / "images"

BUSYBOX = "localhost/busybox:1"
"""BusyBox alone: the least that a container used as a location may have."""
STRANGER = "localhost/stranger:1"
"""Runs as a user of its own, and has an entry point that sets GREETING."""
PAUSE = "localhost/pause:1"
VARIANTS = "localhost/variant-tools:1"
CONFORMANCE = (
    "docker.io/debian:stable-slim",
    "docker.io/python:3-slim",
    "docker.io/alpine:latest",
    "docker.io/bash:4.4",
)
"""Stand-ins for the images that the CWL conformance tests name."""

_GNU = ("bash", "cat", "cp", "echo", "ls", "rev", "sort", "touch")
_BASH_ENTRY = 'case "$1" in -*) exec bash "$@";; *) exec "$@";; esac'
_RECIPES = {
    BUSYBOX: ((), {"Cmd": ["sh"]}),
    STRANGER: ((), {"User": "4321:4321", "Entrypoint": ["env", "GREETING=hello"]}),
    PAUSE: ((), {"Entrypoint": ["sh", "-c", "trap exit TERM; while :; do sleep 1000 & wait; done"]}),
    VARIANTS: (("bwa", "samtools", "bcftools"), {"Cmd": ["sh"]}),
    CONFORMANCE[0]: (_GNU, {"Cmd": ["bash"]}),
    CONFORMANCE[1]: (("bash", "python3"), {"Cmd": ["python3"]}),
    CONFORMANCE[2]: ((), {"Cmd": ["sh"]}),
    CONFORMANCE[3]: (_GNU, {"Entrypoint": ["sh", "-c", _BASH_ENTRY, "entry"], "Cmd": ["bash"]}),
}


def _output(*argv):
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout


def _cached(name, write):
    """The file `name` in the cache. Any change to this module makes it anew."""
    path = CACHE / hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12] / re.sub(r"[/:]", "_", name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            write(Path(scratch) / path.name)
            os.replace(Path(scratch) / path.name, path)
    return path


def _add(tar, name, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size, info.mode = len(content), 0o755
    for field, value in fields.items():
        setattr(info, field, value)
    tar.addfile(info, io.BytesIO(content))


@cache
def root_filesystem(programs=()):
    """A tar of BusyBox and the system's `programs` with their libraries."""

    def write(path):
        files = {f"usr/bin/{name}": shutil.which(name, path="/usr/bin:/bin") for name in ("busybox", *programs)}
        if "python3" in programs:
            files["usr/bin/python"] = files["usr/bin/python3"]
            library = Path(_output(files["usr/bin/python"], "-c", "import os; print(os.__file__)").strip()).parent
            wanted = (file for file in library.rglob("*") if not re.search(r"/(test|config-.*)/", str(file)))
            files |= {str(file)[1:]: file for file in wanted if file.is_file()}
        binaries = [file for name, file in files.items() if name.startswith("usr/bin/") or name.endswith(".so")]
        linked = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
        files |= {library[1:]: library for library in re.findall(r"(/\S+) \(0x", linked)}
        # Threads load this one by themselves.
        beside = [Path(file).with_name("libgcc_s.so.1") for name, file in files.items() if name.endswith("/libc.so.6")]
        files |= {str(file)[1:]: file for file in beside}
        applets = {f"usr/bin/{applet}" for applet in _output(files["usr/bin/busybox"], "--list").split()}
        with tarfile.open(path, "w") as tar:
            for folder in sorted({str(up) for name in files for up in Path(name).parents[:-1]} | {"etc", "root"}):
                _add(tar, folder, type=tarfile.DIRTYPE)
            _add(tar, "tmp", type=tarfile.DIRTYPE, mode=0o1777)
            _add(tar, "bin", type=tarfile.SYMTYPE, linkname="usr/bin")
            _add(tar, "etc/passwd", b"root:x:0:0:root:/root:/bin/sh\n")
            _add(tar, "etc/group", b"root:x:0:\n")
            _add(tar, "etc/test-image", b"inside\n")
            for name, file in files.items():
                _add(tar, name, Path(file).read_bytes(), mtime=int(Path(file).stat().st_mtime))
            for applet in sorted(applets - set(files)):
                _add(tar, applet, type=tarfile.SYMTYPE, linkname="busybox")

    return _cached(f"root-{'-'.join(programs)}.tar", write)


def archive(image):
    """The image as `docker save` writes it."""

    def write(path):
        programs, settings = _RECIPES[image]
        layer = root_filesystem(programs).read_bytes()
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
            "os": "linux",
            "config": {"Env": ["PATH=/usr/bin"], **settings},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
        }
        manifest = [{"Config": "config.json", "RepoTags": [image], "Layers": ["layer.tar"]}]
        with tarfile.open(path, "w") as tar:
            _add(tar, "manifest.json", json.dumps(manifest).encode())
            _add(tar, "config.json", json.dumps(config).encode())
            _add(tar, "layer.tar", layer)

    return _cached(f"{image}.tar", write)


def sif(image):
    """The image as Apptainer keeps it."""
    source = f"docker-archive:{archive(image)}"
    return _cached(f"{image}.sif", lambda path: _output("apptainer", "build", "--disable-cache", path, source))
