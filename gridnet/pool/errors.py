"""What can go wrong in a pool."""

from gridnet.errors import GridnetError
from gridnet.pool.member import Member


class PoolError(GridnetError):
    """Base of the errors below."""


class NoNameserverError(PoolError):
    """No nameserver answers."""


class RefusedError(PoolError):
    """The request is past a limit, or wants something that another member holds."""


class ExpelledError(PoolError):
    """The pool has carried on without this member."""


class MemberGoneError(PoolError):
    """The member has left the pool, or died."""

    def __init__(self, member: Member) -> None:
        super().__init__(member)
        self.member = member

    def __str__(self) -> str:
        return f"{self.member.name} has left the pool or died"


class UnreachableError(PoolError):
    """The member is alive, but no connection to it can be made."""


class NotServedError(PoolError):
    """The member serves no calls under that name."""


class PythonVersionError(PoolError):
    """Code from one version of Python reached another."""


class RoleLoadError(PoolError):
    """A worker could not load a role's code."""
