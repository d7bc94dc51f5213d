"""Joins a grid stream to something local, so that each sees the other end as it really ended."""

from typing import Protocol

import trio

from gridnet.connect.resumable import ResumableStream
from gridnet.transport.stream import Stream

GRACE = 2.0  # how long the last words of a side that takes no more data may wait for their reader


class End(Protocol):
    async def receive_some(self) -> bytes: ...

    async def send_all(self, data: bytes) -> None: ...

    async def send_eof(self) -> None: ...


async def bridge(local: End, stream: Stream) -> None:
    """Copy both ways until both have ended, and close `stream`.

    Raises `OSError` unless all data and both ends of stream got through; `stream`'s peer gets an error too.
    """
    failures: list[Exception] = []

    async def copy(source: End, sink: End) -> None:
        patience = 0.0
        try:
            while data := await source.receive_some():
                patience = GRACE
                await sink.send_all(data)
                patience, data = 0.0, b""  # an idle connection holds no buffer
            patience = GRACE
            await sink.send_eof()
            if isinstance(sink, ResumableStream):
                await sink.wait_delivered()
        except (OSError, trio.BrokenResourceError) as error:
            failures.append(error)
            scope.deadline = min(scope.deadline, trio.current_time() + patience)

    clean = False
    try:
        async with trio.open_nursery() as nursery:
            scope = nursery.cancel_scope
            nursery.start_soon(copy, local, stream)
            nursery.start_soon(copy, stream, local)
        if failures:
            raise ConnectionAbortedError(str(failures[0])) from failures[0]
        clean = True
    finally:
        stream.close(clean=clean)
