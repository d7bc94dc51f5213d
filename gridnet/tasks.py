"""Small pieces of trio housekeeping that every layer needs."""

import random
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio


@asynccontextmanager
async def open_service_nursery() -> AsyncIterator[trio.Nursery]:
    """A nursery for use inside a context manager.

    Its tasks are cancelled when the block ends, and a lone exception comes out as itself, not in a group.
    """
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        # A cancellation beside the exception can go: it is raised again at the next checkpoint.
        failures = (group.split(trio.Cancelled)[1] or group).exceptions
        if len(failures) > 1:
            raise
        lone = failures[0]
    else:
        return
    context = lone.__context__
    try:
        raise lone
    finally:
        lone.__context__ = context
        del lone, context, failures  # or the traceback and this frame would keep each other alive


class Backoff:
    """Waits that double, with jitter so that many nodes don't retry in step."""

    def __init__(self, first: float, longest: float) -> None:
        self._first = self._next = first
        self._longest = longest

    async def wait(self) -> None:
        delay, self._next = self._next, min(2 * self._next, self._longest)
        await trio.sleep(random.uniform(delay / 2, delay))

    def reset(self) -> None:
        self._next = self._first


class Changes:
    """Wakes whoever waits for some state to change."""

    def __init__(self) -> None:
        self._next = trio.Event()

    def announce(self) -> None:
        self._next.set()
        self._next = trio.Event()

    async def wait(self) -> None:
        await self._next.wait()


class Queues:
    """Lets at most `width` tasks at a time in under each key. The others wait in order."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._inside: Counter[str] = Counter()
        self._waiting: dict[str, trio.lowlevel.ParkingLot] = {}

    async def enter(self, key: str) -> None:
        if self._inside[key] < self._width:
            self._inside[key] += 1
        else:
            await self._waiting.setdefault(key, trio.lowlevel.ParkingLot()).park()

    def leave(self, key: str) -> None:
        if waiting := self._waiting.get(key):
            waiting.unpark()  # which hands our place over
            return
        self._waiting.pop(key, None)
        self._inside[key] -= 1
        if not self._inside[key]:
            del self._inside[key]
