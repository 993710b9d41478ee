"""The built-in binding filters."""

from __future__ import annotations

import json
import random
from collections.abc import Mapping, Sequence
from typing import Any

from streamflow.core.deployment import Target
from streamflow.core.errors import ConfigError, suggest
from streamflow.core.placement import BindingFilter
from streamflow.core.workflow import Job


class ShuffleFilter(BindingFilter):
    async def get_targets(self, job: Job, targets: Sequence[Target]) -> Sequence[Target]:
        return random.sample(targets, len(targets))


class MatchingFilter(BindingFilter):
    """Keeps a target if, for any rule that names it, all of the rule's ports have the given values."""

    def __init__(self, filters: Sequence[Mapping[str, Any]]) -> None:
        self._rules = filters

    async def get_targets(self, job: Job, targets: Sequence[Target]) -> Sequence[Target]:
        return [target for target in targets if any(_applies(rule, job, target) for rule in self._rules)]


def _applies(rule: Mapping[str, Any], job: Job, target: Target) -> bool:
    named = rule["target"]
    if named["deployment"] != target.deployment or named.get("service", target.service) != target.service:
        return False
    return all(_matches(job, condition["port"], condition["match"]) for condition in rule["job"])


def _matches(job: Job, port: str, text: str) -> bool:
    if port not in job.inputs:
        raise ConfigError(f"a matching filter names '{port}', which is not an input", hint=suggest(port, job.inputs))
    value = job.inputs[port]
    if isinstance(value, (list, dict)):
        raise ConfigError(f"a matching filter names '{port}', which is not a string, number or boolean")
    return value == text if isinstance(value, str) else json.dumps(value) == text.lower()
