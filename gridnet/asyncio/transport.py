"""An asyncio transport that seals and opens records in the event loop's own thread."""

import asyncio
from asyncio.trsock import TransportSocket
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

from gridnet.background.connection import Connection
from gridnet.transport.conduits import BATCH, Buffer, flat_view

P = TypeVar("P", bound=asyncio.BaseProtocol)

_HIGH_WATER = 64 * 1024


class Transport(asyncio.Transport):
    """`get_extra_info` knows `peername`, `sockname`, `socket` and `path`."""

    _start_tls_compatible = True  # what `loop.start_tls` asks

    def __init__(self, connection: Connection, protocol: asyncio.BaseProtocol) -> None:
        self._connection = connection
        super().__init__(
            {
                "peername": connection.peername,
                "sockname": connection.sockname,
                "socket": TransportSocket(connection.sock),
                "path": connection.path,
            }
        )
        self._loop = asyncio.get_running_loop()
        self._descriptor = connection.sock.fileno()
        self._closing = self._lost = self._at_end = False
        self._reading_paused = self._writing_paused = self._flushing = self._read_is_due = False
        self._low, self._high = _HIGH_WATER // 4, _HIGH_WATER
        self.set_protocol(protocol)

    @classmethod
    def start(cls, connection: Connection, protocol_factory: Callable[[], P]) -> tuple[Self, P]:
        try:
            protocol = protocol_factory()
        except BaseException:
            connection.close(clean=False)
            raise
        transport = cls(connection, protocol)
        try:
            transport._watch()
            protocol.connection_made(transport)
        except BaseException:
            transport.abort()
            raise
        return transport, protocol

    def __del__(self) -> None:
        self._connection.close(clean=True)

    def get_protocol(self) -> Any:
        return self._protocol

    def set_protocol(self, protocol: asyncio.BaseProtocol) -> None:
        self._protocol: Any = protocol
        self._has_own_buffer = isinstance(protocol, asyncio.BufferedProtocol)

    def is_reading(self) -> bool:
        return not (self._reading_paused or self._closing or self._at_end)

    def pause_reading(self) -> None:
        if self.is_reading():
            self._loop.remove_reader(self._descriptor)
        self._reading_paused = True

    def resume_reading(self) -> None:
        if self._reading_paused:
            self._reading_paused = False
            if self.is_reading():
                self._watch()

    def _watch(self) -> None:
        self._loop.add_reader(self._descriptor, self._on_readable)
        self._read_next_turn()

    def _on_readable(self) -> None:
        if not self._read_is_due:
            self._read()

    def _read_next_turn(self) -> None:
        if not self._read_is_due:
            self._read_is_due = True
            self._loop.call_soon(self._read)

    def _read(self) -> None:
        """Once a turn, until nothing comes: what is decrypted already doesn't make the socket readable."""
        self._read_is_due = False
        try:
            if self.is_reading() and self._read_once():
                self._read_next_turn()
        except Exception as error:
            self._fail(error)

    def _read_once(self) -> bool:
        try:
            if self._has_own_buffer:
                with memoryview(self._protocol.get_buffer(-1)).cast("B") as room:
                    if not room:
                        raise RuntimeError("get_buffer() returned an empty buffer")
                    received: bytes | int = self._connection.receive_into(room)
            else:
                received = self._connection.receive(BATCH)
        except BlockingIOError:
            return False
        if not received:
            self._loop.remove_reader(self._descriptor)
            self._at_end = True
            if not self._protocol.eof_received():
                self.close()
        elif isinstance(received, int):
            self._protocol.buffer_updated(received)
        else:
            self._protocol.data_received(received)
        return True

    def write(self, data: Buffer, *, borrow: bool = False) -> None:
        """With `borrow`, the caller leaves `data` unchanged from now on, which saves a copy."""
        view = flat_view(data)
        if self._closing:
            return
        if self._connection.ending and not self._connection.closed:
            raise RuntimeError("Cannot call write() after write_eof()")
        try:
            if not self._connection.write(view, borrow=borrow):
                self._flush_later()
        except OSError as error:
            self._fail(error)

    def writelines(self, list_of_data: Iterable[Buffer]) -> None:
        self.write(b"".join(list_of_data))

    def can_write_eof(self) -> bool:
        return True

    def write_eof(self) -> None:
        try:
            if not self._closing and not self._connection.write_end():
                self._flush_later()
        except OSError as error:
            self._fail(error)

    def get_write_buffer_size(self) -> int:
        return self._connection.backlog

    def get_write_buffer_limits(self) -> tuple[int, int]:
        return self._low, self._high

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        if high is None:
            high = _HIGH_WATER if low is None else 4 * low
        if low is None:
            low = high // 4
        if not 0 <= low <= high:
            raise ValueError(f"the limits must satisfy 0 <= low <= high, not {low=}, {high=}")
        self._low, self._high = low, high
        self._pause_if_full()

    def _flush_later(self) -> None:
        if not self._flushing:
            self._flushing = True
            self._loop.add_writer(self._descriptor, self._flush)
        self._pause_if_full()

    def _pause_if_full(self) -> None:
        if not self._writing_paused and self._connection.backlog > self._high:
            self._writing_paused = True
            self._protocol.pause_writing()

    def _flush(self) -> None:
        try:
            if self._connection.flush():
                self._flushing = False
                self._loop.remove_writer(self._descriptor)
            if self._writing_paused and self._connection.backlog <= self._low:
                self._writing_paused = False
                self._protocol.resume_writing()
        except Exception as error:
            self._fail(error)
        if self._closing and not self._flushing:
            self._end(None, clean=True)

    def is_closing(self) -> bool:
        return self._closing

    def close(self) -> None:
        """What was written is delivered, even if the event loop or the process ends first."""
        if not self._closing:
            self.pause_reading()
            self._closing = True
            if not self._flushing:
                self._end(None, clean=True)

    def abort(self) -> None:
        """Drop what is buffered. The other end gets an error."""
        self._force_close(None)

    def _force_close(self, error: Exception | None) -> None:  # asyncio's TLS calls it by this name
        self._end(error, clean=False)

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, OSError):
            self._loop.call_exception_handler(
                {"message": "a protocol's callback failed", "exception": error, "transport": self}
            )
        self._force_close(error)

    def _end(self, error: Exception | None, *, clean: bool) -> None:
        if self._lost:
            return
        self._lost = self._closing = True
        self._loop.remove_reader(self._descriptor)
        self._loop.remove_writer(self._descriptor)
        self._connection.close(clean=clean)
        if not self._loop.is_closed():
            self._loop.call_soon(self._protocol.connection_lost, error)
