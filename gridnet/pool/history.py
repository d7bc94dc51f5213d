"""A pool's state, as the changes so far have made it. The nameserver and each member hold a copy. No I/O."""

import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple, Self

from gridnet.errors import ProtocolError
from gridnet.pool import limits, protocol
from gridnet.pool.member import Event, EventKind, Member
from gridnet.pool.protocol import Batch, Change, Gone, Joined, Position, Request, Snapshot
from gridnet.wire.codec import decode, encode

TAIL_BYTES = 2 * 2**20  # a member further behind than this must keep its connection to catch up
_MOST_INFLATED = limits.MEMBERS * limits.MEMBER_BYTES + limits.STATE_BYTES


class Verdict(NamedTuple):
    """How a request ended. An empty `refusal` means that it was granted."""

    number: int
    refusal: str


def encode_list(items: Iterable[Change | Member]) -> bytes:
    """Every member gets to hear of every other, and their descriptions are much alike: so, compressed."""
    return zlib.compress(encode(list(items)), 1)


def _inflate(encoded: bytes) -> bytes:
    try:
        return zlib.decompressobj().decompress(encoded, _MOST_INFLATED)
    except zlib.error as error:
        raise ProtocolError(f"a list is malformed: {error}") from None


# Members that share a process get the same bytes, and so share the objects.
@lru_cache(maxsize=16)
def decode_changes(encoded: bytes) -> tuple[Change, ...]:
    return tuple(decode(_inflate(encoded), list[Change]))


@lru_cache(maxsize=4)
def decode_members(encoded: bytes) -> tuple[Member, ...]:
    return tuple(decode(_inflate(encoded), list[Member]))


class History:
    def __init__(self) -> None:
        self.members: dict[int, Member] = {}  # in join order
        self.elections: dict[str, list[int]] = {}  # living candidates; the first is the winner
        self.registry: dict[str, tuple[int, bytes]] = {}  # owner and value
        self.terminated = False
        self.tail: deque[Batch] = deque()  # the batches that some member may not have yet
        self._requests: dict[int, int] = {}  # the number of each member's latest
        self._keys: dict[int, set[str]] = {}
        self._registry_bytes = self._tail_bytes = 0

    @property
    def position(self) -> Position:
        return self.tail[-1].position if self.tail else Position(0, 0, 0)

    def since(self, position: Position) -> list[Batch] | None:
        """The batches after `position`, or None if this history didn't recently pass through it."""
        if all(batch.position != position for batch in self.tail):
            return None
        return [batch for batch in self.tail if batch.position > position]

    def snapshot(self) -> Snapshot:
        return Snapshot(
            encode_list(self.members.values()),
            dict(self._requests),
            {name: list(candidates) for name, candidates in self.elections.items()},
            dict(self.registry),
            self.terminated,
            list(self.tail),
        )

    @classmethod
    def restore(cls, snapshot: Snapshot) -> Self:
        self = cls()
        self.members = {member.id: member for member in decode_members(snapshot.members)}
        self._requests = dict(snapshot.requests)
        self.elections = {name: list(candidates) for name, candidates in snapshot.elections.items()}
        for ids in self.elections.values():
            if not ids or sum(id in self.members for id in set(ids)) < len(ids):
                raise ProtocolError("a snapshot's candidates are not distinct members")
        if any(owner not in self.members for owner, _ in snapshot.registry.values()):
            raise ProtocolError("a snapshot's registry has an owner that is not a member")
        for key, (owner, value) in snapshot.registry.items():
            self._register(owner, key, value)
        self.terminated = snapshot.terminated
        self.tail = deque(snapshot.tail)
        self._tail_bytes = sum(len(batch.changes) for batch in self.tail)
        return self

    def apply(self, batch: Batch, viewer: int | None = None) -> Iterator[Event | Verdict]:
        """Make the batch's changes, yielding what `viewer` gets to see as soon as it is so."""
        for change in decode_changes(batch.changes):
            if isinstance(change, Joined):
                self.members[change.member.id] = change.member
                yield Event(EventKind.JOINED, change.member)
            elif change.id not in self.members:
                continue
            elif isinstance(change, Gone):
                yield from self._remove(change)
            elif change.number > self._requests.get(change.id, 0):
                self._requests[change.id] = change.number
                refusal = self._refusal(change)
                if not refusal:
                    yield from self._grant(change, viewer)
                if change.id == viewer:
                    yield Verdict(change.number, refusal)
        self.tail.append(batch)
        self._tail_bytes += len(batch.changes)
        while len(self.tail) > 1 and (
            self.tail[0].position.version < batch.floor or self._tail_bytes > TAIL_BYTES
        ):
            self._tail_bytes -= len(self.tail.popleft().changes)

    def _remove(self, gone: Gone) -> list[Event]:
        events = [Event(EventKind.DIED if gone.died else EventKind.LEFT, self.members.pop(gone.id))]
        self._requests.pop(gone.id, None)
        for key in self._keys.pop(gone.id, ()):
            self._registry_bytes -= len(self.registry.pop(key)[1])
        for election in list(self.elections):
            events += self._withdraw(gone.id, election)
        return events

    def _refusal(self, request: Request) -> str:
        match request.wish:
            case protocol.Stand(election) if election not in self.elections:
                if len(self.elections) >= limits.ELECTIONS:
                    return f"a pool holds at most {limits.ELECTIONS} elections: withdraw from old ones"
            case protocol.Register(key, value):
                owner, old = self.registry.get(key, (request.id, b""))
                if owner != request.id:
                    return f"another member has registered {key!r}: choose another key"
                if key not in self.registry and len(self.registry) >= limits.REGISTRY_KEYS:
                    return f"a pool's registry holds at most {limits.REGISTRY_KEYS} keys: unregister some"
                if self._registry_bytes - len(old) + len(value) > limits.REGISTRY_BYTES:
                    return f"a pool's registry holds at most {limits.REGISTRY_BYTES} bytes: unregister some"
        return ""

    def _grant(self, request: Request, viewer: int | None) -> list[Event]:
        member = self.members[request.id]
        match request.wish:
            case protocol.Stand(election) if member.id not in self.elections.get(election, ()):
                self.elections.setdefault(election, []).append(member.id)
                if len(self.elections[election]) == 1:
                    return [Event(EventKind.ELECTED, member, election)]
            case protocol.Withdraw(election):
                return self._withdraw(member.id, election)
            case protocol.Register(key, value):
                self._unregister(member.id, key)
                self._register(member.id, key, value)
            case protocol.Unregister(key):
                self._unregister(member.id, key)
            case protocol.Signal(name, targets) if not targets or viewer in targets:
                return [Event(EventKind.SIGNAL, member, name)]
            case protocol.Terminate() if not self.terminated:
                self.terminated = True
                return [Event(EventKind.TERMINATED, member)]
        return []

    def _withdraw(self, candidate: int, election: str) -> list[Event]:
        candidates = self.elections.get(election, [])
        if candidate not in candidates:
            return []
        had_won = candidates[0] == candidate
        candidates.remove(candidate)
        if not candidates:
            del self.elections[election]
        elif had_won:
            return [Event(EventKind.ELECTED, self.members[candidates[0]], election)]
        return []

    def _register(self, owner: int, key: str, value: bytes) -> None:
        self.registry[key] = owner, value
        self._keys.setdefault(owner, set()).add(key)
        self._registry_bytes += len(value)

    def _unregister(self, owner: int, key: str) -> None:
        if key in self._keys.get(owner, ()):
            self._keys[owner].remove(key)
            self._registry_bytes -= len(self.registry.pop(key)[1])
