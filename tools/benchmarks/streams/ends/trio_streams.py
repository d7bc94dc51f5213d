"""Trio streams: plain, `trio.SSLStream` and gridnet's."""

import socket
from contextlib import asynccontextmanager, suppress

import trio

from tools.benchmarks.streams.ends.base import BACKLOG, PORT, End


class Trio(End):
    run = staticmethod(trio.run)
    in_thread = staticmethod(trio.to_thread.run_sync)

    async def together(self, functions):
        async with trio.open_nursery() as nursery:
            for function in functions:
                nursery.start_soon(function)

    async def serve(self, handler, announce):
        async def handle(stream):
            with suppress(trio.BrokenResourceError):
                async with stream:
                    await handler(stream)

        listener, address = await self.listen()
        announce(address)
        await trio.serve_listeners(handle, [listener])


class Tcp(Trio):
    def __init__(self, **options):
        super().__init__(**options)
        self._tls = self.tls(server=self.target is None)

    async def listen(self):
        (listener,) = await trio.open_tcp_listeners(0, host=self.host, backlog=BACKLOG)
        address = listener.socket.getsockname()
        return trio.SSLListener(
            listener, self._tls, https_compatible=True
        ) if self._tls else listener, address

    async def connect(self):
        sock = trio.socket.socket()
        await sock.connect(tuple(self.target))
        stream = trio.SocketStream(sock)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 0)  # trio's 16 KiB slows bulk down
        return trio.SSLStream(stream, self._tls, https_compatible=True) if self._tls else stream


class Grid(Trio):
    @asynccontextmanager
    async def opened(self):
        import gridnet

        async with gridnet.open_factory() as self._factory:
            yield

    async def listen(self):
        return await self._factory.listen(PORT, encrypt=self.encrypt), (self._factory.name, PORT)

    async def connect(self):
        stream = await self._factory.connect(*self.target, encrypt=self.encrypt)
        if len(stream.path.routers) != self.routers:
            raise RuntimeError(f"the path is {stream.path}, and should have {self.routers} routers")
        return stream
