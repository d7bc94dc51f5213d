"""A channel that many tasks can write to without waiting."""

from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import trio

from gridnet.tasks import open_service_nursery
from gridnet.transport.channel import MAX_MESSAGE, Channel, frame
from gridnet.wire.control import Ping

MAX_QUEUED = 2 * MAX_MESSAGE

# What using a link raises once it is no longer any good, apart from ProtocolError.
LINK_LOST = (trio.BrokenResourceError, trio.ClosedResourceError, EOFError)


class Link(Channel):
    """One writer task sends what is posted. If the other end falls too far behind, the link breaks."""

    def __init__(self, stream: trio.abc.Stream, incoming_type: Any, *, limit: int = MAX_MESSAGE) -> None:
        super().__init__(stream, incoming_type, limit=limit)
        self.heard = trio.current_time()
        self._queue = bytearray()
        self._posted = trio.lowlevel.ParkingLot()
        self._writing = trio.CancelScope()
        self._finishing = False
        self._why_closed = ""

    def post(self, message: object) -> None:
        self.post_frame(frame(message))

    def post_frame(self, framed: bytes) -> None:
        if len(self._queue) + len(framed) > MAX_QUEUED:
            self.abort("it has stopped reading")
        elif not self._writing.cancel_called:
            self._queue += framed
            self._posted.unpark()

    def finish(self) -> None:
        """Close cleanly once what was posted has been sent."""
        self._finishing = True
        self._posted.unpark()

    def abort(self, why: str = "the link was closed") -> None:
        """Close now. A task that is receiving gets `trio.ClosedResourceError`."""
        self._why_closed = self._why_closed or why
        self._writing.cancel()

    async def receive(self) -> Any:
        try:
            message = await super().receive()
        except trio.ClosedResourceError:
            raise trio.ClosedResourceError(self._why_closed or "the link is broken") from None
        self.heard = trio.current_time()
        return message

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the writer. Leaving the block closes the stream and drops what is still queued."""
        async with open_service_nursery() as nursery:
            nursery.start_soon(self._write)
            yield

    async def _write(self) -> None:
        with self._writing, suppress(*LINK_LOST):
            async with self.stream:
                while self._queue or not self._finishing:
                    if self._queue:
                        batch, self._queue = self._queue, bytearray()
                        await self.stream.send_all(batch)
                    else:
                        await self._posted.park()
        self.abort()


class Heartbeat:
    """Pings along a link, to measure it and to notice when it has gone quiet.

    A link that is slow to answer is `doubtful`, and worth avoiding. Only a long silence ends it.
    """

    def __init__(self, link: Link, round_trip: float, on_change: Callable[[], None]) -> None:
        self.doubtful = False
        self.interval = 0.4
        self._link = link
        self._on_change = on_change
        self._samples = deque([round_trip], maxlen=8)
        self._answered = trio.Event()

    @property
    def round_trip(self) -> float:
        return min(self._samples)  # a busy host only ever adds to a sample

    def note_pong(self) -> None:
        self._answered.set()

    async def run(self, dead_after: float) -> None:
        while True:
            sent, self._answered = trio.current_time(), trio.Event()
            self._link.post(Ping())
            with trio.move_on_after(0.8 + 4 * self.round_trip):
                await self._answered.wait()
            if self._answered.is_set():
                self._samples.append(trio.current_time() - sent)
            else:
                self.doubtful = True
                self._on_change()
                with trio.move_on_after(dead_after):
                    await self._answered.wait()
                if not self._answered.is_set():
                    self._link.abort(f"it was silent for {dead_after:g} s")
                    return
                self.doubtful = False
            self._on_change()
            await trio.sleep(self.interval)
