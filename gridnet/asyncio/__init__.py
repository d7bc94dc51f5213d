"""The grid under asyncio: its own streams and protocols, with a node's name in place of a host's."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from gridnet import background
from gridnet.address import Address
from gridnet.asyncio.reader import Reader
from gridnet.asyncio.server import Server
from gridnet.asyncio.transport import Transport
from gridnet.background.nodes import Routers

__all__ = ["Server", "Transport", "create_connection", "create_server", "open_connection", "start_server"]

P = TypeVar("P", bound=asyncio.BaseProtocol)

_LIMIT = 2**16  # as in asyncio


async def open_connection(
    name: str | Address,
    port: int | None = None,
    *,
    limit: int = _LIMIT,
    local_addr: tuple[str, int] | None = None,
    encrypt: bool = True,
    routers: Routers = None,
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Connect to a name and a port, or to a server's `address`, and return a reader and a writer.

    The name in `local_addr` is the node to connect as. Raises `gridnet.ConnectError`, an `OSError`.
    """
    reader = Reader(limit)
    transport, protocol = await create_connection(
        partial(asyncio.StreamReaderProtocol, reader),
        name,
        port,
        local_addr=local_addr,
        encrypt=encrypt,
        routers=routers,
    )
    return reader, asyncio.StreamWriter(transport, protocol, reader, asyncio.get_running_loop())


async def start_server(
    callback: Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None] | None],
    name: str | None = None,
    port: int = 0,
    *,
    limit: int = _LIMIT,
    encrypt: bool = True,
    routers: Routers = None,
) -> Server:
    """Be the node `name`, and call `callback(reader, writer)` for each connection to `port`."""
    return await create_server(
        lambda: asyncio.StreamReaderProtocol(Reader(limit), callback),
        name,
        port,
        encrypt=encrypt,
        routers=routers,
    )


async def create_connection(
    protocol_factory: Callable[[], P],
    name: str | Address,
    port: int | None = None,
    *,
    local_addr: tuple[str, int] | None = None,
    encrypt: bool = True,
    routers: Routers = None,
) -> tuple[Transport, P]:
    """As `loop.create_connection`."""
    source = local_addr[0] if local_addr else None
    connection = await background.run_async(
        partial(background.connect, name, port, source=source, encrypt=encrypt, routers=routers)
    )
    return Transport.start(connection, protocol_factory)


async def create_server(
    protocol_factory: Callable[[], asyncio.BaseProtocol],
    name: str | None = None,
    port: int = 0,
    *,
    encrypt: bool = True,
    routers: Routers = None,
) -> Server:
    """As `loop.create_server`. Without a name a unique one is made, and port 0 picks a free one."""
    return await Server.start(
        protocol_factory, partial(background.listen, name, port, encrypt=encrypt, routers=routers)
    )
