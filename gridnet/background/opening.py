"""Connecting and listening. These run on the trio thread, through `run` or `run_async`."""

import itertools
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

import trio

from gridnet.address import MAX_PORT, Address, checked_name, checked_port
from gridnet.background.connection import Connection
from gridnet.background.nodes import Node, Routers, endpoints_here, using_node
from gridnet.connect.listener import Listener
from gridnet.errors import ConnectTimeoutError

Deliver = Callable[[Connection], Awaitable[object]]

SUFFIX = ".grid"

# A dialler has no port, but servers tell their clients apart by address, so each end makes one up.
_client_ports = itertools.cycle(range(1024, MAX_PORT + 1))


def node_name(host: str) -> str:
    """`bob`, `bob.grid` and `Bob.Grid.` are one node."""
    return checked_name(host.lower().removesuffix(f"{SUFFIX}.").removesuffix(SUFFIX))


async def connect(
    host: str | Address,
    port: int | str | None = None,
    *,
    source: str | None = None,
    timeout: float | None = None,
    encrypt: bool = True,
    routers: Routers = None,
) -> Connection:
    """Connect to a name and a port, or to a server's address, as the node `source` or without a name."""
    if isinstance(host, Address):
        address = host
    else:
        address = Address.parse(host) if port is None else Address(node_name(host), checked_port(port))
    limit = float("inf") if timeout is None else timeout
    with trio.move_on_after(limit) as opening:
        async with using_node(source and node_name(source), routers) as node:
            # The factory keeps the time from here, since its error says what was tried.
            left, opening.deadline = max(0, opening.deadline - trio.current_time()), float("inf")
            address = replace(address, endpoints=address.endpoints or endpoints_here(address.name, node))
            stream = await node.factory.connect(
                address, timeout=None if timeout is None else left, encrypt=encrypt
            )
            sockname = node.factory.name, next(_client_ports)
            return Connection(stream, node, sockname, (address.name, address.port))
    raise ConnectTimeoutError(f"can't connect to {address.name}: no router answered in {limit:g} s")


class Acceptor:
    """A listener that gives each connection to `deliver`, on the trio thread."""

    def __init__(self, listener: Listener, node: Node) -> None:
        self.address = listener.address
        self.sockname = listener.address.name, listener.address.port
        self.node = node
        self._listener = listener
        node.hold(self, self.close_now)

    async def serve(self, deliver: Deliver) -> None:
        with suppress(trio.ClosedResourceError):
            while True:
                stream = await self._listener.accept()
                await deliver(
                    Connection(stream, self.node, self.sockname, (stream.peer, next(_client_ports)))
                )

    def close(self, *, clean: bool = True) -> None:
        """From any thread. Whatever this process does on the grid next finds the port free."""
        self.node.thread.call_soon(self.close_now)

    def close_now(self) -> None:
        self._listener.close()
        self.node.release(self)


async def listen(
    host: str | None,
    port: int | str,
    deliver: Deliver,
    *,
    encrypt: bool = True,
    routers: Routers = None,
) -> Acceptor:
    """Listen as the node `host`, or as the process's nameless node."""
    async with using_node(host and node_name(host), routers) as node:
        acceptor = Acceptor(await node.factory.listen(checked_port(port), encrypt=encrypt), node)
        node.start_soon(lambda: acceptor.serve(deliver))
        return acceptor
