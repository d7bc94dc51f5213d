"""Roles: code that one member has the pool's workers run.

A role is an entry in the registry, so later workers find it in their welcome, and it goes with its owner.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec import Struct

from gridnet.pool.member import Member

PREFIX = "\0role "  # of registry keys and of tags
CODE, FAILED = "\0code", "\0failed"  # the owner's service, and its tag for failures
INLINE = 16 * 2**10  # larger code is fetched from the owner, and stays out of the registry


class Advert(Struct, array_like=True):
    requires: dict[str, str]
    code: bytes


@dataclass(frozen=True, eq=False)
class Role:
    id: str
    owner: Member
    requires: Mapping[str, str]
    failed: set[Member] = field(default_factory=set)  # kept at the owner only

    @property
    def key(self) -> str:
        return PREFIX + self.id

    def tag(self, name: str) -> str:
        """A tag, or the name of a service or an election, that no other run uses."""
        return f"{self.key}/{name}"

    def admits(self, member: Member) -> bool:
        """Whether this role is for `member`."""
        return member.worker and member != self.owner and member.has(self.requires)
