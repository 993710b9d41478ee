"""The root example, run outside the checkout by each way of installing."""

import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support.project import REPOSITORY


def call(*argv, cwd=None):
    return subprocess.check_output(list(map(str, argv)), cwd=cwd, text=True)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    names = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY)
    for name in names.split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    for command in (("init", "--quiet"), ("add", "."), (*author, "commit", "--quiet", "--message=All")):
        call("git", *command, cwd=folder)
    return folder


def install(folder, requirement, *, dependencies):
    """A new environment. Without `dependencies` it borrows those of this one, to save their download."""
    venv.create(folder, symlinks=True)
    options = () if dependencies else ("--no-deps",)
    call(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", *options, requirement)
    if not dependencies:
        (site,) = folder.glob("lib/*/site-packages")
        (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin"


def expected_report():
    lines = (REPOSITORY / "examples/read-quality/data/reads.fastq").read_text().splitlines()
    rows = ["cycle\tbases\tmean_quality\tgc_percent\tuncalled\tverdict"]
    cycles = zip(zip(*lines[1::4], strict=True), zip(*lines[3::4], strict=True), strict=True)
    for cycle, (bases, qualities) in enumerate(cycles, 1):
        mean = sum(ord(quality) - 33 for quality in qualities) / len(bases)
        gc = 100 * sum(base in "GC" for base in bases) / len(bases)
        rows.append(
            f"{cycle}\t{len(bases)}\t{mean:.1f}\t{gc:.1f}\t{bases.count('N')}\t{'low' if mean < 30 else 'good'}"
        )
    return rows


def check_example(project, programs):
    shutil.copy(REPOSITORY / "streamflow.yml", project.path)
    shutil.copytree(REPOSITORY / "examples/read-quality", project / "examples/read-quality")
    where = call(programs / "python", "-c", "import streamflow; print(streamflow.__file__)", cwd=project.path)
    assert Path(where).is_relative_to(programs.parent)

    project.start("run", "--outdir", "results", program=programs / "streamflow").finish()

    assert (project / "results/quality.tsv").read_text().splitlines() == expected_report()
    assert len(list((project / ".streamflow/checkpoints").rglob("chunk-*"))) == 12


def test_a_wheel_has_every_file_and_runs_the_example(project, clone, tmp_path):
    call(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", clone)  # By way of the source archive.
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    files = call("git", "ls-files", "streamflow", "schemas", cwd=clone).splitlines()
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {f"streamflow/{name.removeprefix('streamflow/')}" for name in files}
    check_example(project, install(tmp_path / "env", wheel, dependencies=False))


@pytest.mark.parametrize("dependencies", [False, pytest.param(True, marks=pytest.mark.everything)])
def test_an_install_from_a_git_url_runs_the_example(project, clone, tmp_path, dependencies):
    check_example(project, install(tmp_path / "env", f"git+{clone.as_uri()}", dependencies=dependencies))
