"""Members, and what happens to them."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from gridnet.pool import limits
from gridnet.wire.codec import Port

Name = Annotated[str, Meta(max_length=limits.NAME_LENGTH)]
Number = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Member(Struct, frozen=True, array_like=True, gc=False):
    """One stay of a node in a pool. A node that comes back is a new member, with a new `id`."""

    id: Number
    name: Name
    site: Name
    port: Port
    python: Name
    worker: bool
    traits: Annotated[tuple[tuple[Name, Name], ...], Meta(max_length=limits.ATTRIBUTES)]
    timeout: Annotated[float, Meta(ge=limits.SHORTEST_TIMEOUT, le=limits.LONGEST_TIMEOUT)]

    @property
    def attributes(self) -> dict[str, str]:
        return dict(self.traits)

    def has(self, wanted: Mapping[str, str]) -> bool:
        """Whether this member has all these attributes. A wanted value of "" matches any."""
        if not wanted:  # the usual case, and every worker asks about every other
            return True
        mine = self.attributes
        return all(key in mine and value in ("", mine[key]) for key, value in wanted.items())

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"<member {self.name} at {self.site}>"


class EventKind(StrEnum):
    JOINED = "joined"
    LEFT = "left"
    DIED = "died"
    ELECTED = "elected"
    SIGNAL = "signal"
    TERMINATED = "terminated"


_DEPARTURES = {EventKind.LEFT, EventKind.DIED}


class Event(Struct, frozen=True, gc=False):
    """`member` joined, left, died, won the election `name`, sent the signal `name`, or ended the pool."""

    kind: EventKind
    member: Member
    name: str = ""

    @property
    def is_departure(self) -> bool:
        return self.kind in _DEPARTURES
