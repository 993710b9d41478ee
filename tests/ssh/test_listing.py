"""The parser of listings and manifests, on real and on damaged input."""

import asyncio
import os
import random
from contextlib import suppress

import pytest

from streamflow.core.command import Command
from streamflow.core.deployment import Attempt
from streamflow.core.errors import TransferError
from streamflow.deployment.local_files import LocalFilesystem
from streamflow.deployment.quoting import quote
from streamflow.deployment.shell import scripts
from streamflow.deployment.shell.filesystem import ShellFilesystem, scan_script
from streamflow.deployment.shell.host import LocalHost
from streamflow.deployment.shell.listing import parse
from streamflow.deployment.shell.reports import outcome

PIECES = [b"\n", b"\r", b"\\", b"\\n", b" ", b"'", b"*", b"-", b".", b"\xff", b"\xc3\xa9", b"a", b"pruned", b"end"]
PIECES += [b"\n" + b"0" * 40 + b"  ", b"\n-rw-r--r--,1,1,1,1"]


def grow(folder, generator, depth=0):
    folder.mkdir()
    for number in range(generator.randint(1, 6)):
        pieces = [*generator.choices(PIECES, k=generator.randint(0, 4)), b"%d" % number]
        path = folder / os.fsdecode(b"".join(generator.sample(pieces, len(pieces))))
        if path.exists():
            continue
        if depth < 3 and generator.random() < 0.4:
            grow(path, generator, depth + 1)
        else:
            path.write_bytes(generator.randbytes(generator.randint(0, 20)))
            path.chmod(generator.choice([0o644, 0o755]))
    return str(folder)


def test_a_shell_sees_the_same_trees_as_python(tmp_path):
    paths = [grow(tmp_path / str(seed), random.Random(seed)) for seed in range(40)] + [f"{tmp_path}/missing"]
    direct = asyncio.run(LocalFilesystem().scan(paths, hashed=True))
    assert asyncio.run(ShellFilesystem(LocalHost()).scan(paths, hashed=True)) == direct


def damage(sound, generator):
    damaged = bytearray(sound)
    for _ in range(generator.randint(1, 3)):
        at = generator.randrange(len(damaged))
        damaged[at : at + generator.choice([0, 1, 30])] = generator.choice(
            [*PIECES, b"/", b"///", b"/..", b"/../", b"\0", b"9" * 5000, b"\ncontents f///x\n", b""]
        )
    return bytes(damaged[: generator.choice([None, generator.randrange(len(damaged))])])


def assert_harmless(listing):
    for node in listing.nodes.values():
        assert all(name not in ("", ".", "..") and not {"/", "\0"} & set(name) for name in node.children or ())


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_listing_is_refused_or_harmless(tmp_path, seed):
    generator = random.Random(seed)
    sound = asyncio.run(LocalHost().run(scan_script([grow(tmp_path / "tree", generator)], hashed=True))).output
    for _ in range(1000):
        with suppress(TransferError):
            assert_harmless(parse(damage(sound, generator)))


@pytest.mark.parametrize("seed", range(4))
def test_a_jobs_report_counts_whole_or_not_at_all(tmp_path, seed):
    generator, host = random.Random(seed), LocalHost()
    command = Command(["cp", "-R", grow(tmp_path / "tree", generator), "tree"], wanted=["*"], wanted_contents=["*/*"])
    attempt = Attempt("id", "job", "/", None, f"{tmp_path}/job", f"{tmp_path}/job/tmp", command)
    asyncio.run(host.run(scripts.launch(attempt, None, keep_environment=False) + "wait"))
    sound = asyncio.run(host.run(f"sf_report {quote(attempt.folder)}")).output
    assert f"{attempt.outdir}/tree" in outcome(host, attempt, sound).files.listing.nodes
    for length in range(len(sound)):
        result = outcome(host, attempt, sound[:length])
        assert result is None or not result.files.listing.nodes
    for _ in range(1000):
        if result := outcome(host, attempt, damage(sound, generator)):
            assert_harmless(result.files.listing)
