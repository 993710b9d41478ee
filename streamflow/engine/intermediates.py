"""Dropping intermediate files once their last consumer has succeeded."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from streamflow.core.errors import StreamFlowError
from streamflow.core.values import entries
from streamflow.cwl.model import Workflow, WorkflowStep
from streamflow.data.artifacts import Artifact
from streamflow.data.manager import DataManager
from streamflow.engine.identity import Port

logger = logging.getLogger("streamflow")


class Intermediates:
    """Artifacts with the same content share replicas, so content goes only when all of them are done with."""

    def __init__(self, data: DataManager) -> None:
        self._data = data
        self._wanted: Counter[str | None] = Counter()
        self._known: dict[Artifact, bool] = {}
        """Whether each is done with."""
        self._done_with: dict[str | None, list[Artifact]] = {}
        self._pinned: set[Artifact] = set()

    def was_dropped(self, artifact: Artifact) -> bool:
        return self._known.get(artifact.root, False)

    def note(self, made: Sequence[Artifact], ports: Mapping[str, Port]) -> None:
        """A job made these from those inputs."""
        self.use(made)
        if any(artifact.node.children is not None for artifact in made):
            # A directory may hold links to the job's inputs.
            self._pinned.update(artifact.root for port in ports.values() for artifact in port.artifacts)

    def use(self, artifacts: Iterable[Artifact]) -> None:
        for artifact in artifacts:
            if artifact not in self._known:
                self._known[artifact] = False
                self._wanted[artifact.digest] += 1

    def roots(self, value: Any) -> set[Artifact]:
        found = (self._data.artifacts.get(entry["location"]) for entry in entries(value) if "location" in entry)
        return {artifact.root for artifact in found if artifact and artifact.producer}

    async def release(self, artifacts: Iterable[Artifact]) -> None:
        doomed: list[Artifact] = []
        for artifact in artifacts:
            if artifact not in self._pinned and self._known.get(artifact) is False:
                self._known[artifact] = True
                self._wanted[artifact.digest] -= 1
                self._done_with.setdefault(artifact.digest, []).append(artifact)
                if not self._wanted[artifact.digest]:
                    doomed += self._done_with.pop(artifact.digest)
        try:
            await self._data.drop(doomed)
        except StreamFlowError as error:
            logger.warning("Intermediate files could not be dropped: %s", error.summary)


class Consumers:
    """Follows which artifacts one evaluation of a workflow still has a use for."""

    def __init__(self, intermediates: Intermediates, workflow: Workflow, inputs: Mapping[str, Any]) -> None:
        self._intermediates = intermediates
        links = [*(entry.link for step in workflow.steps for entry in step.inputs), *workflow.links.values()]
        self._readers = Counter(source for link in links for source in link.sources)
        self._held: dict[str, set[Artifact]] = {}
        self._holders: Counter[Artifact] = Counter()
        self._inputs = inputs
        self._callers: set[Artifact] | None = None

    async def step_succeeded(self, step: WorkflowStep, outputs: Mapping[str, Any]) -> None:
        ports = [f"{step.name}/{name}" for name in outputs]
        for port, value in zip(ports, outputs.values(), strict=True):
            self._held[port] = self._intermediates.roots(value)
            self._holders.update(self._held[port])
        read = [source for entry in step.inputs for source in entry.link.sources]
        self._readers.subtract(read)
        unused = []
        for port in {*ports, *read}:
            if port in self._held and not self._readers[port]:
                self._holders.subtract(held := self._held.pop(port))
                unused += [artifact for artifact in held if not self._holders[artifact]]
        if unused:
            if self._callers is None:
                self._callers = self._intermediates.roots(dict(self._inputs))
            await self._intermediates.release(artifact for artifact in unused if artifact not in self._callers)
