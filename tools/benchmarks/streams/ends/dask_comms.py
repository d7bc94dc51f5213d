"""Dask's comms, `tls://` and `gridnet://`. Each write is one message."""

import asyncio
from contextlib import suppress

import numpy
from distributed.comm import CommClosedError, connect, listen
from distributed.protocol import to_serialize

from tools.benchmarks.streams.ends.asyncio_streams import Asyncio

_LARGE = 4096  # from here on a message travels as an array in a frame of its own, like a task's result


class Connection:
    def __init__(self, comm):
        self._comm = comm

    async def send_all(self, data):
        body = bytes(data) if len(data) < _LARGE else to_serialize(numpy.frombuffer(data, numpy.uint8))
        await self._comm.write({"data": body})

    async def receive_some(self):
        with suppress(CommClosedError):
            return memoryview((await self._comm.read())["data"])
        return b""

    async def aclose(self):
        await self._comm.close()


class Comms(Asyncio):
    async def serve(self, handler, announce):
        where = f"tls://{self.host}:0" if self.certificate else "gridnet://"
        listener = await listen(
            where, lambda comm: handler(Connection(comm)), ssl_context=self.tls(server=True)
        )
        announce([listener.contact_address])
        await asyncio.Event().wait()

    async def connect(self):
        return Connection(await connect(*self.target, ssl_context=self.tls(server=False)))
