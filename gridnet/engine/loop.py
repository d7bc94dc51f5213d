"""An asyncio loop, which Dask needs, in a thread that a trio task owns."""

import asyncio
import concurrent.futures
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import TypeVar

import trio

from gridnet.tasks import open_service_nursery

T = TypeVar("T")

FAREWELL = 5.0  # how long cancelled asyncio code gets to tidy up


async def run_asyncio(main: Callable[[], Awaitable[object]]) -> None:
    """Run `main()` in a new thread. Cancelling this cancels it, and waits for it to end."""
    cancelled = concurrent.futures.Future[None]()

    async def guarded() -> None:
        task = asyncio.ensure_future(main())
        asyncio.wrap_future(cancelled).add_done_callback(lambda _: task.cancel())
        with suppress(asyncio.CancelledError):
            await task

    async def run() -> None:
        with patience:
            await trio.to_thread.run_sync(lambda: asyncio.run(guarded()), abandon_on_cancel=True)
        nursery.cancel_scope.cancel()

    patience = trio.CancelScope(shield=True)
    async with open_service_nursery() as nursery:
        nursery.start_soon(run)
        try:
            await trio.sleep_forever()
        finally:
            patience.relative_deadline = FAREWELL
            with suppress(concurrent.futures.InvalidStateError):
                cancelled.set_result(None)


@asynccontextmanager
async def enter_asyncio(context: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
    """Keep an asyncio context manager entered, in a thread of its own, during this block."""
    token = trio.lowlevel.current_trio_token()
    send, receive = trio.open_memory_channel[T](1)

    async def hold() -> None:
        async with context as value:
            token.run_sync_soon(send.send_nowait, value)
            await asyncio.Event().wait()

    async with open_service_nursery() as nursery:
        nursery.start_soon(run_asyncio, hold)
        yield await receive.receive()
