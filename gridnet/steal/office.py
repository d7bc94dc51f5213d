"""A member's end of a run: its mail, the bell that its threads ring, and its shared objects."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import trio

from gridnet.pool import Event, EventKind, Member, Pool, Role
from gridnet.pool.shipping import lend
from gridnet.steal.codec import Codec
from gridnet.steal.shared import Replicas
from gridnet.steal.statistics import Counts

_MEMBERSHIP = (EventKind.JOINED, EventKind.LEFT, EventKind.DIED)


class Office:
    def __init__(self, pool: Pool, role: Role, code: list[Any]) -> None:
        self.pool, self.role = pool, role
        self.counts = Counts()
        self.replicas = Replicas(self.ring)
        self.codec = Codec(code, self.replicas)
        self._tag = role.tag("steal")
        self._inbox: deque[tuple[Member, object]] = deque()
        self._bell = trio.Event()
        self._rung = False
        self._token = trio.lowlevel.current_trio_token()

    @contextmanager
    def open(self) -> Iterator[None]:
        with self.pool.watching(self._note), self.pool.handling(self._tag, self._deliver):
            yield

    def other_workers(self) -> list[Member]:
        """Those that should take part in the run, whether or not they have begun to."""
        return [each for each in self.pool.workers if each != self.pool.me and self.role.admits(each)]

    def post(self, member: Member, message: object) -> None:
        self.counts.messages += 1
        self.counts.wide_area_messages += member.site != self.pool.me.site
        self.pool.post(member, lend(message), self._tag)

    def ring(self) -> None:
        """Ends `wait`. Any thread may call it."""
        if not self._rung:
            self._rung = True
            with suppress(trio.RunFinishedError):  # A job may outlast its run.
                self._token.run_sync_soon(lambda: self._bell.set())

    async def wait(self, deadline: float = math.inf) -> None:
        """Returns at once if there was mail or a ring since the last call."""
        with trio.move_on_at(deadline):
            await self._bell.wait()
        self._bell, self._rung = trio.Event(), False

    def mail(self) -> Iterator[tuple[Member, object]]:
        """Messages by sender, and the `EventKind` of each member that came or went, in order of arrival."""
        while self._inbox:
            yield self._inbox.popleft()

    def news_for(self, listener: object) -> bytes:
        """The shared objects that `listener` has yet to hear of; empty if there are none."""
        news = self.replicas.news_for(listener)
        return self.codec.dumps([shared.__reduce__() for shared in news]) if news else b""

    def hear(self, speaker: Member, news: bytes) -> None:
        if news:
            self.replicas.heard_from(speaker, [rebuild(*state) for rebuild, state in self.codec.loads(news)])

    def _deliver(self, sender: Member, message: object) -> None:
        self._inbox.append((sender, message))
        self._bell.set()

    def _note(self, event: Event) -> None:
        if event.kind in _MEMBERSHIP and self.role.admits(event.member):
            self._deliver(event.member, event.kind)
