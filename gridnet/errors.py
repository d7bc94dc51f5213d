"""What can go wrong. Every message names the cause and, where there is one, the remedy."""

import errno
from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from gridnet.address import Attempt


class GridnetError(Exception):
    """A failure that the user can act on. The command line prints it without a traceback."""


class SettingsError(GridnetError, ValueError):
    """An argument, environment variable, settings file or key file is unusable."""


class ProtocolError(GridnetError):
    """The other end sent something that the protocol doesn't allow."""


class NetworkError(GridnetError, OSError):
    """A failure that plain sockets would report as an `OSError`, with the `errno` they would give."""

    code: ClassVar[int] = errno.EHOSTUNREACH

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.errno = self.code


class PortInUseError(NetworkError):
    """A virtual port has a listener already, or no TCP port is free."""

    code = errno.EADDRINUSE


class ConnectError(NetworkError):
    """No connection was made. `attempts` says what was tried and how each try ended."""

    def __init__(self, reason: str, attempts: Iterable["Attempt"] = ()) -> None:
        super().__init__(reason)
        self.reason = reason
        self.attempts = list(attempts)

    def __str__(self) -> str:
        return "\n  ".join([self.reason, *map(str, self.attempts)])


class ConnectTimeoutError(ConnectError, TimeoutError):
    """Time ran out."""

    code = errno.ETIMEDOUT


class PortClosedError(ConnectError, ConnectionRefusedError):
    """The right node answered, and takes no such connection on that port."""

    code = errno.ECONNREFUSED


class UnknownNameError(ConnectError):
    """No node of that name is attached to any router."""


class NoRouterError(ConnectError):
    """The job needs a router, and none answers."""


class SshError(NoRouterError):
    """The SSH login to a router's host failed, or leads to no router."""


class NameInUseError(ConnectError):
    """Another live node holds the name."""

    code = errno.EADDRINUSE


class WrongNodeError(ConnectError):
    """Someone other than the wanted node answered at its address."""


class WrongKeyError(ConnectError):
    """The other end has a different grid key."""

    code = errno.EACCES


class VersionError(ConnectError):
    """The other end speaks another version of the protocol."""

    code = errno.EPROTO
