"""A loaded CWL process: checked, in v1.2 terms whatever its version, and in one normal spelling.

The graph is made of classes. Beneath it, everything is plain data with CWL's own field names, in long form:

- Names are short (`reads`, never a URI), also for record fields and enum symbols.
- A type is a primitive's name (`null`, `boolean`, `int`, `long`, `float`, `double`, `string`, `File`, `Directory`,
  `Any`), a list (a union), or a dict with `type` set to `array` (`items`), `enum` (`symbols`) or `record` (`fields`, a
  list of parameters). Named types are replaced by their definitions. `stdin`, `stdout` and `stderr` are desugared.
- A parameter, like a record field, is a dict with `name` and `type`, and any of `default`, `inputBinding`,
  `outputBinding`, `format` (full IRIs or expressions), `secondaryFiles` (a list of `{pattern, required}`),
  `loadContents` (also where the document put it in `inputBinding`), `loadListing`, `doc` and `label`.
  A field that the document leaves out is absent.
- Files and directories in defaults and listings have absolute locations.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from streamflow.core.errors import Source

Type = Any
Parameter = dict[str, Any]
Requirements = dict[str, dict[str, Any]]
"""By class name. cwltool's extensions go by their short names: `Secrets`, `CUDARequirement`, `ShmSize`."""


@dataclass(kw_only=True, eq=False)
class Process:
    """A process where it is used: its requirements and hints include all that it inherits there.

    Steps that run one document and inherit the same share one object. An `Operation` is a bare `Process`.
    """

    version: str
    """The `cwlVersion` that its document declares. Defaults that differ by version are already made explicit."""
    source: Source
    base: str
    """The URI of its document."""
    inputs: list[Parameter]
    outputs: list[Parameter]
    requirements: Requirements = field(default_factory=dict)
    hints: Requirements = field(default_factory=dict)
    namespaces: dict[str, str] = field(default_factory=dict)
    ontologies: list[str] = field(default_factory=list)
    """The URIs in `$schemas`, of this document and those around it. They have not been read."""
    doc: str | None = None
    locator: Callable[[Sequence[str]], Source | None] | None = field(default=None, repr=False)

    def requirement(self, name: str) -> dict[str, Any] | None:
        """The requirement of that class, or else the hint."""
        return self.requirements.get(name, self.hints.get(name))

    def locate(self, *path: str) -> Source:
        """Where a field is, such as `("inputs", "reads")`, or the nearest enclosing one. For errors: it is slow."""
        return (self.locator and self.locator(path)) or self.source


@dataclass(kw_only=True, eq=False)
class CommandLineTool(Process):
    base_command: list[str] = field(default_factory=list)
    arguments: list[dict[str, Any]] = field(default_factory=list)
    """Bindings; a bare string has become `{valueFrom: ...}`."""
    stdin: str | None = None
    stdout: str | None = None
    """Where `type: stdout` needs a name and there is none, it is one that every load gives alike."""
    stderr: str | None = None
    generated_names: frozenset[str] = frozenset()
    """Those of `stdout` and `stderr` that the document does not give."""
    success_codes: list[int] = field(default_factory=list)
    temporary_fail_codes: list[int] = field(default_factory=list)
    permanent_fail_codes: list[int] = field(default_factory=list)


@dataclass(kw_only=True, eq=False)
class ExpressionTool(Process):
    expression: str


@dataclass(frozen=True, slots=True)
class Link:
    """Where a step input or a workflow output gets its value."""

    sources: tuple[str, ...] = ()
    """Each is a workflow input (`reads`) or a step's output (`align/bam`)."""
    merge: str | None = None
    """`merge_nested` or `merge_flattened`. None means that there is at most one source, taken as it is."""
    pick: str | None = None


@dataclass(kw_only=True, eq=False)
class StepInput:
    name: str
    link: Link
    default: Any = None
    value_from: str | None = None
    load_contents: bool = False
    load_listing: str | None = None


@dataclass(kw_only=True, eq=False)
class Loop:
    """A step's `cwltool:Loop`: the step runs again and again while `when` holds."""

    when: str
    inputs: list[StepInput]
    """Those that change after each round. Their sources are the step's own outputs, by their short names."""
    keeps_all: bool
    """Each output is an array with a value for each round, and not the last round's."""


@dataclass(kw_only=True, eq=False)
class WorkflowStep:
    name: str
    inputs: list[StepInput]
    outputs: list[str]
    run: Process
    requirements: Requirements = field(default_factory=dict)
    """Those in force for the step's own expressions, with hints folded in."""
    scatter: list[str] = field(default_factory=list)
    scatter_method: str = "dotproduct"
    when: str | None = None
    loop: Loop | None = None


@dataclass(kw_only=True, eq=False)
class Workflow(Process):
    steps: list[WorkflowStep]
    """Each comes after the steps that it depends on."""
    links: dict[str, Link]
    """By output name."""


def leaves(process: Process, path: str = "") -> list[tuple[str, Process]]:
    """Every tool beneath a process with its step path. A lone tool's path is `/`."""
    if not isinstance(process, Workflow):
        return [(path or "/", process)]
    return [leaf for step in process.steps for leaf in leaves(step.run, f"{path}/{step.name}")]
