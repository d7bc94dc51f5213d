"""Calls on a pool's workers, mapped one by one or as groups."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Self

from gridnet.engine.session import Session
from gridnet.mapping import sensors
from gridnet.mapping.agent import Agent
from gridnet.mapping.errors import MappingError
from gridnet.mapping.plan import Plan
from gridnet.mapping.remote import Remote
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
        self._lock = threading.Lock()

    @property
    def plan(self) -> Plan:
        """How the calls that wait would be mapped now; or if none does, how the last ones were."""
        if self._described:
            return self._session.call(self._agent.plan(self._described, start=False))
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
            self._described.append(remote)
        return remote

    def start(self) -> None:
        """Map and start the calls that have been described so far."""
        with self._lock:
            calls, self._described = self._described, []
            try:
                if calls:
                    self.plans.append(self._session.call(self._agent.plan(calls, start=True)))
            except BaseException:
                _abandon(calls)
                raise
        if calls:
            self._session.start(self._agent.watch(calls))

    def fetch(self, remote: Remote) -> Future[Any]:
        if self._session.ended:
            raise MappingError(
                f"the result of {remote.task.name} went with its mapper: fetch it before closing"
            )
        return self._session.start(self._agent.fetch(remote))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind:
            _abandon(self._described)
            self._described = []
        self.start()


def _abandon(calls: list[Remote]) -> None:
    for call in calls:
        call.abandoned = True
