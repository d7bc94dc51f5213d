"""The caller's side of Dask: a scheduler and a client in this process. For its asyncio loop only."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import dask
import msgspec
from distributed import Client, SchedulerPlugin
from distributed.comm import inproc
from distributed.comm.core import CommClosedError

from gridnet.dask import Via
from gridnet.engine.attributes import describe, worker_command
from gridnet.engine.errors import NoWorkerError, WorkerLostError, warn
from gridnet.engine.servers import Scheduler, open_server
from gridnet.pool import Member

_LARGE_ARGUMENTS_ARE_FINE = {"distributed.admin.large-graph-warning-threshold": "1 PB"}


@dataclass(frozen=True, eq=False)
class Server:
    """A worker of the pool, while it is a worker of this cluster."""

    address: str
    member: Member
    host: tuple[str, str]  # a hostname is unique only within its site
    gone: asyncio.Future[None] = field(default_factory=asyncio.Future, repr=False)


class Cluster(SchedulerPlugin):
    def __init__(self, scheduler: Scheduler, client: Client, pool_name: str | None) -> None:
        self.scheduler = scheduler
        self.client = client
        self.loop = asyncio.get_running_loop()
        self.servers: dict[str, Server] = {}  # by address
        self.watchers: list[Callable[[], object]] = []  # called when a server comes or goes
        self.pool_name = pool_name  # None for a private pool, which nobody else can join
        self.enlisted: tuple[Member, ...] = ()  # the pool's workers, which take a while to become servers
        self._awaited: set[str] = set()
        self._numbers = itertools.count()

    def offering(self, requires: Mapping[str, str]) -> list[Server]:
        return [server for server in self.servers.values() if server.member.has(requires)]

    def check_possible(self, requires: Mapping[str, str]) -> None:
        """Raise `NoWorkerError` if waiting for such a worker would be in vain."""
        if requires and self.pool_name is None:
            raise NoWorkerError(
                f"a task needs {describe(requires)}, and only a pool's workers have attributes: "
                f"start `{worker_command('POOL', requires)}` and use that pool"
            )

    def note_absence(self, requires: Mapping[str, str]) -> None:
        """Say, once, what we are waiting for."""
        if self.pool_name is not None and not any(member.has(requires) for member in self.enlisted):
            if (wanted := describe(requires)) not in self._awaited:
                self._awaited.add(wanted)
                warn(f"waiting for {wanted}: start one with `{worker_command(self.pool_name, requires)}`")

    def submit(self, server: Server, function: Callable[..., Any], *args: object, priority: int = 0) -> Any:
        """Dask's future of one task, for that server and no other."""
        key = f"{function.__name__}-{next(self._numbers)}"
        with dask.config.set(_LARGE_ARGUMENTS_ARE_FINE):
            return self.client.submit(function, *args, key=key, workers=[server.address], priority=priority)

    async def run(self, server: Server, function: Callable[..., Any], *args: object) -> Any:
        """Submit, and wait for the result. Cancelling this cancels the task."""
        future = self.submit(server, function, *args)
        try:
            return await self.unless_lost(server, future)
        finally:
            future.release()

    async def ask(self, server: Server, handler: str, **arguments: object) -> Any:
        """Call one of a server's handlers, which answer even while a task runs."""
        return await self.unless_lost(server, getattr(self.client.rpc(server.address), handler)(**arguments))

    async def unless_lost(self, server: Server, awaitable: Any) -> Any:
        async def wait() -> Any:
            return await awaitable

        waiting = asyncio.ensure_future(wait())
        try:
            await asyncio.wait([waiting, server.gone], return_when=asyncio.FIRST_COMPLETED)
            if waiting.done() and isinstance(waiting.exception(), CommClosedError):
                await self.scheduler.remove_worker(server.address, stimulus_id="unreachable")
            if not waiting.done() or (waiting.exception() is not None and server.gone.done()):
                raise WorkerLostError(f"its worker {server.member.name} was lost")
            return waiting.result()
        finally:
            waiting.cancel()

    async def wait_for_worker(self, requires: Mapping[str, str]) -> None:
        changed = asyncio.Event()
        self.watchers.append(changed.set)
        try:
            while not self.offering(requires):
                self.note_absence(requires)
                await changed.wait()
                changed.clear()
        finally:
            self.watchers.remove(changed.set)

    async def expel(self, member: Member) -> None:
        """The pool knows of a frozen or cut-off worker minutes before Dask would."""
        for server in [server for server in self.servers.values() if server.member == member]:
            await self.scheduler.remove_worker(server.address, stimulus_id="left-the-pool")
        self._announce()

    def add_worker(self, scheduler: object, worker: str) -> None:
        identity = self.scheduler.workers[worker].extra
        member = msgspec.json.decode(identity["member"], type=Member)
        self.servers[worker] = Server(worker, member, (member.site, identity["host"]))
        self.scheduler.stream_comms[worker].interval = 0
        self._announce()

    def remove_worker(self, scheduler: object, worker: str, **details: object) -> None:
        with suppress(KeyError):
            self.servers.pop(worker).gone.set_result(None)
        self._announce()

    def _announce(self) -> None:
        for watcher in self.watchers:
            self.loop.call_soon(watcher)  # Dask is in the middle of a change


@asynccontextmanager
async def open_cluster(via: Via, pool_name: str | None) -> AsyncIterator[Cluster]:
    # Or Dask would look for a route to the internet, and warn if there is none, just to label an address.
    inproc.global_manager._ip = inproc.global_manager._ip or "127.0.0.1"
    async with (
        open_server(Scheduler, security=via, protocol=["gridnet", "inproc"], port=None) as scheduler,
        Client(  # type: ignore[no-untyped-call]
            scheduler.listeners[1].contact_address, security=via, asynchronous=True, set_as_default=False
        ) as client,
    ):
        # Dask saves up messages for some milliseconds at each hop, while a worker waits for its next task.
        client.scheduler_comm.interval = scheduler.client_comms[client.id].interval = 0
        cluster = Cluster(scheduler, client, pool_name)
        scheduler.add_plugin(cluster)
        yield cluster
