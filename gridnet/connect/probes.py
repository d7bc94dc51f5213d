"""The service on port 0 of every node, which answers other members' probes."""

from contextlib import suppress

import trio

from gridnet.connect.listener import Listener
from gridnet.connect.node import Node


async def serve_probes(node: Node, listener: Listener) -> None:
    with suppress(trio.ClosedResourceError):
        while True:
            (await listener.accept()).close(clean=True)
