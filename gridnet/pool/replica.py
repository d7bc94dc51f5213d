"""A member's side of the conversation with the nameserver. No I/O."""

from collections.abc import Iterator

from gridnet.errors import ProtocolError
from gridnet.pool import protocol
from gridnet.pool.errors import ExpelledError, RefusedError
from gridnet.pool.history import History, Verdict
from gridnet.pool.member import Event, Member


class Replica:
    """Feed it what the nameserver says; send what appears in `outbox`."""

    def __init__(self, pool: str, me: Member) -> None:
        self.history = History()
        self.outbox: list[protocol.ToNameserver] = []
        self.has_left = False
        self._pool = pool
        self._me = me
        self._seated = False
        self._leaving = False
        self._last_number = 0
        self._open: dict[int, protocol.Request] = {}

    @property
    def admitted(self) -> bool:
        return bool(self.history.tail)

    def connected(self) -> None:
        """Start over on a new connection."""
        self._seated = False
        self.outbox = [protocol.Hello(self._pool, self._me, self.history.position if self.admitted else None)]

    def beat(self) -> None:
        self.outbox.append(protocol.Heartbeat(self.history.position.version))

    def request(self, wish: protocol.Wish) -> int:
        """Ask for a change, again and again if need be. Its `Verdict` will bear the returned number."""
        self._last_number += 1
        request = self._open[self._last_number] = protocol.Request(self._me.id, self._last_number, wish)
        if self._seated:
            self.outbox.append(request)
        return request.number

    def leave(self) -> None:
        self._leaving = True
        if self._seated:
            self.outbox.append(protocol.Leave())

    def receive(self, message: protocol.ToMember) -> Iterator[Event | Verdict]:
        match message:
            case protocol.Batch():
                if message.position.version != self.history.position.version + 1:
                    raise ProtocolError("the nameserver skipped a batch")
                for outcome in self.history.apply(message, self._me.id):
                    if type(outcome) is Verdict:
                        del self._open[outcome.number]
                    yield outcome
            case protocol.Snapshot():
                self.history = History.restore(message)
                self._take_seat()
            case protocol.Resumed():
                self._take_seat()
            case protocol.Recall():
                self.outbox.append(self.history.snapshot())
            case protocol.Dismissed() if self._leaving:
                self.has_left = True
            case protocol.Dismissed(reason) if self.admitted:
                raise ExpelledError(f"pool {self._pool!r} has gone on without {self._me.name}: {reason}")
            case protocol.Dismissed(reason):
                raise RefusedError(f"{self._me.name} cannot join pool {self._pool!r}: {reason}")

    def _take_seat(self) -> None:
        self._seated = True
        self.outbox += self._open.values()
        if self._leaving:
            self.outbox.append(protocol.Leave())
