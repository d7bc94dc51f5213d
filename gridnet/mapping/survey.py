"""The servers' speeds and the links between them, measured and kept fresh. For the cluster's loop only."""

import asyncio
import itertools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from contextlib import AsyncExitStack

from gridnet.engine.cluster import Cluster, Server
from gridnet.engine.errors import WorkerLostError, warn
from gridnet.mapping import sensors
from gridnet.mapping.errors import MappingError
from gridnet.mapping.heuristic import Link
from gridnet.mapping.task import Task
from gridnet.pool import dumps

FEW_HOSTS = 8  # with more, one host's links stand for its site's: all pairs would take too long
LINK_LIFE = 10  # in lives of a speed, as links are dearer to measure
TRIES = 3  # times in a row that a worker may be lost to the benchmark
UNUSABLE = Link(1e6, 1.0)

End = Server | None  # None is home
Route = tuple[Hashable, Hashable, bool]  # from, to, and whether within one host


class Survey:
    def __init__(self, cluster: Cluster, benchmark: Task, refresh: float) -> None:
        self._cluster = cluster
        self._benchmark = dumps(benchmark.function)
        self._cost = benchmark.estimate("cost", (), {})
        self._refresh = refresh
        self._speeds: dict[Server, float | Exception] = {}  # or why it has none
        self._guess = 1.0  # the latest speed of any server, as only the benchmark knows the unit
        self._losses = Counter[Hashable]()  # by host and name, which outlast a restart
        self._links: dict[Route, Link] = {}
        self._measured_at: dict[Server | Route, float] = defaultdict(lambda: -math.inf)
        self._locks: dict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._table: tuple[Sequence[Server], list[list[Link]]] = [], []
        cluster.scheduler.handlers["probe"] = sensors.probe

    async def speeds(self, servers: Sequence[Server], busy: Collection[Server]) -> dict[Server, float]:
        """Of those where the benchmark works. It would have to wait for a busy one, which is not measured."""
        for server in self._speeds.keys() - servers:
            del self._speeds[server], self._measured_at[server]
        due = [
            server
            for server in servers
            if server not in busy and (server not in self._speeds or self._age(server) >= self._refresh)
        ]
        await asyncio.gather(*map(self._measure_speed, due))
        speeds = {server: self._speeds.get(server, self._guess) for server in servers}
        return {server: speed for server, speed in speeds.items() if not isinstance(speed, Exception)}

    def explain_absence(self, task: Task) -> None:
        """Raise if a worker would suit the task, but for the benchmark."""
        for server in self._cluster.offering(task.requires):
            if isinstance(error := self._speeds.get(server), Exception):
                raise MappingError(f"no worker is left for {task.name}: {_failed(server, error)}") from error

    async def links(self, servers: Sequence[Server], busy: Collection[Server]) -> list[list[Link]]:
        """From each server, and last from home, to each. Our own transfers would spoil a new measurement."""
        life = math.inf if busy else LINK_LIFE * self._refresh
        if servers and servers == self._table[0] and all(self._age(route) < life for route in self._links):
            return self._table[1]
        self._table = [], []  # in case we are cancelled halfway
        ends: list[End] = [*servers, None]
        by_host = len({server.host for server in servers}) <= FEW_HOSTS
        routes = {_route(*pair, by_host): pair for pair in itertools.permutations(ends, 2)}
        self._links = {
            route: self._links[route] for route in routes if route in self._links and self._age(route) < life
        }
        await asyncio.gather(
            *(self._measure_link(route, *routes[route]) for route in routes if route not in self._links)
        )
        local = Link(0.0, math.inf)
        self._table = (
            servers,
            [
                [
                    local if source is target else self._links.get(_route(source, target, by_host), UNUSABLE)
                    for target in ends
                ]
                for source in ends
            ],
        )
        return self._table[1]

    def _age(self, subject: Server | Route) -> float:
        return time.monotonic() - self._measured_at[subject]

    async def _measure_speed(self, server: Server) -> None:
        worker = server.host, server.member.name
        speed: float | Exception = WorkerLostError(f"it lost that worker {TRIES} times")
        if self._losses[worker] < TRIES:
            try:
                seconds = await self._cluster.run(server, sensors.time_benchmark, self._benchmark)
                speed = self._guess = self._cost / seconds
            except Exception as error:
                if server.gone.done():
                    self._losses[worker] += 1
                    return
                speed = error
            del self._losses[worker]
        if isinstance(speed, Exception) and not isinstance(self._speeds.get(server), Exception):
            warn(f"a worker is left out: {_failed(server, speed)}")
        self._speeds[server], self._measured_at[server] = speed, time.monotonic()

    async def _measure_link(self, route: Route, source: End, target: End) -> None:
        async with AsyncExitStack() as turn:
            for place in sorted({*route[:2]}, key=repr):  # probes that share an end would halve each other
                await turn.enter_async_context(self._locks[place])
            address = source.address if source else self._cluster.scheduler.address
            if target:
                sensing = self._cluster.ask(target, "sense_link", source=address)
            else:
                sensing = sensors.sense_link(self._cluster.client.rpc, address)
            try:
                self._links[route] = Link(
                    *await (self._cluster.unless_lost(source, sensing) if source else sensing)
                )
            except WorkerLostError:
                return
            except OSError:
                self._links[route] = UNUSABLE
            self._measured_at[route] = time.monotonic()


def _failed(server: Server, error: Exception) -> str:
    return f"the benchmark failed on {server.member.name} with {error!r}"


def _route(source: End, target: End, by_host: bool) -> Route:
    one, other = (end and (end.host if by_host else end.member.site) for end in (source, target))
    return one, other, bool(source and target and source.host == target.host)
