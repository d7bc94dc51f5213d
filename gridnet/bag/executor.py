"""A bag of Python calls, behind the standard library's interface."""

import asyncio
import concurrent.futures
import copy
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, Literal, ParamSpec, Self, TypeVar

from gridnet.bag.replication import Policy, WorkQueue
from gridnet.bag.workshop import open_workshop, run_function
from gridnet.engine.attributes import Requires, parse_requires
from gridnet.engine.cluster import Server
from gridnet.engine.session import Session
from gridnet.pool import Failure, dumps, loads

P = ParamSpec("P")
T = TypeVar("T")


class Executor(concurrent.futures.Executor):
    """Runs calls on the workers of `pool`, or without one on `workers` local processes (one per core).

    Calls go only to workers with the attributes in `requires`. If they are `repeatable`, idle workers run
    further copies of them, and the first to finish counts.
    """

    def __init__(
        self,
        pool: str | None = None,
        *,
        workers: int | None = None,
        requires: Requires = (),
        repeatable: bool = False,
        policy: Policy = Policy(),  # noqa: B008
    ) -> None:
        self._requires, self._repeatable = parse_requires(requires), repeatable
        self._session = Session(pool, workers, partial(open_workshop, for_functions=True))
        self._queue = WorkQueue(self._session.cluster, policy)
        self.statistics = self._queue.statistics
        self._unfinished: set[Future[Any]] = set()
        self._closing = threading.Event()
        self._lock = threading.Lock()

    def options(self, *, requires: Requires | None = None, repeatable: bool | None = None) -> Self:
        """The same executor, with other settings for what is submitted through the result."""
        view = copy.copy(self)
        view._requires = self._requires if requires is None else parse_requires(requires)
        view._repeatable = self._repeatable if repeatable is None else repeatable
        return view

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        self._session.cluster.check_possible(self._requires)
        call = _Call(dumps(partial(function, *args, **kwargs)))
        with self._lock:
            if self._closing.is_set():
                raise RuntimeError("cannot schedule new futures after shutdown")
            running = self._session.start(self._run(call))
            self._unfinished.add(call.future)
        call.future.add_done_callback(self._unfinished.discard)
        running.add_done_callback(call.settle)
        return call.future

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
    ) -> Iterator[T]:
        """`chunksize` calls make one task, which suits calls that take less than some milliseconds."""
        if chunksize < 1:
            raise ValueError("chunksize must be at least 1")
        if chunksize == 1:
            return super().map(fn, *iterables, timeout=timeout)

        def call_each(chunk: list[tuple[Any, ...]]) -> list[T]:  # travels by value, so needs no import there
            return [fn(*args) for args in chunk]

        calls = zip(*iterables, strict=False)
        chunks = iter(lambda: list(itertools.islice(calls, chunksize)), [])
        return itertools.chain.from_iterable(super().map(call_each, chunks, timeout=timeout))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._stop_taking(cancel_futures)
        if wait:
            self._session.finish()
        else:
            threading.Thread(target=self._session.finish).start()

    def kill(self) -> None:
        """Shut down at once. Waiting calls are cancelled, and running ones are killed and get an error."""
        self._stop_taking(cancel=True)
        self._session.close()

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> Literal[False]:
        if kind is KeyboardInterrupt:
            self.kill()
        self.shutdown()
        return False

    def _stop_taking(self, cancel: bool) -> None:
        with self._lock:
            self._closing.set()
        if cancel:
            for future in self._unfinished.copy():
                future.cancel()

    async def _run(self, call: "_Call") -> Any:
        async def attempt(server: Server, win: Callable[[], None]) -> Any:
            result = call.begin() and loads(
                await self._session.cluster.run(server, run_function, call.pickled)
            )
            if isinstance(result, Failure):
                raise _Raised(result.exception())
            return result

        loop = asyncio.get_running_loop()
        work = asyncio.ensure_future(self._queue.run(attempt, self._requires, self._repeatable))
        call.future.add_done_callback(partial(_pass_on_cancel, work, loop))
        return await work


class _Raised(Exception):
    """Carries a call's own exception past asyncio and the queue, which give some kinds a meaning."""


class _Call:
    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled
        self.future = Future[Any]()
        self._wanted: bool | None = None

    def begin(self) -> bool:
        """Whether it is still wanted. From the first time, it can no longer be cancelled."""
        if self._wanted is None:
            self._wanted = self.future.set_running_or_notify_cancel()
        return self._wanted

    def settle(self, outcome: Future[Any]) -> None:
        if self.begin():
            if (error := outcome.exception()) is None:
                self.future.set_result(outcome.result())
            else:
                self.future.set_exception(error.args[0] if isinstance(error, _Raised) else error)


def _pass_on_cancel(work: asyncio.Future[Any], loop: asyncio.AbstractEventLoop, future: Future[Any]) -> None:
    if future.cancelled():
        with suppress(RuntimeError):  # the loop has ended
            loop.call_soon_threadsafe(work.cancel)
