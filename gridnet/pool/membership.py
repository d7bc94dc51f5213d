"""What the nameserver keeps in order: members, events, elections, signals, the registry."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self
from weakref import WeakSet

import trio

import gridnet
from gridnet.pool import limits, protocol
from gridnet.pool.errors import RefusedError
from gridnet.pool.history import History
from gridnet.pool.member import Event, EventKind, Member
from gridnet.pool.session import Session
from gridnet.pool.shipping import dumps, loads


def checked_text(what: str, text: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a str, not {type(text).__name__}")
    if len(text) > limits.NAME_LENGTH:
        raise RefusedError(f"{what} has {len(text)} characters: use at most {limits.NAME_LENGTH}")
    return text


class Events:
    """An endless async iterator. It collects events for as long as something refers to it."""

    def __init__(self, first: Iterable[Event]) -> None:
        self._queue = deque(first)
        self._arrived = trio.lowlevel.ParkingLot()

    def put(self, event: Event) -> None:
        self._queue.append(event)
        self._arrived.unpark_all()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        await trio.lowlevel.checkpoint()
        while not self._queue:
            await self._arrived.park()
        return self._queue.popleft()


class Membership:
    def __init__(self, factory: "gridnet.SocketFactory", name: str, me: Member) -> None:
        self.factory = factory
        self.name = name
        self.me = me
        self._session = Session(factory, name, me, self._on_event)
        self._members: tuple[Member, ...] = ()
        self._watchers: tuple[Callable[[Event], None], ...] = ()
        self._iterators: WeakSet[Events] = WeakSet()

    @property
    def _history(self) -> History:
        return self._session.replica.history

    @property
    def members(self) -> tuple[Member, ...]:
        """In join order, the same everywhere."""
        self._members = self._members or tuple(self._history.members.values())
        return self._members

    @property
    def workers(self) -> tuple[Member, ...]:
        """The members that run roles."""
        return tuple(member for member in self.members if member.worker)

    @property
    def terminated(self) -> bool:
        return self._history.terminated

    @property
    def broadcasts(self) -> int:
        """How many announcements this member has had from the nameserver, its welcome included."""
        return self._session.batches

    def __contains__(self, member: Member) -> bool:
        return member.id in self._history.members

    def events(self) -> Events:
        """A `joined` for each present member, then all that happens from now on, in the pool's one order."""
        events = Events(Event(EventKind.JOINED, member) for member in self.members)
        self._iterators.add(events)
        return events

    @contextmanager
    def watching(self, callback: Callable[[Event], None]) -> Iterator[None]:
        """Call `callback` with each event as it happens. What it raises ends this member's stay."""
        self._watchers += (callback,)
        try:
            yield
        finally:
            index = self._watchers.index(callback)
            self._watchers = self._watchers[:index] + self._watchers[index + 1 :]

    async def wait_until(self, condition: Callable[[], object]) -> None:
        """Return once `condition()` holds. It is checked after each announcement of the nameserver."""
        await self._session.wait_until(condition)

    async def wait_for(self, size: int) -> tuple[Member, ...]:
        """Wait until the pool has `size` members, and return the first `size`."""
        await self.wait_until(lambda: len(self._history.members) >= size)
        return self.members[:size]

    async def wait_gone(self, member: Member) -> None:
        await self.wait_until(lambda: member not in self)

    async def elect(self, election: str) -> Member:
        """Stand for `election` and return its winner: the earliest candidate still there.

        When the winner goes, the next candidate wins, and everyone gets an `elected` event.
        """
        while True:
            await self._session.request(protocol.Stand(checked_text("an election's name", election)))
            if winner := self.winner(election):
                return winner

    def winner(self, election: str) -> Member | None:
        candidates = self._history.elections.get(election)
        return self._history.members[candidates[0]] if candidates else None

    def withdraw(self, election: str) -> None:
        self._session.request(protocol.Withdraw(checked_text("an election's name", election)))

    async def signal(self, name: str, *members: Member) -> None:
        """Give `members`, or everyone, a `signal` event."""
        targets = tuple({member.id for member in members})
        await self._session.request(protocol.Signal(checked_text("a signal's name", name), targets))

    async def terminate(self) -> None:
        """Tell everyone that the run is over. Workers exit; the name is fresh again once all have left."""
        await self._session.request(protocol.Terminate())

    async def register(self, key: str, value: object) -> None:
        """Publish a small value, such as a listener's address, for as long as this member stays."""
        pickled = dumps(value)
        if len(pickled) > limits.VALUE_BYTES:
            raise RefusedError(
                f"the value for {key!r} takes {len(pickled)} bytes and the registry's limit is "
                f"{limits.VALUE_BYTES}: send it as a message instead"
            )
        await self._session.request(protocol.Register(checked_text("a key", key), pickled))

    def unregister(self, key: str) -> None:
        self._session.request(protocol.Unregister(checked_text("a key", key)))

    async def lookup(self, key: str) -> Any:
        """Wait until `key` is registered, and return its value."""
        await self.wait_until(lambda: key in self._history.registry)
        return loads(self._history.registry[key][1])

    def _on_event(self, event: Event) -> None:
        self._members = ()
        if event.is_departure:
            self._on_departure(event.member)
        for watcher in self._watchers:
            if watcher in self._watchers:
                watcher(event)
        if self._iterators:
            for events in self._iterators:
                events.put(event)

    def _on_departure(self, member: Member) -> None:
        """For the layers above, which must let go of the member before any watcher hears of it."""
