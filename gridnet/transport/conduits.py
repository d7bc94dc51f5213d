"""What goes on the wire of a connected socket. Nothing here waits, so any thread or event loop can drive it.

One thread at a time may send, and one receive.
"""

import mmap
import socket
import threading
from contextlib import suppress

from gridnet.errors import ProtocolError
from gridnet.wire.records import MAX_PAYLOAD, MAX_RECORD, NO_ROOM, Ciphers

Buffer = bytes | bytearray | memoryview

_BATCH_RECORDS = 17  # so that a mebibyte fits
BATCH = _BATCH_RECORDS * MAX_PAYLOAD  # the most that one system call moves
_SMALL = 8192  # up to here, a fresh record is cheaper than the shared buffer


class _Scratch(threading.local):
    """One buffer serves all of a thread's connections, so an idle one holds none."""

    def __init__(self) -> None:
        # Mapped, so that a thread with only small messages touches only one page of it.
        self.buffer = memoryview(mmap.mmap(-1, _BATCH_RECORDS * MAX_RECORD, mmap.MAP_PRIVATE))


_scratch = _Scratch()

# Once glibc has freed a block this large, it keeps freed memory for reuse. Until then it hands each received
# chunk back to the kernel and faults the next one in, which takes four times the CPU. No page is touched.
bytes(16 * 1024 * 1024)


def flat_view(data: Buffer) -> memoryview:
    view = memoryview(data)
    if type(data) is bytes:
        return view
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


class Conduit:
    """Bytes as they are: what `encrypt=False` gives. `sock` is non-blocking.

    Each sending method returns what the socket had no room for, which must go to `flush` before
    anything else is sent.
    """

    def __init__(self, sock: socket.socket) -> None:
        self.sock = sock
        self.sent_end = False
        self.drained = False  # the last receive took all that there was, and left nothing here

    def send(self, data: memoryview) -> Buffer:
        """Send between 1 and `BATCH` bytes."""
        return self.flush(data)

    def send_end(self) -> Buffer:
        self.sent_end = True
        self.sock.shutdown(socket.SHUT_WR)
        return b""

    def flush(self, unsent: Buffer) -> Buffer:
        try:
            return unsent[self.sock.send(unsent) :]
        except BlockingIOError:
            return unsent

    def receive(self, max_bytes: int) -> bytes:
        """Return `b""` at a clean end. Raises `BlockingIOError`, another `OSError`, or `ProtocolError`."""
        limit = min(max_bytes, BATCH)
        data = self.sock.recv(limit)
        self.drained = len(data) < limit
        return data

    def receive_into(self, room: memoryview) -> int:
        """The same without a copy, and without a large allocation, which malloc's settings can make slow."""
        size = self.sock.recv_into(room)
        self.drained = size < len(room)
        return size

    def tear(self) -> bool:
        """Give the other end an error after what was sent, and say whether that was possible.

        In bare TCP it isn't: the only error is a reset, which overtakes the data.
        """
        return False


class SecureConduit(Conduit):
    """Noise records."""

    def __init__(self, sock: socket.socket, ciphers: Ciphers) -> None:
        super().__init__(sock)
        self._sealer, self._opener = ciphers
        self._partial_record = self._payload = b""
        self._taken = 0
        self._failure = ""

    def send(self, data: memoryview) -> Buffer:
        if len(data) <= _SMALL:
            return self.flush(self._sealer.seal(data))
        unsent = self.flush(self._sealer.seal_into(data, _scratch.buffer))
        return unsent and memoryview(bytes(unsent))

    def send_end(self) -> Buffer:
        self.sent_end = True
        return self.flush(self._sealer.seal(b""))

    def receive(self, max_bytes: int) -> bytes:
        self._refill(max_bytes, NO_ROOM)
        return self._take(max_bytes)

    def receive_into(self, room: memoryview) -> int:
        filled = self._refill(len(room), room)
        rest = self._take(len(room) - filled)
        room[filled : filled + len(rest)] = rest
        return filled + len(rest)

    def tear(self) -> bool:
        with suppress(OSError):
            self.sock.shutdown(socket.SHUT_WR)  # with no end record before it
        return True

    def _take(self, max_bytes: int) -> bytes:
        payload, start = self._payload, self._taken
        if start + max_bytes < len(payload):
            self._taken += max_bytes
            self.drained = False
        else:
            self._payload, self._taken = b"", 0
        return payload[start : start + max_bytes]

    def _refill(self, wanted: int, room: memoryview) -> int:
        """Unless there is payload left, read about as much as is `wanted`. Return what went into `room`."""
        self.drained, filled = False, 0
        while not (filled or self._payload or self._opener.ended):
            if self._failure:
                raise ProtocolError(self._failure)
            buffer, kept = _scratch.buffer[: wanted + MAX_RECORD], len(self._partial_record)
            if not (received := self.sock.recv_into(buffer[kept:])):
                raise ProtocolError("it was cut, or the other end closed it by cancellation")
            buffer[:kept] = self._partial_record
            try:
                opened = self._opener.open(buffer[: kept + received], room)
            except ProtocolError as error:
                self._failure, self.drained = str(error), False
                self.tear()
                raise
            filled, self._payload, self._partial_record = opened
            self.drained = kept + received < len(buffer) and not self._opener.ended
        return filled
