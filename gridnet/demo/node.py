"""What runs on the demo's hosts. Each process ends when the demo does, as its line to the caller closes."""

import functools
import os
import time
from typing import Any

import trio

import gridnet
from gridnet.address import Method
from gridnet.demo.queens import Count, count_queens
from gridnet.demo.queens.search import load
from gridnet.errors import ProtocolError
from gridnet.lab import caller
from gridnet.pool import join, run_nameserver, work
from gridnet.tasks import open_service_nursery
from gridnet_router import open_router

ECHO_PORT = 7
POOL = "demo"


async def run_router(name: str, address: str, peers: list[str]) -> None:
    """Sends its port once it serves. The router with no peer to dial has the nameserver beside it."""
    listen = "127.0.0.1" if address == "127.0.0.1" else "0.0.0.0"
    async with (
        open_router(name, listen=f"{listen}:0", peers=peers, publish=False) as router,
        open_service_nursery() as nursery,
    ):
        if not peers:
            await nursery.start(functools.partial(run_nameserver, [router.address], settle=0))
        caller.send(f"{address}:{router.address.rpartition(':')[2]}")
        await _next_order()


async def run_node(name: str, site: str, methods: tuple[Method, ...]) -> None:
    """Is sent its router's address, and then orders: (method of `Node`, *arguments). It answers each."""
    router = await _next_order()
    async with (
        gridnet.open_factory(name, routers=[router], site=site, methods=methods) as factory,
        open_service_nursery() as nursery,
    ):
        nursery.start_soon(trio.serve_listeners, _echo, [await factory.listen(ECHO_PORT)])
        node = Node(factory, router, nursery)
        caller.send("attached")
        while True:
            order, *arguments = await _next_order()
            caller.send(await getattr(node, order)(*arguments))


class Node:
    def __init__(self, factory: gridnet.SocketFactory, router: str, nursery: trio.Nursery) -> None:
        self._factory = factory
        self._router = router
        self._nursery = nursery

    async def dial(self, target: str) -> tuple[Method, tuple[str, ...], float]:
        """The method, routers and seconds of a connection that then carried bytes both ways."""
        started = time.perf_counter()
        async with await self._factory.connect(target, ECHO_PORT) as stream:
            seconds = time.perf_counter() - started
            await stream.send_all(sent := os.urandom(1000))
            await stream.send_eof()
            if b"".join([data async for data in stream]) != sent:
                raise ProtocolError(f"{target} didn't echo what {self._factory.name} sent")
            return stream.path.method, stream.path.routers, seconds

    async def work(self, n: int) -> None:
        await trio.to_thread.run_sync(load, n)
        await self._nursery.start(work, self._factory, POOL)

    async def count(self, n: int, workers: int) -> Count:
        """Sends the fraction done, again and again, before it answers."""
        async with (
            gridnet.open_factory(routers=self._router, site=self._factory.site) as factory,
            join(factory, POOL) as pool,
        ):
            await pool.wait_until(lambda: len(pool.workers) == workers)
            return await count_queens(pool, n, on_progress=caller.send)


async def _echo(stream: gridnet.Stream) -> None:
    async for data in stream:
        await stream.send_all(data)
    await stream.aclose()


async def _next_order() -> Any:
    return await trio.to_thread.run_sync(caller.receive, abandon_on_cancel=True)
