"""Moving a relay's bytes. The router keeps none of them, so TCP's backpressure reaches end to end."""

import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio
from trio.lowlevel import wait_readable, wait_writable

from gridnet.transport import kernel

PIPE_SIZE = 1024 * 1024
MAX_PIPES = 32  # half of what Linux lets one user have in pipes of that size
_COPY_SIZE = 256 * 1024


class SinkLostError(Exception):
    """The socket being written to is gone."""


class Pumps:
    def __init__(self, megabytes_per_second: float | None) -> None:
        self.moved = 0
        self._idle_pipes: list[kernel.Pipe] = []
        self._unmade_pipes = MAX_PIPES if kernel.LINUX else 0
        self._buffer = memoryview(bytearray(_COPY_SIZE))
        self._rate = megabytes_per_second and megabytes_per_second * 1e6
        # Under a cap, small steps keep a bulk stream from making the others wait long.
        self._step = min(PIPE_SIZE, max(1024, int(self._rate / 100))) if self._rate else PIPE_SIZE
        self._paid_until = -float("inf")

    async def pump(self, source: socket.socket, sink: socket.socket, count: Callable[[int], None]) -> None:
        """Return when `source` has ended, however it ended."""
        with suppress(OSError):
            while True:
                await wait_readable(source)
                try:
                    size = await self._move(source, sink)
                except BlockingIOError:
                    continue
                if not size:
                    return
                self.moved += size
                count(size)
                if self._rate:
                    self._paid_until = max(self._paid_until, trio.current_time() - 0.02) + size / self._rate
                    await trio.sleep_until(self._paid_until)

    async def discard(self, source: socket.socket) -> None:
        """Return when `source` has ended."""
        with suppress(OSError):
            while True:
                await wait_readable(source)
                with suppress(BlockingIOError):
                    if not source.recv_into(self._buffer):
                        return

    def release_pipes(self) -> None:
        """Idle pipes count against the user's quota too."""
        while self._idle_pipes:
            self._idle_pipes.pop().close()
            self._unmade_pipes += 1

    def _move(self, source: socket.socket, sink: socket.socket) -> Awaitable[int]:
        if not self._idle_pipes and self._unmade_pipes:
            with suppress(OSError):  # out of descriptors: copying needs none
                self._idle_pipes.append(kernel.Pipe(PIPE_SIZE))
                self._unmade_pipes -= 1
        return self._splice(source, sink) if self._idle_pipes else self._copy(source, sink)

    async def _splice(self, source: socket.socket, sink: socket.socket) -> int:
        pipe, left = self._idle_pipes.pop(), 0
        try:
            size = left = pipe.fill(source.fileno(), self._step)
            while left:
                try:
                    left -= pipe.drain(sink.fileno(), left)
                except BlockingIOError:
                    await wait_writable(sink)
                except OSError as error:
                    raise SinkLostError from error
            return size
        finally:
            if left:
                pipe.close()
                self._unmade_pipes += 1
            else:
                self._idle_pipes.append(pipe)

    async def _copy(self, source: socket.socket, sink: socket.socket) -> int:
        """Peek, send, and only then take what was sent, so that nothing is held while the sink is full."""
        while size := source.recv_into(self._buffer[: self._step], 0, socket.MSG_PEEK):
            try:
                sent = sink.send(self._buffer[:size])
            except BlockingIOError:
                await wait_writable(sink)
            except OSError as error:
                raise SinkLostError from error
            else:
                return source.recv_into(self._buffer, sent)
        return 0
