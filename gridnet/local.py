"""Running with no set-up: a private router, a nameserver and worker processes, all on this machine."""

import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

import gridnet
from gridnet.errors import SettingsError
from gridnet.pool import Pool, count_cores, join, run_nameserver, run_workers
from gridnet.tasks import open_service_nursery
from gridnet_router import open_router


@asynccontextmanager
async def open_grid() -> AsyncIterator[list[str]]:
    """Run an unpublished router on loopback, and a nameserver. Yields the value to pass as `routers`."""
    async with (
        open_router("local", listen="127.0.0.1:0", publish=False) as router,
        open_service_nursery() as nursery,
    ):
        await nursery.start(partial(run_nameserver, [router.address], settle=0))
        yield [router.address]


@asynccontextmanager
async def open_pool(
    name: str | None = None,
    *,
    workers: int | None = None,
    attributes: Mapping[str, object] | None = None,
    routers: str | Sequence[str] | None = None,
    **options: Any,
) -> AsyncIterator[Pool]:
    """Join the pool `name`, or without a name a private one, along with `workers` local worker processes.

    By default a private pool gets one per core, and a named pool none. They have the given `attributes`,
    are members when the block starts, and end with it. `options` are those of `join`.
    """
    if workers is None:
        workers = 0 if name is not None else count_cores()
    if workers < 0:
        raise SettingsError(f"there cannot be {workers} workers")
    async with AsyncExitStack() as stack:
        if name is None:
            name, routers = "local", await stack.enter_async_context(open_grid())
        factory = await stack.enter_async_context(gridnet.open_factory(routers=routers))
        pool = await stack.enter_async_context(join(factory, name, **options))
        nursery = await stack.enter_async_context(open_service_nursery())
        start = partial(run_workers, attributes=attributes, routers=routers, site=factory.site, path=sys.path)
        names = set(await nursery.start(start, name, workers))
        await pool.wait_until(lambda: pool.terminated or names <= {member.name for member in pool.members})
        yield pool
