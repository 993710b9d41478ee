"""A process tree joined with its bindings, and compiled once for all the jobs that it will give."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from streamflow.core.errors import ConfigError, Source, suggest
from streamflow.core.placement import Binding, ContainerBinding
from streamflow.core.plugins import PluginSettings
from streamflow.cwl.expressions import Expressions
from streamflow.cwl.inputs import Signature
from streamflow.cwl.model import CommandLineTool, ExpressionTool, Link, Process, Workflow, WorkflowStep
from streamflow.cwl.tool import ExpressionRunner, Tool
from streamflow.deployment.manager import HERE

B = TypeVar("B", Binding, ContainerBinding)


@dataclass(eq=False)
class Node:
    """A process at one step path."""

    path: str
    process: Process
    binding: Binding
    container: PluginSettings
    step: WorkflowStep | None = None
    parent: Process | None = None
    children: list[Node] = field(default_factory=list)
    port_bindings: dict[str, Binding] = field(default_factory=dict)
    """Of its outputs, by name."""

    @cached_property
    def tool(self) -> Tool | ExpressionRunner:
        if isinstance(self.process, ExpressionTool):
            return ExpressionRunner(self.process)
        assert isinstance(self.process, CommandLineTool)
        return Tool(self.process)

    @cached_property
    def signature(self) -> Signature:
        runnable = isinstance(self.process, (CommandLineTool, ExpressionTool))
        return self.tool.signature if runnable else Signature(self.process)

    def signature_without(self, names: Container[str]) -> Signature:
        return Signature(replace(self.process, inputs=[p for p in self.process.inputs if p["name"] not in names]))

    @cached_property
    def expressions(self) -> Expressions:
        """For the step's own `valueFrom` and `when`."""
        assert self.step and self.parent
        return Expressions(self.step.requirements, self.parent.source, self.parent.version)

    def locate(self) -> Source:
        return self.parent.locate("steps", self.step.name) if self.parent and self.step else self.process.source

    @cached_property
    def upstream(self) -> list[str]:
        """The names of the steps that this step waits for."""
        assert self.step
        sources = (source for entry in self.step.inputs for source in entry.link.sources)
        return list({source.rpartition("/")[0]: None for source in sources if "/" in source})

    @cached_property
    def leaves(self) -> list[Node]:
        return [node for node in self.walk() if not isinstance(node.process, Workflow)]

    def certain_leaves(self) -> Iterator[Node]:
        """Those that no condition, and no scatter over nothing, can skip."""
        if self.step and (self.step.when is not None or self.step.scatter or self.step.loop):
            return
        if not isinstance(self.process, Workflow):
            yield self
        for child in self.children:
            yield from child.certain_leaves()

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()

    def below(self, name: str) -> str:
        return f"{self.path.rstrip('/')}/{name}"


def plan(
    process: Process, steps: Sequence[Binding], ports: Sequence[Binding], containers: Sequence[ContainerBinding]
) -> Node:
    """Raises ConfigError for a binding that names nothing. Those of the workflow's inputs are left to the caller."""
    by_step = {binding.path: binding for binding in steps}
    engines = {binding.path: binding.engine for binding in containers}

    def build(path: str, process: Process, step: WorkflowStep | None, outer: Node | None) -> Node:
        binding = by_step.get(path) or (outer.binding if outer else Binding("/", [HERE]))
        container = engines.get(path) or (outer.container if outer else PluginSettings("default"))
        node = Node(path, process, binding, container, step, outer.process if outer else None)
        if isinstance(process, Workflow):
            node.children = [build(node.below(inner.name), inner.run, inner, node) for inner in process.steps]
        return node

    root = build("/", process, None, None)
    paths = [node.path for node in root.walk()]
    _check_paths(steps, paths, "step")
    _check_paths(containers, paths, "step")
    if ports:
        outputs = {n.below(output["name"]): (n, output["name"]) for n in root.walk() for output in n.process.outputs}
        inputs = [root.below(parameter["name"]) for parameter in process.inputs]
        _check_paths(ports, [*inputs, *outputs], "workflow input or step output")
        for binding in ports:
            if binding.path not in inputs:
                for leaf, name in _makers(*outputs[binding.path]):
                    leaf.port_bindings[name] = binding
    return root


def _check_paths(bindings: Sequence[B], known: list[str], kind: str) -> None:
    for path in sorted({binding.path for binding in bindings} - set(known)):
        source = next(binding.source for binding in bindings if binding.path == path)
        raise ConfigError(f"the workflow has no {kind} '{path}'", source, suggest(path, known))


def _makers(node: Node, output: str) -> Iterator[tuple[Node, str]]:
    """The tools' outputs that an output comes from."""
    if not isinstance(node.process, Workflow):
        yield node, output
        return
    for source in node.process.links[output].sources:
        step, _, name = source.rpartition("/")
        for child in node.children:
            if child.step and child.step.name == step:
                yield from _makers(child, name)


def dependencies(root: Node) -> dict[str, list[str]]:
    """For each tool's step path, the paths of the tools whose outputs it reads."""
    needs: dict[str, list[str]] = {}

    def trace(node: Node, inputs: dict[str, set[str]]) -> dict[str, set[str]]:
        if not isinstance(node.process, Workflow):
            needs[node.path] = sorted(set().union(*inputs.values()))
            return {output["name"]: {node.path} for output in node.process.outputs}
        ports = dict(inputs)

        def behind(link: Link) -> set[str]:
            return set().union(*(ports.get(source, ()) for source in link.sources))

        for child in node.children:
            assert child.step
            made = trace(child, {entry.name: behind(entry.link) for entry in child.step.inputs})
            ports.update({f"{child.step.name}/{name}": paths for name, paths in made.items()})
        return {name: behind(link) for name, link in node.process.links.items()}

    trace(root, {})
    return needs


def secret_inputs(process: Process) -> set[str]:
    """The inputs that are declared secret, or that flow into one that is."""
    names = set((process.requirement("Secrets") or {}).get("secrets", ()))
    if isinstance(process, Workflow):
        for step in process.steps:
            inner = secret_inputs(step.run)
            names.update(source for entry in step.inputs if entry.name in inner for source in entry.link.sources)
    return names & {parameter["name"] for parameter in process.inputs} if names else names


def secret_defaults(process: Process) -> Iterator[Any]:
    """The secrets that the documents themselves hold."""
    secret = secret_inputs(process)
    yield from (each["default"] for each in process.inputs if each["name"] in secret and "default" in each)
    for step in process.steps if isinstance(process, Workflow) else ():
        inner = secret_inputs(step.run)
        yield from (entry.default for entry in step.inputs if entry.name in inner and entry.default is not None)
        yield from secret_defaults(step.run)
