"""The local port of a tunnel. Loopback is shared on a login node, so it checks who connects."""

import errno
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

import trio

from gridnet.address import Endpoint
from gridnet.errors import GridnetError, NetworkError, PortInUseError, SettingsError
from gridnet.logs import ThrottledLog
from gridnet.transport import sockets
from gridnet.tunnels.connection import LocalConnection
from gridnet.tunnels.owner import is_this_users
from gridnet.tunnels.targets import LOOPBACK, is_localhost

Handler = Callable[[LocalConnection], Awaitable[None]]


async def serve_locally(
    where: Endpoint, handler: Handler, anyone: bool, task_status: trio.TaskStatus[Endpoint]
) -> None:
    """Run `handler` for each connection, and log why it failed if it did. Starts with the bound address."""
    if not anyone and not is_localhost(where.host) and where.host not in LOOPBACK:
        raise SettingsError(f"users can be told apart only on localhost: add --anyone to listen on {where}")
    complaints = ThrottledLog()

    async def admit(sock: socket.socket) -> None:
        with sock:
            try:
                connection = LocalConnection(sock)
                if not anyone and not await is_this_users(sock):
                    raise PermissionError(
                        "refused a connection of another user, or one that was closed before its user "
                        "could be checked; --anyone admits both"
                    )
                await handler(connection)
            except (OSError, GridnetError) as error:
                complaints.warning(" ".join(str(error).split()))

    async def accept(listener: socket.socket) -> None:
        while True:
            try:
                nursery.start_soon(admit, await sockets.accept(listener))
            except OSError as error:  # out of descriptors, until some connection ends
                complaints.warning(f"can't accept a connection: {error}")
                await trio.sleep(0.1)

    with ExitStack() as stack:
        listeners = _listen(where, stack)
        async with trio.open_nursery() as nursery:
            for listener in listeners:
                nursery.start_soon(accept, listener)
            task_status.started(sockets.as_endpoint(listeners[0].getsockname()))


def _listen(where: Endpoint, stack: ExitStack) -> list[socket.socket]:
    """Take both of localhost's addresses, or another user could take one and get our clients."""
    listeners: list[socket.socket] = []
    port = where.port
    for host in LOOPBACK if is_localhost(where.host) else [where.host]:
        try:
            listeners.append(stack.enter_context(sockets.listen(host, port)))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise PortInUseError(f"{Endpoint(host, port)} is in use: choose another port, or 0") from None
            if not listeners:  # the second may fail, on a host without IPv6
                remedy = "choose an address of this host, and a port above 1023"
                raise NetworkError(f"can't listen on {Endpoint(host, port)}: {error}; {remedy}") from None
        port = listeners[0].getsockname()[1]
    return listeners
