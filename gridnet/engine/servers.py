"""Dask's scheduler and worker, with nothing listening but `gridnet://`."""

import logging
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import distributed
from distributed.node import ServerNode
from distributed.protocol.serialize import Serialize

from gridnet.dask import Via
from gridnet.engine.errors import EngineError
from gridnet.logs import log
from gridnet.pool import Pool

# These only feed the dashboard, and wake an idle worker 150 times a second.
_SAMPLERS = ("tick", "ticks", "profile", "profile-cycle", "monitor")


class _WithoutHttp(ServerNode):
    def start_http_server(self, *args: object, **options: object) -> None:
        """Dask would open this port to anyone, even with its dashboard off."""


class Scheduler(_WithoutHttp, distributed.Scheduler):
    pass


class Worker(_WithoutHttp, distributed.Worker):
    pass


as_frame: Callable[[bytes], object] = Serialize  # for a handler's answer: Dask then doesn't copy it


def via_routers_of(pool: Pool) -> Via:
    """A private pool's router is in nobody's settings."""
    return Via([str(router) for router in pool.factory.settings.routers])


@asynccontextmanager
async def open_server(kind: type[Scheduler | Worker], **options: Any) -> AsyncIterator[Any]:
    """Dask's extensions are left out: stealing and memory management would undo our placement."""
    if not log.isEnabledFor(logging.DEBUG):  # what matters reaches the user as an exception
        for name in ("distributed", "distributed.client", "distributed.gc"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
    # Nothing is spilled or uploaded, so Dask's folder can go now, before a kill could leave it behind.
    with tempfile.TemporaryDirectory(prefix="gridnet-") as folder:
        server = kind(local_directory=folder, extensions={}, preload=[], dashboard=False, **options)
        server._workdir.release()  # type: ignore[union-attr]
    sys.path.remove(server.local_directory)  # it came first, where code shipping looks for the script's
    for name in _SAMPLERS:
        server.periodic_callbacks.pop(name, None)
    try:
        try:
            await server
        except RuntimeError as error:
            raise EngineError(f"Dask did not start: {error.__cause__ or error}") from error
        yield server
    finally:
        await (server.close(executor_wait=False) if isinstance(server, Worker) else server.close())
