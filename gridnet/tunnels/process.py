"""A tunnel as a process of its own."""

import signal
from collections.abc import Awaitable, Callable

import trio

from gridnet.connect.factory import SocketFactory, open_factory
from gridnet.tasks import open_service_nursery
from gridnet.transport.sockets import raise_descriptor_limit


async def run_tunnel(name: str | None, tunnel: Callable[[SocketFactory], Awaitable[None]]) -> int:
    """Run `tunnel` on a new node, and return the number of the signal that stopped it, or 0.

    Stopping in good order tells the other ends, which would otherwise wait for their streams to resume.
    """
    raise_descriptor_limit()
    stopped_by = 0

    async def watch() -> None:
        nonlocal stopped_by
        stopped_by = await anext(signals)
        nursery.cancel_scope.cancel()

    # ssh ends its ProxyCommand with SIGHUP, which stays ignored under nohup.
    stopping = signal.SIGTERM, signal.SIGINT, signal.SIGHUP
    heeded = [each for each in stopping if signal.getsignal(each) is not signal.SIG_IGN]
    with trio.open_signal_receiver(*heeded) as signals:
        async with open_service_nursery() as nursery:
            nursery.start_soon(watch)
            async with open_factory(name) as factory:
                await tunnel(factory)
    return stopped_by
