"""Private copies of the parsers that cwl-utils generates from the CWL schemas.

`import cwl_utils.parser` takes most of the time that a one-job run may: it brings in rdflib, requests and the parser of
every version. Here one parser's source is run with an `__import__` of its own, which leaves those out. Nothing enters
`sys.modules`, so a program that uses these libraries itself never sees the copies, nor our changes to them.
"""

from __future__ import annotations

import builtins
import os
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_COPIED = ("schema_salad.exceptions", "schema_salad.metaschema", "schema_salad.runtime", "schema_salad.sourceline")
_UNUSED = ("schema_salad.fetcher", "schema_salad.utils", "rdflib", "tempfile", "urllib.request", "uuid", "xml.sax")
"""These serve only to fetch files and ontologies, and to invent names for what has none. We use none of that."""


class _Unused:
    """Stands for a module that is left out, and for any name in it."""

    def __getattr__(self, name: str) -> type:
        return _Unused


class _SchemaSalad:
    def __getattr__(self, name: str) -> Any:
        return private_copy(f"schema_salad.{name}")


def _import(name: str, scope: Any = None, local: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    absolute = f"{scope['__package__']}.{name}" if level else name
    if absolute in _COPIED:
        return private_copy(absolute) if fromlist else _SchemaSalad()
    if absolute.startswith(_UNUSED):
        return _Unused()
    return builtins.__import__(name, scope, local, fromlist, level)


@cache
def private_copy(name: str) -> Any:
    package, *rest = name.split(".")
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module named '{package}'")
    module = ModuleType(name)
    vars(module).update(__package__=name.rpartition(".")[0], __builtins__=vars(builtins) | {"__import__": _import})
    SourceFileLoader(name, os.path.join(os.path.dirname(spec.origin), *rest) + ".py").exec_module(module)
    return module
