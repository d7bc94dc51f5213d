"""A cluster on a pool, kept running in the background for blocking code."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import suppress
from typing import Any, TypeVar

import trio

from gridnet.engine.cluster import Cluster, open_cluster
from gridnet.engine.errors import EngineError, warn
from gridnet.engine.loop import enter_asyncio
from gridnet.engine.role import Equipment, be_dask_worker
from gridnet.engine.servers import via_routers_of
from gridnet.errors import SettingsError
from gridnet.local import open_pool
from gridnet.pool import Member, Pool

T = TypeVar("T")

MUSTER = 10.0  # how long the start waits for the workers that are in the pool already


class Session:
    """Joins `pool`, or makes a private one, with `workers` local workers.

    Each worker, present or later, enters `equipment()` and becomes a server of `cluster`.
    """

    def __init__(
        self,
        pool: str | None,
        workers: int | None,
        equipment: Equipment,
    ) -> None:
        if pool is None and workers == 0:
            raise SettingsError("without a pool, at least one local worker is needed")
        self._ended: BaseException | None = None
        self._pending: dict[Future[Any], Callable[[], object]] = {}  # and what cancels each
        self._lock = threading.Lock()
        self._stop = Future[None]()
        started = Future[Cluster]()

        async def main() -> None:
            token = trio.lowlevel.current_trio_token()
            scopes = [trio.CancelScope()]  # only the last is cancelled: once in the pool, we leave politely
            self._stop.add_done_callback(lambda _: _call_in_trio(token, lambda: scopes[-1].cancel()))
            with scopes[0]:
                async with open_pool(pool, workers=workers) as members:
                    with trio.CancelScope() as hosting:
                        scopes.append(hosting)
                        await self._host(members, pool, equipment, started)

        self._thread = threading.Thread(target=self._run, args=(main,), name="gridnet-engine", daemon=True)
        self._pending[started] = bool
        self._thread.start()
        try:
            self.cluster = started.result()
        except BaseException:
            self.close()
            raise
        _open_sessions.add(self)

    @property
    def ended(self) -> bool:
        return self._ended is not None

    def start(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """Run a coroutine on the cluster's loop. If the session ends first, the future gets the reason."""
        outcome = Future[T]()

        def settle(inner: Future[T]) -> None:
            with self._lock:
                if not self._pending.pop(outcome, None):
                    return
            error = EngineError("the work was cancelled") if inner.cancelled() else inner.exception()
            if error is not None:
                outcome.set_exception(error)
            else:
                outcome.set_result(inner.result())

        with self._lock:
            if self._ended is not None:
                coroutine.close()
                raise self._ended
            inner = asyncio.run_coroutine_threadsafe(coroutine, self.cluster.loop)
            self._pending[outcome] = inner.cancel
        inner.add_done_callback(settle)
        return outcome

    def call(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Start, and wait. Ctrl-C cancels the coroutine."""
        outcome = self.start(coroutine)
        try:
            if (error := outcome.exception()) is not None:  # `result` overlooks a falsy exception
                raise error
            return outcome.result()
        finally:
            self.cancel(outcome)

    def cancel(self, outcome: Future[Any]) -> None:
        """Cancel what `start` started, unless it has ended."""
        with self._lock:
            cancel = self._pending.get(outcome)
        if cancel:
            with suppress(RuntimeError):  # the loop has ended
                cancel()

    def finish(self) -> None:
        """Wait for what has been started, and close. The end of the program does this too."""
        try:
            with self._lock:
                pending = list(self._pending)
            wait(pending)
        finally:
            self.close()

    def close(self) -> None:
        """End whatever still runs, and wait until the local workers are gone."""
        self._end(EngineError("the workers have been shut down"))
        with suppress(InvalidStateError):
            self._stop.set_result(None)
        self._thread.join()
        _open_sessions.discard(self)

    def _run(self, main: Callable[[], Coroutine[Any, Any, None]]) -> None:
        try:
            trio.run(main)
        except BaseException as error:
            self._end(error)

    def _end(self, reason: BaseException) -> None:
        with self._lock:
            if self._ended is None:
                self._ended = reason
            pending, self._pending = self._pending, {}
        for future, cancel in pending.items():
            with suppress(RuntimeError):  # the loop has ended
                cancel()
            future.set_exception(self._ended)

    async def _host(
        self, pool: Pool, name: str | None, equipment: Equipment, started: Future[Cluster]
    ) -> None:
        def on_failure(worker: Member, error: Exception) -> None:
            if role.failed.issuperset(pool.workers):
                raise EngineError(f"no worker can run tasks: {error}") from error
            warn(f"worker {worker.name} is left out: {error}")

        def all_present() -> bool:
            serving = {server.member for server in list(cluster.servers.values())}
            return all(worker in serving or worker in role.failed for worker in pool.workers)

        async with (
            enter_asyncio(open_cluster(via_routers_of(pool), name)) as cluster,
            pool.run_role(
                be_dask_worker, cluster.scheduler.address, equipment, on_failure=on_failure
            ) as role,
        ):
            events, cluster.enlisted = pool.events(), pool.workers
            with trio.move_on_after(MUSTER):
                while not all_present():
                    await trio.sleep(0.01)
            with self._lock:
                if self._ended is None:
                    del self._pending[started]
                    started.set_result(cluster)
            async for event in events:
                cluster.enlisted = pool.workers
                if pool.terminated:
                    raise EngineError(f"the pool {pool.name} was terminated")
                if event.is_departure:
                    asyncio.run_coroutine_threadsafe(cluster.expel(event.member), cluster.loop)


def _call_in_trio(token: trio.lowlevel.TrioToken, function: Callable[[], object]) -> None:
    with suppress(trio.RunFinishedError):
        token.run_sync_soon(function)


def _finish_open_sessions() -> None:
    for session in _open_sessions.copy():
        session.finish()


_open_sessions: set[Session] = set()
os.register_at_fork(after_in_child=_open_sessions.clear)
# Like the standard executors: by the time of `atexit`, the thread pools that Dask needs take no more work.
threading._register_atexit(_finish_open_sessions)  # type: ignore[attr-defined]
