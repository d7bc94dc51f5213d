"""asyncio's reader, without the two copies that it makes of whatever passes through its buffer."""

import asyncio
from typing import Any

_WORTH_HANDING_OVER = 16384


class Reader(asyncio.StreamReader):
    """A waiting `read` gets a large chunk as it is. Only the first byte goes into the buffer, to wake it."""

    _wanted = 0
    _chunk = b""

    async def read(self, n: int = -1) -> bytes:
        self._wanted = n
        try:
            first = await super().read(n)
        except BaseException:
            self._buffer_the_rest()
            raise
        chunk, self._chunk, self._wanted = self._chunk, b"", 0
        return chunk or first

    def feed_data(self, data: Any) -> None:
        if _WORTH_HANDING_OVER <= len(data) <= self._wanted and isinstance(data, bytes):
            self._chunk, self._wanted = data, 0
            super().feed_data(data[:1])
        else:
            self._buffer_the_rest()
            super().feed_data(data)

    def feed_eof(self) -> None:
        self._buffer_the_rest()
        super().feed_eof()

    def _buffer_the_rest(self) -> None:
        chunk, self._chunk, self._wanted = self._chunk, b"", 0
        if chunk:
            super().feed_data(memoryview(chunk)[1:])
