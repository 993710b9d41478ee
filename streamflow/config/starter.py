"""The text of a first streamflow.yml and inputs file for a workflow."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from streamflow.core.data import from_uri
from streamflow.core.values import map_entries
from streamflow.cwl.model import Parameter, Process, Type, Workflow

_STREAMFLOW_FILE = """\
# Run this with `streamflow run`. `streamflow ext show connector slurm` lists the options of a type.
version: v1.0
workflows:
  {name}:
    type: cwl
    config:
      file: {file}
      settings: {settings}
    bindings:
      # The nearest bound ancestor decides where a step runs.
      - step: /
        target: {{deployment: local}}
{steps}
deployments:
  # login:
  #   type: ssh
  #   config:
  #     nodes: [login.example.org]  # Or a name from ~/.ssh/config.
  # cluster:
  #   type: slurm
  #   wraps: login

# Retry a failed job, and make lost files again.
# failureManager: {{type: rollback, config: {{max_retries: 3, retry_delay: 5}}}}

# Keep a copy of every intermediate file on this machine.
# checkpointManager: {{type: default, config: {{checkpoint_dir: .streamflow/checkpoints}}}}
"""
_EXAMPLES: dict[str, Any] = {
    "null": None,
    "boolean": False,
    **dict.fromkeys(("int", "long"), 0),
    **dict.fromkeys(("float", "double"), 0.0),
    "File": {"class": "File", "path": "path/to/file"},
    "Directory": {"class": "Directory", "path": "path/to/folder"},
}


def streamflow_file(process: Process, name: str, file: str, settings: str) -> str:
    steps = "".join(
        f"      # - step: {_yaml(path)}\n      #   target: {{deployment: cluster}}\n" for path in _step_paths(process)
    )
    return _STREAMFLOW_FILE.format(name=_yaml(name), file=_yaml(file), settings=_yaml(settings), steps=steps)


def inputs_file(process: Process) -> str:
    """A required input is left empty, so that a run can never take an example for its value."""
    header = "# The workflow's inputs. Paths are relative to this file.\n"
    return "\n".join([header, *map(_input, process.inputs)])


def _step_paths(process: Process, parent: str = "") -> Iterator[str]:
    for step in process.steps if isinstance(process, Workflow) else ():
        yield f"{parent}/{step.name}"
        yield from _step_paths(step.run, f"{parent}/{step.name}")


def _input(parameter: Parameter) -> str:
    doc = parameter.get("doc") or parameter.get("label") or []
    lines = [f"# {line}".rstrip() for line in (doc if isinstance(doc, str) else "\n".join(doc)).splitlines()]
    name, declared = _yaml(parameter["name"]), parameter["type"]
    if parameter.get("default") is not None:
        default = map_entries(parameter["default"], _as_written)
        lines += [f"# {_type_name(declared)}, with this default:", f"# {name}: {_yaml(default)}"]
    elif declared == "null" or (isinstance(declared, list) and "null" in declared):
        lines += [f"# {_type_name(declared)}, optional:", f"# {name}: {_yaml(_example(declared))}"]
    else:
        lines += [f"# {_type_name(declared)}, required. For example: {_yaml(_example(declared))}", f"{name}:"]
    return "\n".join(lines) + "\n"


def _as_written(entry: dict[str, Any]) -> dict[str, Any]:
    location = entry.get("location", "")
    return {"class": entry["class"], "path": from_uri(location)[1]} if location.startswith("file://") else entry


def _type_name(declared: Type) -> str:
    if isinstance(declared, list):
        return " or ".join(_type_name(member) for member in declared if member != "null")
    if isinstance(declared, str):
        return declared
    if declared["type"] == "array":
        return f"list of {_type_name(declared['items'])}"
    return f"one of {_yaml(declared['symbols'])}" if declared["type"] == "enum" else "record"


def _example(declared: Type) -> Any:
    if isinstance(declared, list):
        return next((_example(member) for member in declared if member != "null"), None)
    if isinstance(declared, str):
        return _EXAMPLES.get(declared, "text")
    if declared["type"] == "array":
        return [_example(declared["items"])]
    if declared["type"] == "enum":
        return declared["symbols"][0]
    return {field["name"]: _example(field["type"]) for field in declared["fields"]}


def _yaml(value: Any) -> str:
    """A value on one line, with quotes only where they may be needed."""
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(item)}" for key, item in value.items()) + "}"
    is_plain = isinstance(value, str) and re.fullmatch(r"(?i)(?!(true|false|null)$)[a-z/_][\w./-]*", value)
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)
