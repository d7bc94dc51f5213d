"""A node's way down."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import trio

from gridnet.pool import Event, Failure, Future, Member, Packed, Pool, PoolError, dumps, loads, pack
from gridnet.tasks import open_service_nursery
from gridnet.tree.parent import BROADCAST, HELLO, SEND

Upward = tuple[int, bytes]
MOST_LOSSES = 10


class Handlers(Protocol):
    def on_join(self, child: Member) -> Any: ...
    def on_message(self, child: Member, message: Any) -> Any: ...
    def on_leave(self, child: Member) -> Any: ...


async def invoke(handler: Callable[..., Any], *args: object) -> Any:
    result = handler(*args)
    return await result if inspect.isawaitable(result) else result


class Children:
    """The nodes directly below: count them, iterate over them, broadcast to them, deal them jobs."""

    def __init__(self, pool: Pool, tag: str) -> None:
        self._pool = pool
        self._tag = tag
        self._inboxes: dict[Member, trio.MemorySendChannel[Upward]] = {}
        self._retained: Packed | None = None
        self._add_job, self._jobs = trio.open_memory_channel[tuple[object, Future, int]](math.inf)

    def __len__(self) -> int:
        return len(self._inboxes)

    def __iter__(self) -> Iterator[Member]:
        return iter(list(self._inboxes))

    def broadcast(self, message: object, *, retain: bool = False) -> None:
        """Send to all the nodes below. Those that join later get the last message that had `retain`."""
        self.pass_down(dumps(message), retain)

    async def deal(self, jobs: Iterable[object]) -> list[Any]:
        """Have each job done by some child's `on_job`, and return the results in order.

        Children take jobs as they become free, latecomers too. The jobs of one that goes are dealt again.
        """
        futures = []
        try:
            for job in jobs:
                futures.append(Future())
                self._add_job.send_nowait((job, futures[-1], 0))
            return [await future for future in futures]
        finally:
            for future in futures:
                future.succeed(None)  # what is still queued is no longer wanted

    def pass_down(self, pickled: bytes, retain: bool) -> None:
        packed = pack((BROADCAST, retain, pickled))
        if retain:
            self._retained = packed
        for child in self._inboxes:
            self._tell(child, packed)

    async def serve(self, handlers: Handlers) -> None:
        def on_message(child: Member, message: Upward) -> None:
            if message[0] == HELLO:
                self._inboxes[child], inbox = trio.open_memory_channel[Upward](math.inf)
                nursery.start_soon(self._attend, handlers, child, inbox, loads(message[1]))
                if self._retained:
                    self._tell(child, self._retained)
            else:
                self._inboxes[child].send_nowait(message)

        def on_event(event: Event) -> None:
            if event.is_departure and event.member in self._inboxes:
                self._inboxes.pop(event.member).close()

        async with open_service_nursery() as nursery:
            with self._pool.handling(f"{self._tag} up", on_message), self._pool.watching(on_event):
                await trio.sleep_forever()

    async def _attend(
        self, handlers: Handlers, child: Member, inbox: trio.MemoryReceiveChannel[Upward], capacity: int
    ) -> None:
        await invoke(handlers.on_join, child)
        async with open_service_nursery() as calls:
            for _ in range(capacity):
                calls.start_soon(self._feed, child)
            async for number, pickled in inbox:
                if number == SEND:
                    await invoke(handlers.on_message, child, loads(pickled))
                else:
                    await calls.start(self._answer, handlers, child, number, pickled)
        await invoke(handlers.on_leave, child)

    async def _feed(self, child: Member) -> None:
        async for job, future, losses in self._jobs:
            try:
                if not future.done:
                    future.succeed(await self._pool.call(child, f"{self._tag} job", job))
            except Exception as error:
                if child not in self._pool:
                    return
                future.fail(error)
            finally:
                if losses + 1 >= MOST_LOSSES and not future.done:
                    problem = f"{MOST_LOSSES} nodes in a row died with the job {job!r:.80}"
                    future.fail(PoolError(f"{problem}: does it crash or run out of memory?"))
                if not future.done:
                    self._add_job.send_nowait((job, future, losses + 1))

    async def _answer(
        self,
        handlers: Handlers,
        child: Member,
        number: int,
        pickled: bytes,
        task_status: trio.TaskStatus[None],
    ) -> None:
        task_status.started()
        try:
            reply = number, False, dumps(await invoke(handlers.on_message, child, loads(pickled)))
        except Exception as error:
            reply = number, True, dumps(Failure.of(error))
        self._tell(child, reply)

    def _tell(self, child: Member, message: object) -> None:
        self._pool.post(child, message, f"{self._tag} down")
