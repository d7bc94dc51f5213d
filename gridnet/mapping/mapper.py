"""Calls on a pool's workers, mapped one by one or as groups."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, Self

from gridnet.engine.session import Session
from gridnet.mapping import sensors
from gridnet.mapping.agent import Agent
from gridnet.mapping.errors import MappingError
from gridnet.mapping.plan import Plan
from gridnet.mapping.remote import Remote, seconds_until
from gridnet.mapping.survey import Survey
from gridnet.mapping.task import Task, as_task


class Mapper:
    """Runs tasks on the workers of `pool`, or without one on `workers` local processes (one per core).

    A worker's speed is the cost of `benchmark` over the seconds that it takes there. Speeds are measured
    again when they are `refresh` seconds old, and links when ten times that.
    """

    def __init__(
        self,
        pool: str | None = None,
        *,
        workers: int | None = None,
        benchmark: Task = sensors.arithmetic,
        refresh: float = 60.0,
    ) -> None:
        if not isinstance(benchmark, Task) or not benchmark.estimate("cost", (), {}):
            raise MappingError("the benchmark needs a cost: mark it with @task(cost=…)")
        self._session = Session(pool, workers, sensors.open_sensors)
        self._agent = Agent(self._session.cluster, Survey(self._session.cluster, benchmark, refresh))

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Run one task where it would end first, and return its value."""
        return self.submit(function, *args, **kwargs).result()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Remote:
        """Start one task where it would end first, and don't wait for it."""
        with self.group() as group:
            return group.submit(function, *args, **kwargs)

    def group(self) -> "Group":
        return Group(self._session, self._agent)

    def close(self) -> None:
        """Wait for the tasks that have started. Results that were not fetched are gone afterwards."""
        self._session.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind:
            self._session.close()
        self.close()


class Group:
    """Collects calls, and at the end of its block maps them together and starts them."""

    def __init__(self, session: Session, agent: Agent) -> None:
        self.plans: list[Plan] = []  # one for each time that it started calls
        self._session = session
        self._agent = agent
        self._described: list[Remote] = []
        self._taken: list[Remote] = []  # from those, by the mapping
        self._mapping: Future[None] | None = None  # one at a time, as later calls may need its results
        self._ended = False
        self._lock = threading.Lock()

    @property
    def plan(self) -> Plan:
        """How the calls that wait would be mapped now; or if none does, how the last ones were."""
        if self._described:
            return self._session.call(self._agent.plan(list(self._described), start=False))
        return self.plans[-1] if self.plans else Plan((), 0.0)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Remote:
        remote = Remote(self, as_task(function), args, kwargs)
        self._session.cluster.check_possible(remote.task.requires)
        for need in remote.needs:
            if need.group._session is not self._session:
                raise MappingError(
                    f"the result of {need.task.name} is on another mapper's workers: pass its .result()"
                )
            if need.group is not self or need.abandoned:
                need.ensure_started()
        with self._lock:
            if self._ended:
                raise MappingError(f"{remote.task.name} comes too late: its group's block has ended")
            self._described.append(remote)
        return remote

    def start(self, deadline: float | None = None) -> None:
        """Map and start the calls that have been described so far. Past the deadline, mapping goes on."""
        try:
            while mapping := self._next_mapping():
                if not wait([mapping], seconds_until(deadline)).done:
                    break
                mapping.result()
        except BaseException:
            self._abandon()
            raise
        if mapping:
            raise TimeoutError("the calls have not been mapped yet")

    def fetch(self, remote: Remote) -> Future[Any]:
        if self._session.ended:
            raise MappingError(
                f"the result of {remote.task.name} went with its mapper: fetch it before closing"
            )
        return self._session.start(self._agent.fetch(remote))

    def __enter__(self) -> Self:
        self._ended = False
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        with self._lock:
            self._ended = True
        if kind:
            self._abandon()
        else:
            self.start()

    def _next_mapping(self) -> Future[None] | None:
        """The one that is under way or has failed, or else a new one if calls wait."""
        with self._lock:
            if self._mapping and self._mapping.done() and self._mapping.exception() is None:
                self._mapping = None
            if not self._mapping and self._described:
                self._taken, self._described = self._described, []
                self._mapping = self._session.start(self._map(self._taken))
            return self._mapping

    async def _map(self, calls: list[Remote]) -> None:
        self.plans.append(await self._agent.plan(calls, start=True))
        self._session.start(self._agent.watch([self._agent.hold(call) for call in calls]))
        calls.clear()  # or their results could not be freed

    def _abandon(self) -> None:
        with self._lock:
            for call in self._taken + self._described:
                call.abandoned = call.dask is None
            if self._mapping:
                self._session.cancel(self._mapping)
            self._taken, self._described, self._mapping = [], [], None
