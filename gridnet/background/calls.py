"""Opening something on the trio thread, from a caller that may give up at any moment."""

import asyncio
import errno
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import TypeVar

import trio

from gridnet.background.thread import running
from gridnet.transport.keeper import Closable

T = TypeVar("T", bound=Closable)


def run(opener: Callable[[], Awaitable[T]]) -> T:
    """Block until it is open. Ctrl-C cancels it, and nothing stays open."""
    future = _submit(opener)
    try:
        return future.result()
    except BaseException:
        _abandon(future)
        raise


async def run_async(opener: Callable[[], Awaitable[T]]) -> T:
    """The same under asyncio."""
    future = _submit(opener)
    try:
        return await asyncio.wrap_future(future)
    except BaseException:
        _abandon(future)
        raise


def _submit(opener: Callable[[], Awaitable[T]]) -> Future[T]:
    thread, scope = running(), trio.CancelScope()
    future: Future[T] = Future()

    def fail(error: Exception) -> None:
        with suppress(InvalidStateError):
            future.set_exception(error)

    async def attempt() -> None:
        try:
            with scope:
                opened = await opener()
                try:
                    future.set_result(opened)
                except InvalidStateError:
                    opened.close(clean=False)
        except Exception as error:
            fail(error)
        finally:
            fail(ConnectionAbortedError(errno.ECONNABORTED, "this process is leaving the grid"))

    def start() -> None:
        try:
            thread.nursery.start_soon(attempt)
        except RuntimeError as error:  # the thread is in its last moments
            fail(error)

    future.add_done_callback(lambda done: thread.call_soon(scope.cancel) if done.cancelled() else None)
    thread.call_soon(start)
    return future


def _abandon(future: Future[T]) -> None:
    if not future.cancel() and not future.exception():
        future.result().close(clean=False)
