"""What is left to cwltool, the reference implementation: a second opinion, and packing. No plain run imports this."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from typing import Any

from streamflow.core import yamlfile
from streamflow.core.errors import DocumentError
from streamflow.core.sources import Sources
from streamflow.cwl.documents import Documents, name_of


def validate_with_cwltool(reference: str) -> None:
    """Raises DocumentError in cwltool's words."""
    # Ontologies and the JavaScript linter can only give warnings, and would need the network and Node.js.
    options = ["--validate", "--enable-ext", "--skip-schemas", "--disable-js-validation", "--quiet", "--disable-color"]
    # In a process of its own, because it changes the logging and signal handlers of the one that it runs in.
    command = [sys.executable, "-P", "-c", "import sys, cwltool.main; sys.exit(cwltool.main.main(sys.argv[1:]))"]
    result = subprocess.run(
        [*command, *options, _address(reference, Sources())], capture_output=True, text=True, errors="replace"
    )
    if result.returncode:
        words = re.sub(r"^(ERROR )?Tool definition failed \w+:\n", "", result.stderr, flags=re.MULTILINE).strip()
        raise DocumentError(f"cwltool refuses {reference}:\n{words}")


def pack(reference: str, sources: Sources) -> dict[str, Any]:
    """One document that holds the process and all that it runs, made from `sources`. Raises DocumentError."""
    from cwltool import load_tool
    from cwltool.context import LoadingContext
    from cwltool.errors import WorkflowException
    from cwltool.pack import pack as pack_with_cwltool
    from schema_salad.exceptions import SchemaSaladException, ValidationException
    from schema_salad.fetcher import DefaultFetcher

    class Recorded(DefaultFetcher):
        def fetch_text(self, url: str, content_types: list[str] | None = None) -> str:
            try:
                return yamlfile.decode(sources.read(name_of(url)), name_of(url), DocumentError).replace("\r\n", "\n")
            except OSError as failure:
                raise ValidationException(f"cannot read {name_of(url)}: {failure}") from None

        def check_exists(self, url: str) -> bool:
            return True  # `load` has checked the links, and data files may be gone by now.

    context = LoadingContext({"fetcher_constructor": Recorded, "skip_schemas": True, "do_update": False})
    try:
        context, document, uri = load_tool.fetch_document(_address(reference, sources), context)
        context, uri = load_tool.resolve_and_validate_document(context, document, uri, preprocess_only=True)
        packed: dict[str, Any] = json.loads(json.dumps(pack_with_cwltool(context, uri)))
    except (SchemaSaladException, WorkflowException) as failure:
        raise DocumentError(f"cwltool cannot pack {reference}:\n{failure}") from None
    return packed


def _address(reference: str, sources: Sources) -> str:
    uri, fragment = Documents(sources).split(reference)
    return f"{uri}#{fragment}" if fragment else uri
