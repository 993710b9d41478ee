"""The other runners, each in an environment of its own: StreamFlow has the same import name as this package."""

import subprocess
import sys
import venv

REQUIREMENTS = {"streamflow": "streamflow==0.2.0rc3", "cwltool": "cwltool"}


def program(name, folder):
    return folder / name / "bin" / name


def install(name, folder):
    """Install the peer under `folder` if it is not there yet, and give its name and version."""
    if not program(name, folder).exists():
        print(f"Installing {REQUIREMENTS[name]} in {folder / name}", file=sys.stderr)
        venv.create(folder / name, clear=True, symlinks=True, with_pip=True)
        subprocess.run([folder / name / "bin/pip", "install", "--quiet", REQUIREMENTS[name]], check=True)
    (record,) = (folder / name).glob(f"lib/*/site-packages/{name}-*.dist-info")
    return record.stem.replace("-", " ")
