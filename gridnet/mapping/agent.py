"""From described calls to Dask tasks that are tied to their servers. For the cluster's loop only."""

import asyncio
import itertools
import time
from collections.abc import Collection, Sequence
from typing import Any

from distributed import KilledWorker

from gridnet.engine.cluster import Cluster, Server
from gridnet.engine.errors import WorkerLostError
from gridnet.mapping.heuristic import HOME, Problem, Slot, Stored, Work
from gridnet.mapping.plan import Plan, Step
from gridnet.mapping.recovery import Recovery
from gridnet.mapping.remote import Call, Remote, perform
from gridnet.mapping.result import Result
from gridnet.mapping.survey import Survey
from gridnet.mapping.task import Task


class Agent:
    def __init__(self, cluster: Cluster, survey: Survey) -> None:
        self._cluster = cluster
        self._survey = survey
        self._recovery = Recovery(cluster)
        self._due: dict[Server, dict[str, float]] = {}  # when each of its unfinished calls should end, by key
        self._places = itertools.count()
        self._turn = asyncio.Lock()
        self._patrol = asyncio.run_coroutine_threadsafe(self._recovery.patrol(self._turn), cluster.loop)

    async def plan(self, calls: Sequence[Remote], start: bool) -> Plan:
        tasks = {call.task for call in calls}
        while True:
            for task in tasks:  # before our turn, so that other calls can pass
                await self._cluster.wait_for_worker(task.requires)
            async with self._turn:
                if described := await self._describe(calls, tasks):
                    servers, problem = described
                    slots = await asyncio.to_thread(problem.solve) if len(calls) > 1 else problem.lay_out([0])
                    if start:
                        self._start(calls, servers, slots)
                    break
        steps = []
        for number, (call, work, slot) in enumerate(zip(calls, problem.tasks, slots, strict=True), 1):
            member, speed, needs = servers[slot.server].member, problem.speeds[slot.server], work.needs
            steps.append(
                Step(
                    number,
                    call.task.name,
                    member.name,
                    member.site,
                    speed,
                    slot.start,
                    slot.end,
                    tuple(need + 1 for need in needs),
                )
            )
        return Plan(tuple(steps), problem.seconds(slots))

    async def fetch(self, remote: Remote) -> tuple[Result | None, Exception | None]:
        assert remote.dask is not None
        try:
            return await remote.dask, None
        except KilledWorker:
            return None, WorkerLostError(
                f"{remote.task.name}, or a task that it needs, keeps losing its worker"
            )
        except Exception as error:
            return None, error

    def hold(self, call: Remote) -> asyncio.Task[None]:
        """Keep a started call until it ends, as Dask would cancel one whose result is dropped."""

        async def hold(server: Server, future: Any) -> None:
            await future._state.wait()
            del self._due[server][future.key]
            if not self._due[server]:
                del self._due[server]

        assert call.server
        return asyncio.create_task(hold(call.server, call.dask))

    async def watch(self, holds: Sequence[asyncio.Task[None]]) -> None:
        await asyncio.gather(*holds)

    async def _describe(
        self, calls: Sequence[Remote], tasks: Collection[Task]
    ) -> tuple[list[Server], Problem] | None:
        """None if a server has gone meanwhile."""
        present = list(self._cluster.servers.values())
        busy = set(filter(self._is_busy, present))
        speeds = await self._survey.speeds(present, busy)
        servers = list(speeds)
        links = await self._survey.links(servers, busy)
        if any(server.gone.done() for server in present):
            return None
        able = {
            task: [n for n, server in enumerate(servers) if server.member.has(task.requires)]
            for task in tasks
        }
        for task in tasks:
            if not able[task]:
                self._survey.explain_absence(task)
                return None
        now = time.monotonic()
        places = {server.address: place for place, server in enumerate(servers)}
        numbers = {call: number for number, call in enumerate(calls)}
        works = []
        for call in calls:
            needs = [numbers[need] for need in call.needs if need in numbers]
            stored = [self._stored(need, places, now) for need in call.needs if need not in numbers]
            works.append(Work(call.cost, call.nbytes, able[call.task], needs, len(call.call.pickled), stored))
        # A server that is later than the model says is taken to need as long again as it is late.
        free_at = [abs(self._last_due(server, now) - now) for server in servers]
        return servers, Problem(works, list(speeds.values()), free_at, links)

    def _is_busy(self, server: Server) -> bool:
        """Also with what a lost server left to it."""
        return server in self._due or bool(self._cluster.scheduler.workers[server.address].processing)

    def _last_due(self, server: Server, now: float) -> float:
        return next(reversed(self._due.get(server, {}).values()), now)

    def _stored(self, remote: Remote, places: dict[str, int], now: float) -> Stored:
        state = remote.dask is not None and self._cluster.scheduler.tasks.get(remote.dask.key)
        holders: list[Any] = [remote.server]
        if state:
            holders = [state.processing_on, *holders, *(state.who_has or ())]
        place = next((places[each.address] for each in holders if each and each.address in places), HOME)
        size = state.get_nbytes() if state and state.state == "memory" else remote.nbytes
        return Stored(place, size, 0.0 if remote.done() else remote.due - now)

    def _start(self, calls: Sequence[Remote], servers: Sequence[Server], slots: Sequence[Slot]) -> None:
        now = time.monotonic()
        for call, slot in sorted(zip(calls, slots, strict=True), key=lambda pair: pair[1].start):
            call.server, call.due = servers[slot.server], now + slot.end
            inputs = [need.dask for need in call.needs]
            call.dask = self._cluster.submit(
                call.server, perform, call.call, *inputs, priority=-next(self._places)
            )
            self._recovery.requires[call.dask.key] = call.task.requires
            call.call, call.needs = Call("", b""), []  # or a chain of results could never be freed
            self._due.setdefault(call.server, {})[call.dask.key] = call.due
