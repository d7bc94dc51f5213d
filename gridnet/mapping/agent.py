"""From described calls to Dask tasks that are tied to their servers. For the cluster's loop only."""

import asyncio
import itertools
import time
from collections.abc import Sequence
from typing import Any

from distributed import KilledWorker

from gridnet.engine.cluster import Cluster, Server
from gridnet.engine.errors import WorkerLostError
from gridnet.mapping.heuristic import HOME, Problem, Slot, Stored, Work
from gridnet.mapping.plan import Plan, Step
from gridnet.mapping.remote import Call, Remote, perform
from gridnet.mapping.survey import Survey

PATROL = 0.25  # seconds


class Agent:
    def __init__(self, cluster: Cluster, survey: Survey) -> None:
        self._cluster = cluster
        self._survey = survey
        self._due: dict[Server, float] = {}  # when each should have ended all that it was given
        self._last: dict[Server, Any] = {}  # and the state of the last of those
        self._requires: dict[Any, dict[str, str]] = {}  # by Dask's key
        self._places = itertools.count()
        self._turn = asyncio.Lock()
        cluster.loop.call_soon_threadsafe(self._patrol)

    async def plan(self, calls: Sequence[Remote], start: bool) -> Plan:
        async with self._turn:
            servers, problem = await self._describe(calls)
            slots = await asyncio.to_thread(problem.solve) if len(calls) > 1 else problem.lay_out([0])
            if start:
                self._start(calls, servers, slots)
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

    async def fetch(self, remote: Remote) -> tuple[Any, Exception | None]:
        assert remote.dask is not None
        try:
            return await remote.dask, None
        except KilledWorker:
            return None, WorkerLostError(
                f"{remote.task.name}, or a task that it needs, keeps losing its worker"
            )
        except Exception as error:
            return None, error

    async def watch(self, calls: list[Remote]) -> None:
        """Hold each call until it ends, as Dask would cancel one whose result is dropped."""
        calls.sort(key=lambda call: -call.due)
        while calls:
            await calls[-1].dask._state.wait()
            calls.pop()

    async def _describe(self, calls: Sequence[Remote]) -> tuple[list[Server], Problem]:
        tasks = {call.task for call in calls}
        while True:
            for task in tasks:
                await self._cluster.wait_for_worker(task.requires)
            servers = list(self._cluster.servers.values())
            due = {server: self._due[server] for server in servers if self._is_busy(server)}
            speeds = await self._survey.speeds(servers, due)
            links = await self._survey.links(servers, due)
            able = {
                task: [n for n, server in enumerate(servers) if server.member.has(task.requires)]
                for task in tasks
            }
            if all(able.values()) and not any(server.gone.done() for server in servers):
                break
        now = time.monotonic()
        places: dict[Server | None, int] = {server: place for place, server in enumerate(servers)}
        numbers = {call: number for number, call in enumerate(calls)}
        works = []
        for call in calls:
            needs = [numbers[need] for need in call.needs if need in numbers]
            stored = [
                Stored(
                    places.get(need.server, HOME), self._size(need), 0.0 if need.done() else need.due - now
                )
                for need in call.needs
                if need not in numbers
            ]
            works.append(Work(call.cost, call.nbytes, able[call.task], needs, len(call.call.pickled), stored))
        # A server that is later than the model says is taken to need as long again as it is late.
        free_at = [abs(due.get(server, now) - now) for server in servers]
        return servers, Problem(works, speeds, free_at, links)

    def _is_busy(self, server: Server) -> bool:
        return server in self._last and self._last[server].status == "pending"

    def _size(self, remote: Remote) -> int:
        state = remote.dask is not None and self._cluster.scheduler.tasks.get(remote.dask.key)
        return state.get_nbytes() if state and state.state == "memory" else remote.nbytes

    def _start(self, calls: Sequence[Remote], servers: Sequence[Server], slots: Sequence[Slot]) -> None:
        now = time.monotonic()
        for call, slot in sorted(zip(calls, slots, strict=True), key=lambda pair: pair[1].start):
            call.server, call.due = servers[slot.server], now + slot.end
            inputs = [need.dask for need in call.needs]
            call.dask = self._cluster.submit(
                call.server, perform, call.call, *inputs, priority=-next(self._places)
            )
            self._requires[call.dask.key] = call.task.requires
            call.call, call.needs = Call(b""), []  # or a chain of results could never be freed
            self._due[call.server], self._last[call.server] = call.due, call.dask._state

    def _patrol(self) -> None:
        """By the clock, as a task may still be on its way to the scheduler when its server goes."""
        self._cluster.loop.call_later(PATROL, self._patrol)
        if self._cluster.scheduler.unrunnable:
            self._rehouse()

    def _rehouse(self) -> None:
        """Let Dask redo, on any worker that may, what was planned or stored on one that is gone."""
        scheduler = self._cluster.scheduler
        for key, state in scheduler.tasks.items():
            if key in self._requires and self._cluster.servers.keys().isdisjoint(
                state.worker_restrictions or ()
            ):
                if others := self._cluster.offering(self._requires[key]):
                    scheduler.set_restrictions({key: [server.address for server in others]})
                elif state.state == "no-worker":
                    self._cluster.note_absence(self._requires[key])
        for worker in scheduler.running:
            scheduler.transitions(scheduler.bulk_schedule_unrunnable_after_adding_worker(worker), "rehouse")
