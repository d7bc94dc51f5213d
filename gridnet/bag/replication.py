"""Work queue with replication: which task each idle worker is given. Dask does the running."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from gridnet.engine.cluster import Cluster, Server
from gridnet.engine.errors import WorkerLostError
from gridnet.errors import SettingsError

T = TypeVar("T")

# One try at a task. It calls its second argument once it has won, which kills the other tries.
Attempt = Callable[[Server, Callable[[], None]], Awaitable[T]]

TICK = 0.1  # how often the loads are looked at, and how long a task runs before it is replicated
LOAD_MEMORY = 60.0  # how long a task of ours shows in a load average


@dataclass(frozen=True)
class Policy:
    replicas: int = 3  # copies of a repeatable task that may run at once
    restarts: int = 2  # times that a task starts again after losing its worker
    max_load: float = 0.9  # per core, of other programs; above it a host is busy

    def __post_init__(self) -> None:
        if not (self.replicas >= 1 and self.restarts >= 0 and self.max_load >= 0):
            raise SettingsError("replicas must be at least 1, and restarts and max_load at least 0")


@dataclass
class Statistics:
    replicas: int = 0  # extra copies started
    restarts: int = 0
    useful_seconds: float = 0.0  # of workers, on the copies that decided their task
    wasted_seconds: float = 0.0  # on copies that were killed or lost


@dataclass(eq=False)
class _Ticket:
    attempt: Attempt[Any]
    requires: dict[str, str]
    repeatable: bool
    outcome: asyncio.Future[Any] = field(default_factory=asyncio.Future)
    copies: dict[Server, asyncio.Future[Any]] = field(default_factory=dict)  # oldest first
    winner: Server | None = None
    error: BaseException | None = None
    losses: int = 0
    started: float = 0.0

    def declare_winner(self, server: Server) -> None:
        self.winner = server
        for other in self.copies.keys() - {server}:
            self.copies[other].cancel()


class WorkQueue:
    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self.statistics = Statistics()
        self._cluster = cluster
        self._policy = policy
        self._waiting: dict[frozenset[tuple[str, str]], deque[_Ticket]] = {}  # by what they require
        self._running: dict[Server, _Ticket] = {}
        self._last_used: dict[Server, float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._changed = False
        cluster.watchers.append(self._note_change)

    async def run(self, attempt: Attempt[T], requires: Mapping[str, str], repeatable: bool) -> T:
        """Return what the first successful attempt does. It fails only once no copy is left running."""
        self._cluster.check_possible(requires)
        ticket = _Ticket(attempt, dict(requires), repeatable)
        self._line_of(ticket).append(ticket)
        self._note_change()
        try:
            result: T = await ticket.outcome
            return result
        finally:
            for copy in ticket.copies.values():
                copy.cancel()

    def _line_of(self, ticket: _Ticket) -> deque[_Ticket]:
        return self._waiting.setdefault(frozenset(ticket.requires.items()), deque())

    def _note_change(self) -> None:
        if not self._changed:
            self._changed = True
            self._cluster.loop.call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._changed = False
        # The choosiest tasks go first, or others would take the only workers that suit them.
        for needs in sorted(self._waiting, key=len, reverse=True):
            self._serve(self._waiting[needs], dict(needs))
            if not self._waiting[needs]:
                del self._waiting[needs]
        self._replicate()
        if (self._waiting or self._running) and not self._timer:
            self._timer = self._cluster.loop.call_later(TICK, self._tick)

    def _tick(self) -> None:
        self._timer = None
        self._dispatch()

    def _serve(self, line: deque[_Ticket], requires: dict[str, str]) -> None:
        if not (servers := self._suitable(requires)):
            self._cluster.note_absence(requires)
        idle = deque(server for server in servers if server not in self._running)
        while line and (idle or line[0].outcome.cancelled()):
            if not (ticket := line.popleft()).outcome.cancelled():
                ticket.started = time.monotonic()
                self._start(ticket, idle.popleft())
        if line:  # a replica gives way to a task that hasn't started
            for server in servers:
                ticket = self._running[server]
                if not ticket.winner and server is not next(iter(ticket.copies)):
                    ticket.copies[server].cancel()
                    break

    def _replicate(self) -> None:
        ripe = time.monotonic() - TICK
        free = set(self._cluster.servers.values()) - self._running.keys()
        for count in range(1, min(self._policy.replicas, len(self._cluster.servers))):
            for ticket in dict.fromkeys(self._running.values()):
                if not free:
                    return
                undecided = not (ticket.winner or ticket.error or ticket.outcome.done())
                if ticket.repeatable and undecided and len(ticket.copies) == count and ticket.started < ripe:
                    if idle := [each for each in self._suitable(ticket.requires) if each in free]:
                        self.statistics.replicas += 1
                        used = {server.host for server in ticket.copies}
                        free.remove(chosen := min(idle, key=lambda server: server.host in used))
                        self._start(ticket, chosen)

    def _suitable(self, requires: dict[str, str]) -> list[Server]:
        """Those on calm hosts, calmest first. When every host is busy, a busy one is better than none."""
        recently = time.monotonic() - LOAD_MEMORY
        self._last_used = {server: when for server, when in self._last_used.items() if when > recently}
        ours = Counter(server.host for server in self._last_used.keys() | self._running.keys())
        servers, loads = self._cluster.offering(requires), {}
        for server in servers:
            load, cores = self._cluster.scheduler.workers[server.address].metrics["load"]
            loads[server.host] = (load - ours[server.host]) / cores
        calm = [server for server in servers if loads[server.host] <= self._policy.max_load]
        return sorted(calm or servers, key=lambda server: loads[server.host])

    def _start(self, ticket: _Ticket, server: Server) -> None:
        self._running[server] = ticket
        copy = asyncio.ensure_future(ticket.attempt(server, partial(ticket.declare_winner, server)))
        ticket.copies[server] = copy
        copy.add_done_callback(partial(self._finish, ticket, server, time.monotonic()))

    def _finish(self, ticket: _Ticket, server: Server, started: float, copy: asyncio.Future[Any]) -> None:
        del self._running[server], ticket.copies[server]
        self._last_used[server] = now = time.monotonic()
        error = None if copy.cancelled() else copy.exception()
        if copy.cancelled() or isinstance(error, WorkerLostError):
            self.statistics.wasted_seconds += now - started
        else:
            self.statistics.useful_seconds += now - started
        if not ticket.outcome.done():
            self._decide(ticket, server, copy, error)
        self._note_change()

    def _decide(
        self, ticket: _Ticket, server: Server, copy: asyncio.Future[Any], error: BaseException | None
    ) -> None:
        if not (error or copy.cancelled()):
            ticket.outcome.set_result(copy.result())
            return
        if server is ticket.winner:
            ticket.winner = ticket.error = None  # the others' failures were not the task's
        if isinstance(error, WorkerLostError):
            ticket.losses += 1
        if error and (not isinstance(error, WorkerLostError) or ticket.losses > self._policy.restarts):
            ticket.error = ticket.error or error
        if ticket.copies:
            return
        if ticket.error:
            ticket.outcome.set_exception(ticket.error)
        else:
            self.statistics.restarts += 1
            self._line_of(ticket).appendleft(ticket)
