"""Hands out room on locations, and keeps jobs away from those that are down."""

from __future__ import annotations

import asyncio
import heapq
import itertools
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from streamflow.core import plugins
from streamflow.core.command import Resources
from streamflow.core.deployment import Location, Target
from streamflow.core.errors import LocationError, RefusedError, StreamFlowError
from streamflow.core.tasks import Background
from streamflow.deployment.manager import Deployments
from streamflow.engine.capacity import Need, Pool, Room, need_of
from streamflow.engine.policies import DataLocalityPolicy

logger = logging.getLogger("streamflow")

_PATIENCE = 15
"""Seconds that a job waits for a location that is down before that costs it a retry. It doubles up to four times."""
_LONGEST_PROBE_GAP = 10


class Halted(Exception):
    """There will be no value here: a job failed, which has been reported, or the run is stopping."""


class Lease(NamedTuple):
    pool: Pool
    locations: list[Location]
    need: Need


@dataclass(slots=True, eq=False)
class Request:
    job: str
    step: str
    targets: Sequence[Target]
    resources: Resources
    priority: tuple[int, ...]
    """Lowest first. With the scatter indices, a chain that has begun is finished before another begins."""
    input_bytes: Callable[[], Mapping[str, int]]
    retries: int = 0


@dataclass(slots=True, eq=False)
class _Waiter:
    request: Request
    options: list[tuple[Pool, Need]]
    future: asyncio.Future[Lease]
    since: float


