"""Dask's messages on a transport: the number of frames, their sizes, and the frames."""

import asyncio
import struct
import threading
from collections import deque
from collections.abc import Callable, Sequence

from distributed.protocol.utils import host_array

from gridnet.asyncio import Transport
from gridnet.transport.conduits import Buffer, flat_view

_WORD = 8
_SMALL = 2**16  # frames below this size are sent together
_READ_AHEAD = 2**17


class _Landing(threading.local):
    """For all of a thread's connections, so that an idle one holds no buffer."""

    def __init__(self) -> None:
        self.buffer = memoryview(bytearray(_SMALL))


_landing = _Landing()


class FrameProtocol(asyncio.BufferedProtocol):
    """Reads a little ahead, so that it knows of a closed connection while nobody is reading."""

    transport: Transport

    def __init__(self, on_connection: Callable[["FrameProtocol"], object] = id) -> None:
        self.lost: asyncio.Future[Exception | None] = asyncio.get_running_loop().create_future()
        self._on_connection = on_connection
        self._ahead: deque[memoryview] = deque()
        self._ahead_size = 0
        self._room = memoryview(b"")  # what the reader still waits for
        self._filled: asyncio.Future[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, Transport)
        self.transport = transport
        self._on_connection(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        """A large frame is decrypted in place."""
        return self._room if len(self._room) >= _SMALL else _landing.buffer

    def buffer_updated(self, nbytes: int) -> None:
        if len(self._room) >= _SMALL:
            self._advance(nbytes)
        else:
            self._ahead.append(memoryview(bytes(_landing.buffer[:nbytes])))
            self._ahead_size += nbytes
            self._fill()
        if not self._room:
            self._wake()
        if self._ahead_size > _READ_AHEAD:
            self.transport.pause_reading()

    def eof_received(self) -> None:
        self.transport.abort()  # Dask has no half-close: nobody is left to read our backlog

    def connection_lost(self, error: Exception | None) -> None:
        self.lost.set_result(error)
        self._wake()

    def is_spent(self) -> bool:
        return self.transport.is_closing() and not self._ahead

    def send(self, frames: Sequence[Buffer]) -> int:
        """Queue a message, without copying its large frames, and return its size."""
        views = [flat_view(frame) for frame in frames]
        sizes = [len(view) for view in views]
        # Dask cuts a large buffer into shards, and can join them without a copy if they arrive side by side.
        groups: list[int] = []
        for index, size in enumerate(sizes):
            if index and _belong_together(views[index - 1], views[index]):
                groups[-1] += size
            else:
                groups.append(size)
        small: list[Buffer] = [_pack(len(sizes), len(groups), *sizes, *groups)]
        for view in views:
            if len(view) < _SMALL:
                small.append(view)
                continue
            self.transport.writelines(small)
            self.transport.write(view, borrow=True)
            small = []
        self.transport.writelines(small)
        return sum(sizes)

    async def receive(self) -> list[memoryview]:
        """Return the next message's frames, which are writable. Raises `EOFError` once none can come."""
        count, group_count = _unpack(await self._read(2 * _WORD))
        numbers = _unpack(await self._read((count + group_count) * _WORD))
        groups = iter(numbers[count:])
        frames, group = [], memoryview(b"")
        for size in numbers[:count]:
            while size > len(group):
                group = await self._read(next(groups))
            frames.append(group[:size])
            group = group[size:]
        return frames

    async def _read(self, size: int) -> memoryview:
        self._room = buffer = memoryview(bytearray(size)) if size < _SMALL else host_array(size)
        self._fill()
        if self._room:
            if not self.lost.done():
                self.transport.resume_reading()
                self._filled = asyncio.get_running_loop().create_future()
                await self._filled
            if self._room:
                raise EOFError(self.lost.result() or "the connection is closed")
        return buffer

    def _fill(self) -> None:
        while self._room and self._ahead:
            data = self._ahead.popleft()
            size = min(len(data), len(self._room))
            self._room[:size] = data[:size]
            self._advance(size)
            self._ahead_size -= size
            if size < len(data):
                self._ahead.appendleft(data[size:])

    def _advance(self, size: int) -> None:
        self._room = self._room[size:] or memoryview(b"")  # an empty slice would keep the buffer alive

    def _wake(self) -> None:
        if self._filled and not self._filled.done():
            self._filled.set_result(None)


def _belong_together(one: memoryview, other: memoryview) -> bool:
    """Arrays keep their buffer alive, so each gets its own. Small `bytes` are read and dropped."""
    return one.obj is other.obj or all(
        isinstance(view.obj, bytes) and len(view) < _SMALL for view in (one, other)
    )


def _pack(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def _unpack(data: memoryview) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // _WORD}Q", data)
