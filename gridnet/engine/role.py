"""The role that makes a pool's worker a Dask worker."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import msgspec

from gridnet.engine.loop import run_asyncio
from gridnet.engine.servers import Worker, open_server, via_routers_of
from gridnet.pool import Pool, Role, count_cores

Equipment = Callable[[], AbstractAsyncContextManager[Any]]  # yields a Dask worker plugin

REJOIN = 1.0  # seconds between losing the scheduler and trying it again


async def be_dask_worker(pool: Pool, role: Role, scheduler: str, equipment: Equipment) -> None:
    identity = {"member": lambda _: msgspec.json.encode(pool.me), "host": lambda _: socket.gethostname()}

    async def serve() -> None:
        while True:
            async with (
                equipment() as plugin,
                open_server(
                    Worker,
                    security=via_routers_of(pool),
                    scheduler_ip=scheduler,
                    nthreads=1,
                    memory_limit=0,
                    plugins=[plugin],
                    startup_information=identity,
                    metrics={"load": lambda _: machine_load()},
                ) as worker,
            ):
                worker.batched_stream.interval = 0
                await worker.finished()
            await asyncio.sleep(REJOIN)

    await run_asyncio(serve)


def machine_load() -> tuple[float, int]:
    """The load average, and the cores that carry it. Those that a batch system set aside are all ours."""
    cores = count_cores()
    return os.getloadavg()[0] if cores == os.cpu_count() else 0.0, cores