class Scheduler:
    def __init__(self, deployments: Deployments) -> None:
        self.slots = 0
        """How many one-core jobs the locations started so far can run at once."""
        self.on_growth: set[Callable[[], None]] = set()
        self.closed = False
        self._deployments = deployments
        self._background = Background()
        self._rooms: dict[str, Room] = {}
        self._pools: dict[Target, Pool] = {}
        self._failed_starts: dict[str, tuple[LocationError, float]] = {}
        self._needs: dict[tuple[Pool, Need, bool], Need | None] = {}
        self._clamped: set[str] = set()
        # One queue for each shape of request, so that freed room is offered to one job of each shape, not to all.
        self._queues: dict[frozenset[tuple[Pool, Need]], list[tuple[tuple[int, ...], int, _Waiter]]] = {}
        self._serial = itertools.count()

    async def acquire(self, request: Request) -> Lease:
        """Room on the first of the request's targets that has any."""
        options: list[tuple[Pool, Need]] = []
        error: StreamFlowError | None = None
        for target in request.targets:
            if self.closed:
                raise Halted
            known_down = target.deployment in self._failed_starts
            try:
                pool = self._pools.get(target) or await self._start(target, wait=len(request.targets) == 1)
            except LocationError as failure:
                if not known_down:
                    raise
                error = failure
                continue
            if need := self._need(pool, request):
                options.append((pool, need))
                if not self.closed and (lease := self._grant(request, options)):
                    return lease
            else:
                error = error or _too_large(request, pool)
        if self.closed:
            raise Halted
        if not options:
            assert error
            if isinstance(error, LocationError) and len(request.targets) > 1:
                await asyncio.sleep(_PATIENCE)
            raise error
        return await self._wait(request, options)

    async def check_fit(self, step: str, target: Target, resources: Resources) -> None:
        """Raise now what `acquire` would raise for a job that is too large."""
        pool = self._pools.get(target) or await self._start(target, wait=True)
        request = Request(step, step, [target], resources, (), dict)
        if not self._need(pool, request):
            error = _too_large(request, pool)
            raise RefusedError(f"step {step} cannot run: {error.message}", hint=error.hint)

    async def _start(self, target: Target, *, wait: bool) -> Pool:
        """After a failed start, another is not tried for a while: a job with no other target waits that out."""
        loop = asyncio.get_running_loop()
        if failed := self._failed_starts.get(target.deployment):
            if not wait and loop.time() < failed[1]:
                raise failed[0]
            await asyncio.sleep(failed[1] - loop.time())
        try:
            locations = await self._deployments.locations(target)
        except LocationError as error:
            self._failed_starts[target.deployment] = error, loop.time() + _PATIENCE
            raise
        self._failed_starts.pop(target.deployment, None)
        if target not in self._pools:
            for location in locations:
                if location.name not in self._rooms:
                    self._rooms[location.name] = Room(location)
                    self.slots += self._rooms[location.name].slots
            chosen = self._deployments.settings[target.deployment].scheduling_policy
            policy = plugins.load("scheduling_policies", chosen.type)(**chosen.config) if chosen else None
            rooms = {location: self._rooms[location.name] for location in locations}
            self._pools[target] = Pool(target, rooms, policy or DataLocalityPolicy())
            for grow in list(self.on_growth):
                grow()
        return self._pools[target]

    def _need(self, pool: Pool, request: Request) -> Need | None:
        """What the job would take there. None if it can never fit."""
        resources = request.resources
        wanted = need_of(resources)
        key = (pool, wanted, resources.required)
        if key not in self._needs:
            need = pool.clamp(wanted)
            short = (resources.cores is not None and need.millicores < wanted.millicores) or (
                resources.memory is not None and need.memory < wanted.memory
            )
            self._needs[key] = None if short and resources.required else need
            if short and not resources.required and request.step not in self._clamped:
                self._clamped.add(request.step)
                logger.warning("%s hints at %s; on %s it gets %s.", request.step, wanted, pool.target.deployment, need)
        return self._needs[key]

    def _grant(self, request: Request, options: Sequence[tuple[Pool, Need]]) -> Lease | None:
        for pool, need in options:
            if pool.open and (locations := pool.choose(request.job, need, request.input_bytes)):
                return self._take(Lease(pool, locations, need))
        return None

    def _take(self, lease: Lease) -> Lease:
        for location in lease.locations:
            lease.pool.rooms[location].change(lease.need, -1)
        return lease

    async def reclaim(self, request: Request, target: Target, name: str) -> Lease | None:
        """Count a job that is already running on the named location, room or no room. None if that is down."""
        if target.deployment in self._failed_starts:
            return None
        pool = self._pools.get(target) or await self._start(target, wait=False)
        found = [location for location, room in pool.rooms.items() if location.name == name and not room.down]
        return self._take(Lease(pool, found, pool.clamp(need_of(request.resources)))) if found else None

    async def _wait(self, request: Request, options: list[tuple[Pool, Need]]) -> Lease:
        loop = asyncio.get_running_loop()
        waiter = _Waiter(request, options, loop.create_future(), loop.time())
        heapq.heappush(self._queues.setdefault(frozenset(options), []), (request.priority, next(self._serial), waiter))
        try:
            return await waiter.future
        except asyncio.CancelledError:
            if waiter.future.done() and not waiter.future.cancelled() and not waiter.future.exception():
                self.release(waiter.future.result())
            raise

    def release(self, lease: Lease) -> None:
        for location in lease.locations:
            lease.pool.rooms[location].change(lease.need, 1)
        self._dispatch()

    def _dispatch(self) -> None:
        queues = list(self._queues.items())
        while queues:
            shape, queue = entry = min(queues, key=lambda entry: entry[1][0])
            waiter = queue[0][2]
            if not waiter.future.done():
                if not (lease := self._grant(waiter.request, waiter.options)):
                    queues.remove(entry)
                    continue
                waiter.future.set_result(lease)
            heapq.heappop(queue)
            if not queue:
                del self._queues[shape]
                queues.remove(entry)

    def _waiters(self) -> list[_Waiter]:
        return [waiter for queue in self._queues.values() for _, _, waiter in queue if not waiter.future.done()]

    def suspect(self, location: Location, error: StreamFlowError) -> None:
        """Send nothing more there until it has answered."""
        room = self._rooms[location.name]
        if not room.down:
            room.down = LocationError(f"{location.name} is down: {error.summary}")
            room.down_since = asyncio.get_running_loop().time()
            room.refresh()
            self._background.start(self._revive(location, room))

    async def _revive(self, location: Location, room: Room) -> None:
        gap = 0.1
        while room.down:
            await asyncio.sleep(gap)
            if self.closed:
                return
            try:
                await location.connector.revive(location)
                room.down = None
            except StreamFlowError as error:
                room.down = LocationError(f"{location.name} is down: {error.summary}")
                gap = min(gap * 2, _LONGEST_PROBE_GAP)
                self._expire()
        room.refresh()
        self._dispatch()

    def _expire(self) -> None:
        """Fail the jobs that have waited long enough and have nowhere else to go."""
        now = asyncio.get_running_loop().time()
        outages: dict[tuple[Pool, Need], Room | None] = {}
        for waiter in self._waiters():
            for pool, need in waiter.options:
                if (pool, need) not in outages:
                    rooms = pool.could_fit(need)
                    down = [room for room in rooms if room.down]
                    outages[pool, need] = down[0] if len(rooms) - len(down) < pool.target.locations else None
            blocked = [outages[option] for option in waiter.options]
            if all(blocked) and (room := blocked[0]) and room.down:
                since = waiter.since if waiter.request.retries else room.down_since
                if now >= since + _PATIENCE * min(2**waiter.request.retries, 4):
                    waiter.future.set_exception(LocationError(room.down.message))

    def close(self) -> None:
        """Start nothing more."""
        self.closed = True
        for waiter in self._waiters():
            waiter.future.set_exception(Halted())
        self._queues.clear()

    async def stop(self) -> None:
        await self._background.cancel()

    def is_idle(self) -> bool:
        """No room is taken: true of every run that has ended."""
        return all((room.millicores, room.memory) == room.size for room in self._rooms.values())


def _too_large(request: Request, pool: Pool) -> RefusedError:
    wanted = need_of(request.resources)
    return RefusedError(
        f"it requires {wanted}, and {pool.target.deployment} can give at most {pool.clamp(wanted)}",
        hint="Bind the step to a larger location, or lower its ResourceRequirement.",
    )
