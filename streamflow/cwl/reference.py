"""A second opinion on a document from cwltool, the reference implementation."""

from __future__ import annotations

import re
import subprocess
import sys

from streamflow.core.errors import DocumentError
from streamflow.core.sources import Sources
from streamflow.cwl.documents import Documents


def validate_with_cwltool(reference: str) -> None:
    """Raises DocumentError in cwltool's words."""
    # Ontologies and the JavaScript linter can only give warnings, and would need the network and Node.js.
    options = ["--validate", "--enable-ext", "--skip-schemas", "--disable-js-validation", "--quiet", "--disable-color"]
    # In a process of its own, because it changes the logging and signal handlers of the one that it runs in.
    command = [sys.executable, "-P", "-c", "import sys, cwltool.main; sys.exit(cwltool.main.main(sys.argv[1:]))"]
    uri, fragment = Documents(Sources()).split(reference)
    address = f"{uri}#{fragment}" if fragment else uri
    result = subprocess.run([*command, *options, address], capture_output=True, text=True, errors="replace")
    if result.returncode:
        words = re.sub(
            r"^(ERROR )?Tool definition failed \w+:\n", "", result.stdout + result.stderr, flags=re.MULTILINE
        ).strip()
        raise DocumentError(f"cwltool refuses {reference}:\n{words}")
