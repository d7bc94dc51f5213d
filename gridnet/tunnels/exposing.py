"""Offers TCP services to the grid."""

import socket
from collections.abc import Mapping
from contextlib import AsyncExitStack

import trio

from gridnet.address import Address, Endpoint
from gridnet.connect.factory import SocketFactory
from gridnet.connect.listener import Listener
from gridnet.errors import NameInUseError
from gridnet.logs import ThrottledLog
from gridnet.tasks import open_service_nursery
from gridnet.transport import kernel, sockets
from gridnet.transport.stream import Stream
from gridnet.tunnels.connection import LocalConnection
from gridnet.tunnels.targets import LOOPBACK, is_localhost


async def expose(
    factory: SocketFactory,
    services: Mapping[int, Endpoint],
    *,
    task_status: trio.TaskStatus[list[Address]] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Join each stream to a port in `services` with a new connection to that service, until cancelled."""
    complaints = ThrottledLog()

    async def carry(stream: Stream, service: Endpoint) -> None:
        try:
            with await _dial(service, factory.settings.timeouts.direct) as sock:
                kernel.set_keepalive(sock, factory.settings.timeouts.dead_path)
                await LocalConnection(sock).join(stream)
        except OSError as error:
            complaints.warning(f"{stream.peer} to {service}: {error}")
        finally:
            stream.close(clean=False)

    async def accept(listener: Listener) -> None:
        while True:
            nursery.start_soon(carry, await listener.accept(), services[listener.address.port])

    async with AsyncExitStack() as stack:
        listeners = [await stack.enter_async_context(await factory.listen(port)) for port in services]
        async with open_service_nursery() as nursery:
            for listener in listeners:
                nursery.start_soon(accept, listener)
            task_status.started([listener.address for listener in listeners])
            await factory.wait_name_lost()
    raise NameInUseError(f"another node has taken the name {factory.name}: stop it, or choose another name")


async def _dial(service: Endpoint, seconds: float) -> socket.socket:
    if is_localhost(service.host):
        hosts = list(LOOPBACK)
    else:
        found = await trio.socket.getaddrinfo(service.host.encode(), service.port, type=socket.SOCK_STREAM)
        hosts = [str(address[0]) for *_, address in found]
    failures = []
    for host in hosts:
        try:
            with trio.move_on_after(seconds):
                return await sockets.dial(Endpoint(host, service.port))
            failures.append("no answer")
        except OSError as error:
            failures.append(error.strerror or str(error))
    raise ConnectionError(f"{failures[0]}; is the service running?")
