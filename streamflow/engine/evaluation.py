"""Evaluating a workflow: each step is a coroutine that waits for its sources and asks for its jobs."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from streamflow.core.errors import DocumentError, StreamFlowError
from streamflow.core.values import Memo
from streamflow.cwl.inputs import load_step_input, settle
from streamflow.cwl.model import Loop, StepInput, Workflow
from streamflow.data.artifacts import Superseded
from streamflow.engine.context import Context
from streamflow.engine.intermediates import Consumers
from streamflow.engine.jobs import Jobs
from streamflow.engine.links import Scatter, follow
from streamflow.engine.plan import Node
from streamflow.engine.scheduler import Halted

T = TypeVar("T")
Values = dict[str, Any]

_REPLAY_SECONDS_PER_JOB = 2e-4


class Call(NamedTuple):
    """Which call of a process this is."""

    name: str
    indices: tuple[int, ...] = ()
    twins: tuple[int, ...] = ()


class Evaluator:
    def __init__(self, context: Context, jobs: Jobs) -> None:
        self._context = context
        self._jobs = jobs
        self._marks: Memo[list[str]] = Memo()
        self.finished_outputs: Values = {}
        """Those of the workflow's outputs that were made before it failed."""

    async def run(self, root: Node, inputs: Values, finish: Callable[[Values], Awaitable[T]]) -> T | None:
        """Evaluate, then `finish` with the outputs. None if a job failed.

        When a lost output is made again with other bytes, both start over. Jobs that the new version does not
        touch are found finished or still running, and the rest run on it: so two versions are never mixed.
        """
        jobs = self._jobs

        async def evaluate() -> T | None:
            outputs = await self._guarded(root, "/", self._process(root, inputs, Call("")))
            return None if outputs is None else await self._guarded(root, "/", finish(outputs))

        while True:
            jobs.evaluation += 1
            jobs.stale.clear()
            for leaf in root.leaves:
                self._context.tally.add(leaf.path, "expected", 1 - self._context.tally.counts[leaf.path]["expected"])
            evaluation, stale = asyncio.create_task(evaluate()), asyncio.create_task(jobs.stale.wait())
            try:
                await asyncio.wait([evaluation, stale], return_when=asyncio.FIRST_COMPLETED)
                # Losses come in waves, and starting over has a cost for each job: gather some before paying it.
                await asyncio.wait([evaluation], timeout=len(jobs.all) * _REPLAY_SECONDS_PER_JOB)
            finally:
                evaluation.cancel()
                stale.cancel()
                await asyncio.wait([evaluation, stale])
            result = None if evaluation.cancelled() else evaluation.result()
            if not jobs.stale.is_set():
                return result
            if self._context.scheduler.closed:
                return None

    async def _guarded(self, node: Node, name: str, work: Awaitable[T]) -> T | None:
        """The result of `work`, or None if there will be none."""
        try:
            return await work
        except Halted:
            pass
        except Superseded:
            self._jobs.stale.set()
        except StreamFlowError as error:
            if isinstance(error, DocumentError) and error.source in (None, node.parent and node.parent.source):
                error.source = node.locate()
            self._context.fail(error, str(error) if name == "/" else f"Step {name} failed: {error}")
        return None

    async def _process(self, node: Node, inputs: Values, call: Call) -> Values:
        workflow = node.process
        if not isinstance(workflow, Workflow):
            return await self._jobs.run(node, call.name or "/", call.indices, call.twins, inputs)
        ports = dict(inputs)
        steps: dict[str, asyncio.Task[bool]] = {}
        consumers = self._jobs.intermediates and Consumers(self._jobs.intermediates, workflow, inputs)

        async def run_step(child: Node) -> bool:
            step = child.step
            assert step
            for name in child.upstream:
                if not await steps[name]:
                    self._count(child, "blocked", self._context.options.dry_run)
                    return False
            own = call._replace(name=f"{call.name}/{step.name}")
            outputs = await self._guarded(child, own.name, self._step(child, ports, own))
            if outputs is None:
                return False
            ports.update({f"{step.name}/{name}": value for name, value in outputs.items()})
            if consumers:
                await consumers.step_succeeded(step, outputs)
            return True

        async with asyncio.TaskGroup() as group:
            for child in node.children:
                assert child.step
                steps[child.step.name] = group.create_task(run_step(child))
        if not all(task.result() for task in steps.values()):
            if node.parent is None:
                ready = {name: link for name, link in workflow.links.items() if set(link.sources) <= ports.keys()}
                self.finished_outputs = {name: [ports[s] for s in link.sources] for name, link in ready.items()}
            raise Halted
        outputs = {name: follow(link, ports, name) for name, link in workflow.links.items()}
        return node.signature.check_outputs(outputs, inputs)

    async def _step(self, node: Node, ports: Mapping[str, Any], call: Call) -> Values:
        assert node.step
        values = await self._gather(node.step.inputs, ports)
        return await (self._scatter(node, values, call) if node.step.scatter else self._call(node, values, call))

    async def _gather(self, inputs: Sequence[StepInput], ports: Mapping[str, Any]) -> Values:
        values = {}
        for entry in inputs:
            value = follow(entry.link, ports, entry.name)
            defaulted = value is None and entry.default is not None
            if defaulted or entry.load_contents or entry.load_listing:
                value = await load_step_input(entry.default if defaulted else value, entry, self._context.data)
            values[entry.name] = value
        return values

    async def _compute(self, node: Node, inputs: Sequence[StepInput], values: Values, visible: Values) -> Values:
        """`values` after each `valueFrom`, which sees `visible` as its inputs."""
        computed = {}
        for entry in inputs:
            if entry.value_from is not None:
                value = node.expressions.evaluate(entry.value_from, visible, values[entry.name])
                computed[entry.name] = await settle(value, self._context.data, (node.parent or node.process).base)
        return values | computed if computed else values

    async def _call(self, node: Node, values: Values, call: Call) -> Values:
        step = node.step
        assert step
        if self._context.scheduler.closed:
            raise Halted
        values = await self._compute(node, step.inputs, values, values)
        if step.loop:
            return await self._loop(node, step.loop, values, call)
        if step.when is not None and not _holds(node, "when", step.when, values):
            self._count(node, "expected", -1)
            return dict.fromkeys(step.outputs)
        return await self._invoke(node, values, call)

    async def _invoke(self, node: Node, values: Values, call: Call) -> Values:
        assert node.step
        outputs = await self._process(node, await node.signature.bind(values, self._context.data, discover=False), call)
        return {name: outputs.get(name) for name in node.step.outputs}

    async def _loop(self, node: Node, loop: Loop, values: Values, call: Call) -> Values:
        assert node.step
        rounds: list[Values] = []
        self._count(node, "expected", -1)
        while _holds(node, "loopWhen", loop.when, values):
            await asyncio.sleep(0)  # Rounds that are already done never wait.
            if self._context.scheduler.closed:
                raise Halted
            self._count(node, "expected", 1)
            # A round's number is part of its jobs' keys, since one that is repeated until it converges may be random.
            index = len(rounds)
            own = Call(f"{call.name}/{index}", (*call.indices, index), (*call.twins, index))
            rounds.append(await self._invoke(node, values, own))
            values = values | await self._compute(
                node, loop.inputs, await self._gather(loop.inputs, rounds[-1]), values
            )
        if loop.keeps_all:
            return {name: [outputs[name] for outputs in rounds] for name in node.step.outputs}
        return rounds[-1] if rounds else dict.fromkeys(node.step.outputs)

    async def _scatter(self, node: Node, values: Values, call: Call) -> Values:
        """Calls are begun only as far as there is room for them, so the width of a scatter costs little memory."""
        assert node.step
        scheduler = self._context.scheduler
        scatter = Scatter(node.step, values, self._marks)
        self._count(node, "expected", scatter.size - 1)
        calls = scatter.calls()
        columns: dict[str, list[Any]] = {name: [None] * scatter.size for name in node.step.outputs}
        workers = begun = succeeded = 0

        async def work() -> None:
            nonlocal begun, succeeded
            for index, twin, element in calls:
                begun += 1
                own = Call(f"{call.name}/{index}", (*call.indices, index), (*call.twins, twin))
                outputs = await self._guarded(node, own.name, self._call(node, element, own))
                if outputs is not None:
                    succeeded += 1
                    for name, column in columns.items():
                        column[index] = outputs[name]
                elif scheduler.closed:
                    return
                if index % 256 == 255:
                    await asyncio.sleep(0)  # Calls that are skipped or already done never wait, and would hog the loop.

        def widen() -> None:
            nonlocal workers
            # More than there are slots, so that a job is ready whenever one frees and a queue can fill an array.
            for _ in range(min(2 * scheduler.slots + 16 - workers, scatter.size - begun)):
                workers += 1
                tasks.append(asyncio.create_task(work()))

        tasks: list[asyncio.Task[None]] = []
        scheduler.on_growth.add(widen)
        try:
            widen()
            for task in tasks:  # The list grows when more locations come up.
                await task
        finally:
            scheduler.on_growth.discard(widen)
            for task in tasks:
                task.cancel()
        if succeeded < scatter.size:
            raise Halted
        return {name: scatter.shape(column) for name, column in columns.items()}

    def _count(self, node: Node, name: str, count: int) -> None:
        for leaf in node.leaves if count else ():
            self._context.tally.add(leaf.path, name, count)


def _holds(node: Node, field: str, condition: str, values: Values) -> bool:
    answer = node.expressions.evaluate(condition, values)
    if not isinstance(answer, bool):
        raise DocumentError(f"'{field}' must give true or false, and gave {answer!r}")
    return answer
