"""Everything that a member and the nameserver say to each other.

The nameserver only puts changes in order. What a change means is worked out by every copy of the
history alike (see `history`), so any member can give a new nameserver all that the old one knew.
"""

from typing import Annotated, NamedTuple

from msgspec import Meta

from gridnet.pool import limits
from gridnet.pool.member import Member, Name, Number
from gridnet.wire.codec import Message

NAMESERVER = "nameserver"  # the node's name
PORT = 1


# What a member may ask for.


class Stand(Message, frozen=True):
    election: Name


class Withdraw(Message, frozen=True):
    election: Name


class Register(Message, frozen=True):
    key: Name
    value: Annotated[bytes, Meta(max_length=limits.VALUE_BYTES)]


class Unregister(Message, frozen=True):
    key: Name


class Signal(Message, frozen=True):
    """No targets means everyone."""

    name: Name
    targets: Annotated[tuple[int, ...], Meta(max_length=limits.MEMBERS)]


class Terminate(Message, frozen=True):
    pass


Wish = Stand | Withdraw | Register | Unregister | Signal | Terminate


# What a history is made of.


class Joined(Message, frozen=True, gc=False):
    member: Member


class Gone(Message, frozen=True):
    id: int
    died: bool


class Request(Message, frozen=True):
    """Members number their requests, so one that is sent again after a lost connection counts once."""

    id: int
    number: int
    wish: Wish


Change = Joined | Gone | Request


class Position(NamedTuple):
    """A point in a history; later ones compare greater.

    `term` counts the nameservers that have served the pool, `version` counts batches, and `author` is
    a nameserver's random mark, which tells apart two histories that have forked.
    """

    term: Number
    version: Number
    author: Number


class Batch(Message, frozen=True):
    """Encoded changes that lead to `position`. Every member is known to have reached version `floor`."""

    position: Position
    floor: int
    changes: bytes


class Snapshot(Message, frozen=True):
    """A whole history: a new member's welcome, and a member's answer to `Recall`."""

    members: bytes
    requests: dict[int, int]
    elections: dict[Name, list[int]]
    registry: dict[Name, tuple[int, bytes]]
    terminated: bool
    tail: Annotated[list[Batch], Meta(min_length=1)]


# From a member.


class Hello(Message, frozen=True):
    """The first message. A member that has been in the pool says how far it got."""

    pool: Name
    member: Member
    position: Position | None


class Heartbeat(Message, frozen=True):
    """The nameserver sends it back."""

    version: Number


class Leave(Message, frozen=True):
    pass


# From the nameserver.


class Resumed(Message, frozen=True):
    """Welcomes a member back. The batches that it missed follow."""


class Recall(Message, frozen=True):
    """Asks for a snapshot."""


class Dismissed(Message, frozen=True):
    """The last message: the member has left, was refused, or has been declared dead."""

    reason: str


ToNameserver = Hello | Heartbeat | Request | Snapshot | Leave
ToMember = Snapshot | Resumed | Batch | Heartbeat | Recall | Dismissed
