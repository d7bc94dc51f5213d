"""Blocking sockets on the grid: the standard library's calls, with a node's name in place of a host's."""

from gridnet.address import Address
from gridnet.background.nodes import Routers
from gridnet.socket.connected import Socket, dial
from gridnet.socket.listening import ServerSocket
from gridnet.socket.patching import patched

__all__ = ["ServerSocket", "Socket", "create_connection", "create_server", "patched"]


def create_connection(
    address: tuple[str, int] | Address | str,
    timeout: float | object | None = ...,
    source_address: tuple[str, int] | None = None,
    *,
    encrypt: bool = True,
    routers: Routers = None,
) -> Socket:
    """Connect to `(name, port)`, or to a server's `address`. Raises `gridnet.ConnectError`, an `OSError`.

    `timeout` limits the connecting and stays on the socket; without one, the setting `timeouts.connect`
    limits the connecting. The name in `source_address` is the node to connect as.
    """
    return dial(address, timeout, source_address and source_address[0], encrypt=encrypt, routers=routers)


def create_server(
    address: tuple[str, int], *, backlog: int | None = None, encrypt: bool = True, routers: Routers = None
) -> ServerSocket:
    """Be the node `name` and listen on its virtual `port`.

    An empty name makes a unique one, and port 0 picks a free one. `backlog` has no effect.
    """
    return ServerSocket.at(*address, encrypt=encrypt, routers=routers)
