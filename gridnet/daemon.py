"""A router as a process of its own: signals, descriptors, and the nameserver beside it."""

import resource
import signal
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import trio

from gridnet.logs import log
from gridnet.tasks import open_service_nursery
from gridnet_router import open_router


async def run_router(name: str | None, listen: str, peers: Sequence[str], nameserver: bool) -> None:
    """Run until SIGTERM or SIGINT. The first signal drains, and a second ends the router at once."""
    with suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with open_router(name, listen=listen, peers=peers) as router:
            log.info("the router %s listens on %s", router.name, ", ".join(map(str, router.endpoints)))
            async with open_service_nursery() as nursery:
                if nameserver:
                    from gridnet.pool import run_nameserver

                    nursery.start_soon(partial(run_nameserver, routers=[router.address]))
                await anext(signals)
            if open_relays := router.report().open_relays:
                log.info("waiting for %d relays to end; signal again to stop at once", open_relays)
            async with open_service_nursery() as nursery:

                async def stop_at_next_signal() -> None:
                    await anext(signals)
                    nursery.cancel_scope.cancel()

                nursery.start_soon(stop_at_next_signal)
                await router.drain()
