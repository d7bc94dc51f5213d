"""Messages that have arrived, and wait for somebody to take them."""

from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator

import trio

from gridnet.pool.member import Member
from gridnet.pool.shipping import Packed


class Mailbox:
    def __init__(self) -> None:
        self._queues: dict[str, OrderedDict[Member, deque[Packed]]] = {}
        self._waiters: dict[str, trio.lowlevel.ParkingLot] = {}

    @property
    def tags(self) -> list[str]:
        return list(self._queues)

    def put(self, tag: str, sender: Member, content: Packed) -> None:
        self._queues.setdefault(tag, OrderedDict()).setdefault(sender, deque()).append(content)
        if tag in self._waiters:
            self._waiters[tag].unpark_all()

    def take(self, tag: str, sender: Member | None = None) -> tuple[Member, Packed] | None:
        """The oldest message from `sender`. Without one, senders take turns."""
        queues = self._queues.get(tag)
        if not queues or (sender and sender not in queues):
            return None
        sender = sender or next(iter(queues))
        content = queues[sender].popleft()
        if queues[sender]:
            queues.move_to_end(sender)
        else:
            del queues[sender]
        if not queues:
            del self._queues[tag]
        return sender, content

    def drain(self, tag: str) -> Iterator[tuple[Member, Packed]]:
        while message := self.take(tag):
            yield message

    def discard(self, tags: Iterable[str]) -> None:
        for tag in tags:
            self._queues.pop(tag, None)

    async def wait(self, tag: str) -> None:
        """Return when it is worth looking under `tag` again."""
        waiters = self._waiters.setdefault(tag, trio.lowlevel.ParkingLot())
        try:
            await waiters.park()
        finally:
            if not waiters and self._waiters.get(tag) is waiters:
                del self._waiters[tag]

    def wake_all(self) -> None:
        for waiters in self._waiters.values():
            waiters.unpark_all()
