"""Whole runs on imitations of PBS, Torque and Flux. They show only that our own parts fit together."""

import shlex
import signal
import sys
from pathlib import Path

import pytest

from tests.batch.support import WAIT, Run


@pytest.fixture(params=["pbs", "torque", "flux"])
def scheduler(request, project):
    (project / "queue").mkdir()
    imitation = [sys.executable, "-S", str(Path(__file__).with_name("imitation.py")), str(project / "queue")]
    for command in ("qsub", "qselect", "qstat", "qdel", "flux"):
        line = shlex.join([*imitation, request.param, command])
        project.write(f"bin/{command}", f'#!/bin/sh\nexec {line} "$@"\n').chmod(0o755)
    project.env["PATH"] = f"{project / 'bin'}:{project.env['PATH']}"
    return "flux" if request.param == "flux" else "pbs"


def test_a_scatter_with_one_failure(project, scheduler):
    run = Run(project)
    run.configure('[ "$0" != 1 ] || ! mkdir "$SIGNS/once" || exit 3; echo "$0"', 3, kind=scheduler, rollback=True)
    running = run.start()
    assert run.results(running) == ["0", "1", "2"]
    assert "exit code 3" in running.stderr.read_text()
    assert run.starts() == ["0", "1", "1", "2"]
    assert len(list(project.path.glob("queue/*].server.json"))) == (3 if scheduler == "pbs" else 0)


def test_ctrl_c(project, scheduler):
    run = Run(project)
    run.configure(WAIT, 2, kind=scheduler)
    running = run.start_and_wait_for(2)
    running.signal(signal.SIGINT)
    running.finish(130)
    assert [path.read_text() for path in project.path.glob("queue/*.exit")] == ["143\n"] * 2
