"""The nameserver's side of one pool: who is seated, and in what order things happened. No I/O.

A ledger starts by *gathering*: members of an earlier nameserver say how far they got, and the one that got
furthest hands over its history. Then it *serves*: changes collect for a moment and go out as one batch.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gridnet.errors import ProtocolError
from gridnet.pool import limits, protocol
from gridnet.pool.history import History, encode_list
from gridnet.pool.member import Member
from gridnet.pool.protocol import Dismissed, Position
from gridnet.wire.codec import encode

GATHERING = 2.0  # how long half of a pool waits for the other half
SURVIVORS_FIRST = 20.0  # for so long after the nameserver's start, a new pool gives way to an older namesake

# Joins and departures wait for a lull, whose length grows with the signs of a burst and the cost of a batch.
LULL_PER_CHANGE = 0.01
LULL_PER_MEMBER = 0.0001
LONGEST_LULL = 0.4
LONGEST_DELAY = 2.0
FULL_BATCH = 2**18  # bytes of requests


@dataclass(slots=True)
class _Seat:
    member: Member
    deadline: float
    claim: Position | None = None  # from its latest hello
    version: int = 0  # that it is known to have
    connected: bool = True
    following: bool = False  # it has been sent every batch so far
    recalled: bool = False


class Ledger:
    """Tell it what members do and what time it is; send what appears in `outbox` to the ids given."""

    def __init__(self, author: int, *, started: float, settle: float, now: float) -> None:
        self.history = History()
        self.outbox: list[tuple[Sequence[int], protocol.ToMember]] = []
        self.due = math.inf  # when to call `flush`
        self._author = author
        self._started = started
        self._settle = settle
        self._gathering_since: float | None = now
        self._term = 0
        self._seats: dict[int, _Seat] = {}
        self._pending: list[protocol.Change] = []
        self._request_bytes = 0
        self._latest = math.inf  # the time by which the pending changes must go out

    @property
    def is_empty(self) -> bool:
        return not self._seats and not self._pending

    def hello(self, member: Member, claim: Position | None, now: float) -> None:
        known = self._seats.get(member.id)
        if known and known.member != member:
            raise ProtocolError("a hello bears another member's id")
        if len(encode(member)) > limits.MEMBER_BYTES:
            reason = f"a member's name, site and attributes take at most {limits.MEMBER_BYTES} bytes"
            self._dismiss([member.id], reason)
            return
        if claim and self._gives_way_to(claim, now):
            self._dismiss(list(self._seats), "an older pool of that name has come back")
            self.history, self._seats, self._pending, self._gathering_since = History(), {}, [], now
            known = None
        if not known and len(self._seats) >= limits.MEMBERS:
            self._dismiss([member.id], f"a pool holds at most {limits.MEMBERS} members")
            return
        seat = self._seats[member.id] = _Seat(member, now + member.timeout, claim)
        if self._gathering_since is None:
            self._seat(seat, bool(known), now)
        elif len(self._seats) == 1 or len(self._seats) == len(self.history.members):
            self._gather(now)  # otherwise the next tick is soon enough

    def receive(self, sender: int, message: protocol.ToNameserver, now: float) -> None:
        seat = self._seats.get(sender)
        if not seat:
            return
        if not seat.recalled:  # the pool waits for its snapshot, and heartbeats are no substitute
            seat.deadline = now + seat.member.timeout
        match message:
            case protocol.Heartbeat(version):
                seat.version = max(seat.version, version)
                self.outbox.append(([sender], message))
            case protocol.Request() if seat.following and message.id == sender:
                self._add(message, now)
            case protocol.Leave() if seat.following:
                self._remove(sender, now, died=False)
            case protocol.Snapshot() if seat.recalled and message.tail[-1].position >= (seat.claim or ()):
                seat.recalled, seat.deadline = False, now + seat.member.timeout
                if self._gathering_since is not None and message.tail[-1].position > self.history.position:
                    self.history = History.restore(message)
                self._gather(now)
            case _:
                raise ProtocolError(f"unexpected {type(message).__name__}")

    def disconnected(self, sender: int, grace: float, now: float) -> None:
        """The member's connection broke. Unless it is back within `grace`, it has died."""
        if seat := self._seats.get(sender):
            seat.connected = seat.following = False
            seat.deadline = min(seat.deadline, now + grace)

    def tick(self, now: float, overslept: float = 0.0) -> None:
        """Find the dead. Time that the nameserver itself `overslept` is held against nobody."""
        for seat in list(self._seats.values()):
            seat.deadline += overslept
            if seat.deadline <= now:
                self._remove(seat.member.id, now, died=True)
        self._gather(now)

    def flush(self) -> None:
        """Announce the pending changes."""
        self.due = self._latest = math.inf
        if self._gathering_since is not None:
            return
        changes, self._pending, self._request_bytes = self._pending, [], 0
        position = Position(self._term, self.history.position.version + 1, self._author)
        seats = self._seats.items()
        floor = min((seat.version for _, seat in seats if seat.version), default=position.version)
        batch = protocol.Batch(position, floor, encode_list(changes))
        for _ in self.history.apply(batch):
            pass
        self.outbox.append(([id for id, seat in seats if seat.following], batch))
        self._welcome([seat for _, seat in seats if seat.connected and not seat.following])
        gone = [each.id for each in changes if isinstance(each, protocol.Gone) and each.id not in self._seats]
        self._dismiss(gone, "it was silent or cut off for too long, and was declared dead")

    def _gives_way_to(self, claim: Position, now: float) -> bool:
        founded_here = self._gathering_since is None and self._term == 1
        return founded_here and claim.author != self._author and now < self._started + SURVIVORS_FIRST

    def _gather(self, now: float) -> None:
        if self._gathering_since is None:
            return
        claims = [(seat.claim, id) for id, seat in self._seats.items() if seat.claim and seat.connected]
        best, holder = max(claims, default=(self.history.position, 0))
        if best > self.history.position:
            if not any(self._seats[id].recalled for claim, id in claims if claim == best):
                self._seats[holder].recalled = True
                self.outbox.append(([holder], protocol.Recall()))
        elif now >= self._end_of_gathering(self._gathering_since):
            self._serve(self._gathering_since, now)

    def _end_of_gathering(self, since: float) -> float:
        members = self.history.members
        if not members:
            return self._started + self._settle
        absent = [members[id].timeout for id in members.keys() - self._seats.keys()]
        patience = max(absent, default=0.0)
        return since + (min(patience, GATHERING) if 2 * len(absent) <= len(members) else patience)

    def _serve(self, since: float, now: float) -> None:
        self._gathering_since = None
        self._term = self.history.position.term + 1
        for id, seat in list(self._seats.items()):
            self._seat(seat, id in self.history.members, now)
        leaving = {change.id for change in self._pending if isinstance(change, protocol.Gone)}
        for id, member in self.history.members.items():
            if id not in self._seats and id not in leaving:
                oldest = self.history.tail[0].position.version
                self._seats[id] = _Seat(member, since + member.timeout, version=oldest, connected=False)
        if self.history.members:
            self.flush()  # even an empty batch puts this term ahead of the last

    def _seat(self, seat: _Seat, known: bool, now: float) -> None:
        id = seat.member.id
        if seat.claim is None:
            if known:
                self._schedule(now)  # its welcome was lost, or is still to come
            else:
                self._add(protocol.Joined(seat.member), now)
        elif not known:
            del self._seats[id]
            self._dismiss([id], "it was away for too long, and was declared dead")
        elif (missed := self.history.since(seat.claim)) is None:
            self._remove(id, now, died=True)
        else:
            seat.version, seat.following = seat.claim.version, seat.connected
            self.outbox.append(([id], protocol.Resumed()))
            self.outbox += [([id], batch) for batch in missed]

    def _welcome(self, seats: list[_Seat]) -> None:
        if not seats:
            return
        ids, snapshot = [seat.member.id for seat in seats], self.history.snapshot()
        if len(encode(snapshot)) > limits.STATE_BYTES:
            self._dismiss(
                ids, f"a pool's members, elections and registry take at most {limits.STATE_BYTES} bytes"
            )
            return
        for seat in seats:
            seat.version, seat.following = self.history.position.version, True
        self.outbox.append((ids, snapshot))

    def _remove(self, id: int, now: float, *, died: bool) -> None:
        del self._seats[id]
        if self._gathering_since is None:
            self._add(protocol.Gone(id, died), now)
        else:
            self._dismiss([id], "it was silent for too long")

    def _dismiss(self, ids: list[int], reason: str) -> None:
        if ids:
            self.outbox.append((ids, Dismissed(reason)))

    def _add(self, change: protocol.Change, now: float) -> None:
        self._pending.append(change)
        if isinstance(change, protocol.Request):  # somebody is waiting for it
            self._latest = min(self._latest, now + min(LONGEST_LULL, LULL_PER_MEMBER * len(self._seats)))
            self._request_bytes += len(encode(change))
        self._schedule(now)
        if self._request_bytes > FULL_BATCH:
            self.flush()

    def _schedule(self, now: float) -> None:
        lull = LULL_PER_CHANGE * len(self._pending) + LULL_PER_MEMBER * len(self._seats)
        self._latest = min(self._latest, now + LONGEST_DELAY)
        self.due = min(self._latest, now + min(lull, LONGEST_LULL))
