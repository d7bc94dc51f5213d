"""Typed messages over a stream, each behind a four-byte length."""

from typing import Any, Self

import trio

from gridnet.errors import ProtocolError
from gridnet.wire.codec import decode, encode

MAX_MESSAGE = 16 * 1024 * 1024
_LENGTH_SIZE = 4
_MESSAGES_PER_TURN = 32


def frame(message: object) -> bytes:
    body = encode(message)
    return len(body).to_bytes(_LENGTH_SIZE) + body


class Channel:
    """Receives messages of `incoming_type`. Cancelling a receive loses nothing."""

    def __init__(self, stream: trio.abc.Stream, incoming_type: Any, *, limit: int = MAX_MESSAGE) -> None:
        self.stream = stream
        self._incoming_type = incoming_type
        self._limit = limit
        self._buffer = bytearray()
        self._received = 0

    async def send(self, message: object) -> None:
        await self.stream.send_all(frame(message))

    async def receive(self) -> Any:
        """Raises `EOFError` at a clean end, and `ProtocolError` for anything but a valid message."""
        buffer = self._buffer
        self._received += 1
        if not self._received % _MESSAGES_PER_TURN:
            await trio.lowlevel.checkpoint()  # or a flood that is already buffered would starve other tasks
        while True:
            if len(buffer) >= _LENGTH_SIZE:
                size = int.from_bytes(buffer[:_LENGTH_SIZE])
                if size > self._limit:
                    raise ProtocolError(f"a message of {size} bytes is over the limit of {self._limit}")
                if len(buffer) >= (end := _LENGTH_SIZE + size):
                    body = buffer[_LENGTH_SIZE:end]
                    del buffer[:end]
                    return decode(body, self._incoming_type)
            if not (data := await self.stream.receive_some()):
                raise ProtocolError("the stream ended inside a message") if buffer else EOFError
            buffer += data

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            return await self.receive()
        except EOFError:
            raise StopAsyncIteration from None
