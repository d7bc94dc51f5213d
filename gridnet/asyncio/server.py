"""What `start_server` returns."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple, Self

from gridnet import background
from gridnet.asyncio.transport import Transport
from gridnet.background.connection import Connection, Name
from gridnet.background.opening import Deliver


class _Bound(NamedTuple):
    """Enough of a socket for `server.sockets[0].getsockname()`."""

    name: Name

    def getsockname(self) -> Name:
        return self.name


class Server(asyncio.AbstractServer):
    """Serves from the start. `str(server.address)` can be connected to without a router."""

    def __init__(self, acceptor: background.Acceptor, closed: asyncio.Event) -> None:
        self.address = acceptor.address
        self._acceptor = acceptor
        self._closed = closed
        self._loop = asyncio.get_running_loop()
        # As with asyncio's own, the loop keeps a server alive until one of them is closed.
        self._anchor = self._loop.call_later(math.inf, id, self)

    def __del__(self) -> None:
        self._acceptor.close()

    @classmethod
    async def start(
        cls,
        protocol_factory: Callable[[], asyncio.BaseProtocol],
        listen: Callable[[Deliver], Awaitable[background.Acceptor]],
    ) -> Self:
        loop, closed = asyncio.get_running_loop(), asyncio.Event()

        def admit(connection: Connection) -> None:
            if closed.is_set():
                connection.close(clean=False)
            else:
                Transport.start(connection, protocol_factory)

        async def deliver(connection: Connection) -> None:
            try:
                loop.call_soon_threadsafe(admit, connection)
            except RuntimeError:  # the loop has been closed
                connection.close(clean=False)

        acceptor = await background.run_async(partial(listen, deliver))
        return cls(acceptor, closed)

    @property
    def sockets(self) -> tuple[_Bound, ...]:
        return (_Bound(self._acceptor.sockname),) if self.is_serving() else ()

    def get_loop(self) -> asyncio.AbstractEventLoop:
        return self._loop

    def is_serving(self) -> bool:
        return not self._closed.is_set()

    async def start_serving(self) -> None:
        if not self.is_serving():
            raise RuntimeError("this server is closed")

    async def serve_forever(self) -> None:
        await self.start_serving()
        try:
            await self._closed.wait()
        finally:
            self.close()
        raise asyncio.CancelledError  # which is how asyncio's own servers end

    def close(self) -> None:
        """Stop listening. Connections that were accepted stay open."""
        self._acceptor.close()
        self._anchor.cancel()
        self._closed.set()

    async def wait_closed(self) -> None:
        await self._closed.wait()
