"""A node's way up.

Upward go `(number, pickle)`: `HELLO` with the node's capacity, `SEND`, or a call's own number. Downward go
`(number, flag, pickle)`: a reply, flagged if it is a failure, or a `BROADCAST`, flagged if it is retained.
"""

import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import trio

from gridnet.pool import Future, Member, MemberGoneError, Pool, dumps, loads

HELLO, SEND, BROADCAST = -1, 0, 0


class Parent:
    """If the parent goes, the node is cancelled, and a fresh copy starts under the next one."""

    def __init__(self, pool: Pool, member: Member, tag: str, capacity: int) -> None:
        self.member = member
        self._pool = pool
        self._tag = tag
        self._numbers = itertools.count(1)
        self._futures: dict[int, Future] = {}
        pool.post(member, (HELLO, dumps(capacity)), f"{tag} up")

    async def send(self, message: object) -> None:
        """Send without waiting for an answer."""
        try:
            await self._pool.send(self.member, (SEND, dumps(message)), f"{self._tag} up")
        except MemberGoneError:
            await trio.sleep_forever()  # this node is about to be cancelled

    async def call(self, message: object) -> Any:
        """Return or raise what the parent's `on_message` does."""
        await trio.lowlevel.checkpoint_if_cancelled()
        return await self.future(message)

    def future(self, message: object) -> Future:
        """Start a call now, and await the result later."""
        number, future = next(self._numbers), Future()
        self._pool.post(self.member, (number, dumps(message)), f"{self._tag} up")
        self._futures[number] = future
        return future

    async def listen(self, on_broadcast: Callable[[bytes, bool], None]) -> None:
        """Take in replies and broadcasts until the parent has gone."""
        with suppress(MemberGoneError):
            while True:
                _, (number, flag, pickled) = await self._pool.receive(f"{self._tag} down", self.member)
                if number == BROADCAST:
                    on_broadcast(pickled, flag)
                elif flag:
                    self._futures.pop(number).fail(loads(pickled).exception())
                else:
                    self._futures.pop(number).succeed(loads(pickled))
