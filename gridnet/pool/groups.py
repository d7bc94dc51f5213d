"""Broadcast, reduce and barrier over a tree that enters each site once."""

import hashlib
import itertools
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import trio

from gridnet.pool.errors import MemberGoneError, PoolError, UnreachableError
from gridnet.pool.member import Member
from gridnet.pool.messaging import Messaging
from gridnet.pool.shipping import Failure, lend

FAN_OUT = 4  # within a site


def place(members: Sequence[Member], root: Member, me: Member) -> tuple[Member | None, list[Member]]:
    """The parent and the children of `me`. Only the root talks to other sites, to one member of each."""
    sites: dict[str, list[Member]] = {root.site: [root]}
    for member in members:
        if member != root:
            sites.setdefault(member.site, []).append(member)
    neighbours = sites[me.site]
    index = neighbours.index(me)
    children = neighbours[FAN_OUT * index + 1 : FAN_OUT * (index + 1) + 1]
    if me == root:
        return None, [site[0] for site in sites.values() if site[0] != root] + children
    return neighbours[(index - 1) // FAN_OUT] if index else root, children


@dataclass
class _Step:
    """This member's part in one broadcast or reduction."""

    pool: Messaging
    tag: str
    number: int
    what: str
    parent: Member | None
    children: list[Member]
    waiting: list[Member]  # those that will be waiting for our message

    async def spread(self, value: object) -> Any:
        if self.parent:
            value = await self._receive(self.parent)
        await self._send(value)
        return value

    async def gather(self, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
        for child in self.children:
            value = combine(value, await self._receive(child))
        await self._send(value)
        return None if self.parent else value

    async def _receive(self, sender: Member) -> Any:
        while True:
            _, (number, what, value) = await self.pool.receive(self.tag, sender)
            if number < self.number:
                continue  # left over from a step that failed
            if not what:
                raise value.exception()
            if (number, what) != (self.number, self.what):
                raise PoolError(f"{sender.name} is in {what} while {self.pool.me.name} is in {self.what}")
            return value

    async def _send(self, value: object) -> None:
        """Send to all who wait, at the same time. One that has gone keeps it from none of the others."""
        packed = lend((self.number, self.what, value) if self.waiting else None)
        errors = []

        async def send_to(receiver: Member) -> None:
            try:
                await self.pool.send(receiver, packed, self.tag)
            except (MemberGoneError, UnreachableError) as error:
                errors.append(error)

        async with trio.open_nursery() as nursery:
            for receiver in self.waiting:
                nursery.start_soon(send_to, receiver)
        self.waiting = []
        if errors:
            raise errors[0]


class Group:
    """A fixed set of members, who all call the same operations in the same order, one at a time.

    When a member goes or fails, those whose result depends on it raise. The root defaults to the first.
    """

    def __init__(self, pool: Messaging, members: Sequence[Member]) -> None:
        self.members = tuple(members)
        if pool.me not in self.members or len(set(self.members)) != len(self.members):
            raise PoolError("a group must have this member in it, and nobody twice")
        self.rank = self.members.index(pool.me)
        self._pool = pool
        ids = repr([member.id for member in self.members]).encode()
        self._tag = f"\0group {hashlib.blake2s(ids).hexdigest()[:16]}"
        self._numbers = itertools.count(1)

    async def broadcast(self, value: object = None, root: Member | None = None) -> Any:
        """Return the root's `value`, everywhere."""
        async with self._step("broadcast", root) as step:
            return await step.spread(value)

    async def reduce(self, value: Any, combine: Callable[[Any, Any], Any], root: Member | None = None) -> Any:
        """Combine everyone's `value`, in no set order. The root gets the result and the others `None`."""
        async with self._step("reduce", root) as step:
            return await step.gather(value, combine)

    async def allreduce(self, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """Like `reduce`, and everyone gets the result."""
        # Both steps begin at once, so that a failure on the way up also reaches those who wait below.
        async with self._step("reduce", None) as up, self._step("broadcast", None) as down:
            return await down.spread(await up.gather(value, combine))

    async def barrier(self) -> None:
        """Return once every member of the group has called this."""
        await self.allreduce(None, lambda *_: None)

    @asynccontextmanager
    async def _step(self, kind: str, root: Member | None) -> AsyncIterator[_Step]:
        root = root or self.members[0]
        if root not in self.members:
            raise PoolError(f"the root, {root.name}, is not in the group")
        parent, children = place(self.members, root, self._pool.me)
        waiting = children if kind == "broadcast" else [parent] if parent else []
        what = f"a {kind} with root {root.name}"
        step = _Step(self._pool, self._tag, next(self._numbers), what, parent, children, waiting)
        try:
            yield step
        except BaseException as error:
            if not isinstance(error, Exception):
                error = PoolError(f"{self._pool.me.name} was interrupted in {what}")
            for member in step.waiting:
                self._pool.post(member, (step.number, "", Failure.of(error)), self._tag)
            raise
