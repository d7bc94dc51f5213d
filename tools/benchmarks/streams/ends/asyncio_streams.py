"""asyncio's reader and writer: over TLS, and gridnet's."""

import asyncio
from contextlib import suppress

from tools.benchmarks.streams.ends.base import BACKLOG, PORT, End

_MOST = 2**20


class Connection:
    def __init__(self, reader, writer):
        self._reader, self._writer = reader, writer

    async def send_all(self, data):
        self._writer.write(data)
        await self._writer.drain()

    def receive_some(self):
        return self._reader.read(_MOST)

    async def aclose(self):
        self._writer.close()
        await self._writer.wait_closed()


class Asyncio(End):
    in_thread = staticmethod(asyncio.to_thread)

    @staticmethod
    def run(function, *args):
        asyncio.run(function(*args))

    async def together(self, functions):
        await asyncio.gather(*(function() for function in functions))

    async def serve(self, handler, announce):
        async def handle(reader, writer):
            with suppress(OSError):
                await handler(Connection(reader, writer))
            writer.close()

        server, address = await self.listen(handle)
        announce(address)
        await server.serve_forever()


class Tcp(Asyncio):
    def __init__(self, **options):
        super().__init__(**options)
        self._options = {"ssl": self.tls(server=self.target is None), "limit": _MOST}

    async def listen(self, handle):
        server = await asyncio.start_server(handle, self.host, 0, backlog=BACKLOG, **self._options)
        return server, server.sockets[0].getsockname()

    async def connect(self):
        return Connection(*await asyncio.open_connection(*self.target, **self._options))


class Grid(Asyncio):
    async def listen(self, handle):
        import gridnet.asyncio

        server = await gridnet.asyncio.start_server(handle, None, PORT)
        return server, (server.address.name, PORT)

    async def connect(self):
        import gridnet.asyncio

        return Connection(*await gridnet.asyncio.open_connection(*self.target))
