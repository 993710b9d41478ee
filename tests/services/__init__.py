"""Real servers for tests. Each lives in namespaces of its own and listens only there or on loopback."""

import os
import shutil

import pytest


def require(*programs, root=True):
    """Skip a test whose service cannot start here, saying why. In CI that is a failure."""
    reasons = [f"{program} is not installed" for program in programs if not shutil.which(program)]
    if root and os.geteuid() != 0:
        reasons.append("starting the service needs root")
    if reasons:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("; ".join(reasons))
