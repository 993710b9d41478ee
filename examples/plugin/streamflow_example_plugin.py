"""Two small extensions. pyproject.toml registers them."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from streamflow.core.deployment import Target
from streamflow.core.placement import BindingFilter
from streamflow.core.recovery import RecoveryContext
from streamflow.core.workflow import Job, Step
from streamflow.recovery.failure_manager import RollbackFailureManager


class WeightedFilter(BindingFilter):
    schema: ClassVar[Mapping[str, Any]] = {
        "description": "Shares out jobs among the targets in fixed proportions, such as those of two allocations.",
        "type": "object",
        "properties": {
            "weights": {
                "description": "The share of each deployment, by name. One that is left out has 1.",
                "type": "object",
                "additionalProperties": {"type": "number", "exclusiveMinimum": 0},
                "default": {},
            }
        },
        "additionalProperties": False,
    }

    def __init__(self, weights: Mapping[str, float]) -> None:
        self.weights = weights
        self.given: Counter[Target] = Counter()

    async def get_targets(self, job: Job, targets: Sequence[Target]) -> Sequence[Target]:
        chosen = min(targets, key=lambda target: (self.given[target] + 1) / self.weights.get(target.deployment, 1))
        self.given[chosen] += 1
        return [chosen]


class JournalFailureManager(RollbackFailureManager):
    schema: ClassVar[Mapping[str, Any]] = {
        "description": "Retries as `rollback` does, and adds a line of JSON to a file for every failure.",
        "type": "object",
        "properties": {
            "file": {"description": "The journal.", "type": "string", "format": "path"},
            "max_retries": {"description": "Re-executions of one job.", "type": "integer", "minimum": 0, "default": 3},
        },
        "required": ["file"],
        "additionalProperties": False,
    }

    def __init__(self, context: RecoveryContext, file: str, max_retries: int) -> None:
        super().__init__(context, max_retries)
        self.file = file

    async def recover(self, job: Job, step: Step, exception: Exception) -> None:
        entry = {"job": job.name, "attempt": job.attempt, "location": job.location, "error": type(exception).__name__}
        with open(self.file, "a") as journal:
            journal.write(json.dumps(entry) + "\n")
        await super().recover(job, step, exception)
