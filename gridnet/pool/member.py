"""Members, and what happens to them."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from gridnet.pool import limits

Name = Annotated[str, Meta(max_length=limits.NAME_LENGTH)]


class Member(Struct, frozen=True, array_like=True, gc=False):
    """One stay of a node in a pool. A node that comes back is a new member, with a new `id`."""

    id: int
    name: Name
    site: Name
    port: int
    python: Name
    worker: bool
    attributes: Annotated[dict[Name, Name], Meta(max_length=limits.ATTRIBUTES)]
    timeout: Annotated[float, Meta(ge=limits.SHORTEST_TIMEOUT, le=limits.LONGEST_TIMEOUT)]

    def has(self, wanted: Mapping[str, str]) -> bool:
        """Whether this member has all these attributes. A wanted value of "" matches any."""
        return all(
            key in self.attributes and value in ("", self.attributes[key]) for key, value in wanted.items()
        )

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


class Event(Struct, frozen=True, gc=False):
    """`member` joined, left, died, won the election `name`, sent the signal `name`, or ended the pool."""

    kind: EventKind
    member: Member
    name: str = ""

    @property
    def is_departure(self) -> bool:
        return self.kind in (EventKind.LEFT, EventKind.DIED)
