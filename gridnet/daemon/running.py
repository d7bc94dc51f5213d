"""A router's life, from start-up to the signal that ends it."""

import signal
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import nullcontext
from functools import partial

import trio

from gridnet.daemon.metrics import serve_metrics
from gridnet.logs import log
from gridnet.tasks import open_service_nursery
from gridnet.transport.sockets import raise_descriptor_limit
from gridnet_router import Router, open_router


async def run_router(
    name: str | None,
    listen: str,
    peers: Sequence[str],
    *,
    nameserver: bool = False,
    metrics: str | None = None,
    on_ready: Callable[[], None] = lambda: None,
    task_status: trio.TaskStatus[Router] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Run until SIGTERM or SIGINT. The first signal drains, and a second ends the router at once."""
    raise_descriptor_limit()
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with open_router(name, listen=listen, peers=peers) as router:
            with serve_metrics(router, metrics) if metrics else nullcontext():
                async with open_service_nursery() as nursery:
                    if nameserver:
                        from gridnet.pool import run_nameserver

                        await nursery.start(partial(run_nameserver, routers=[router.address]))
                    log.info(
                        "the router %s listens on %s", router.name, ", ".join(map(str, router.endpoints))
                    )
                    on_ready()
                    task_status.started(router)
                    await anext(signals)
                await _drain(router, signals)


async def _drain(router: Router, signals: AsyncIterator[int]) -> None:
    async def stop_at_next_signal() -> None:
        await anext(signals)
        nursery.cancel_scope.cancel()

    if open_relays := router.report().open_relays:
        log.info("waiting for %d relays to end; signal again to stop at once", open_relays)
    async with open_service_nursery() as nursery:
        nursery.start_soon(stop_at_next_signal)
        await router.drain()
