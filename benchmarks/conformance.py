"""Time the CWL conformance suite with Docker, under `cwl-runner` and cwltool: `python -m benchmarks.conformance`."""

import argparse
import os
import subprocess
import tempfile
import time
from collections import Counter

from tests.conformance import suite
from tests.services import images
from tests.services.engines import Docker
from tests.support.project import BIN


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run only every Nth test")
    cases = [parameter.values[0] for parameter in suite.cases()][:: parser.parse_args().every]
    seconds, as_expected = Counter(), Counter()
    with Docker() as docker:
        docker.load(*images.CONFORMANCE)
        for case in cases:
            # In turns, so that a change in the machine's load falls on both.
            for runner in ("cwl-runner", "cwltool"):
                with tempfile.TemporaryDirectory() as folder:
                    argv = [*suite.OFFLINE, BIN / runner, "--quiet", f"--outdir={folder}", *case.arguments]
                    started = time.perf_counter()
                    code = subprocess.run(argv, cwd=folder, env=os.environ | docker.env, capture_output=True).returncode
                    seconds[runner] += time.perf_counter() - started
                    as_expected[runner] += bool(code) == case.should_fail
    for runner, total in seconds.items():
        print(f"{runner}: {total:.1f} s; {as_expected[runner]} of {len(cases)} exit codes as expected")
    print(f"cwltool takes {seconds['cwltool'] / seconds['cwl-runner']:.2f} times as long")


if __name__ == "__main__":
    main()
