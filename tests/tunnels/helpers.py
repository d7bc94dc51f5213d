from contextlib import asynccontextmanager

import trio

import gridnet
from gridnet import tunnels
from gridnet.address import Address, Endpoint
from gridnet.tasks import open_service_nursery

ANY_PORT = Endpoint("localhost", 0)


@asynccontextmanager
async def open_service():
    """A TCP listener on loopback, and its endpoint."""
    (listener,) = await trio.open_tcp_listeners(0, host="127.0.0.1")
    async with listener:
        yield listener, Endpoint("localhost", listener.socket.getsockname()[1])


@asynccontextmanager
async def open_tunnel(method=None, *, socks=False):
    """Yield a local endpoint that leads to bob's port 80, and the listener of the service exposed there."""
    async with (
        open_service() as (listener, service),
        gridnet.open_factory("bob") as bob,
        gridnet.open_factory("alice", methods=method and [method]) as alice,
        open_service_nursery() as nursery,
    ):
        await nursery.start(tunnels.expose, bob, {80: service})
        if socks:
            yield await nursery.start(tunnels.serve_socks, alice, ANY_PORT), listener
        else:
            yield await nursery.start(tunnels.forward, alice, ANY_PORT, Address("bob", 80)), listener


async def read_until_reset(stream):
    """Return what arrived. A clean end fails the test."""
    received = bytearray()
    try:
        async for chunk in stream:
            received += chunk
    except trio.BrokenResourceError:
        return received
    raise AssertionError(f"a clean end after {len(received)} bytes")
