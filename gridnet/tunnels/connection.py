"""A tunnel's TCP connection to a local program."""

import errno
import socket
import struct
from contextlib import suppress

import trio
from trio.lowlevel import wait_readable, wait_writable

from gridnet.transport import kernel
from gridnet.transport.stream import Stream
from gridnet.tunnels.bridge import GRACE, bridge
from gridnet.wire.ledger import MAX_CHUNK


class LocalConnection:
    """Closing `sock` resets the connection, unless `join` has seen it through to a clean end.

    So does the death of this process, which the kernel would otherwise report as a clean end.
    """

    def __init__(self, sock: socket.socket) -> None:
        self.sock = sock
        self._failure: OSError | None = None
        self._reset_on_close(True)

    async def join(self, stream: Stream) -> None:
        """Bridge to `stream`, and raise `OSError` if either breaks."""
        try:
            await bridge(self, stream)
        except OSError:
            await self._wait_delivered()  # a reset overtakes what is still queued
            raise
        self.end_cleanly()

    def end_cleanly(self) -> None:
        self._reset_on_close(False)

    async def receive_some(self) -> bytes:
        while True:
            try:
                data = self.sock.recv(MAX_CHUNK)
            except BlockingIOError:
                await wait_readable(self.sock)
                continue
            if not data and self._failure:
                raise self._failure
            return data

    async def send_all(self, data: bytes) -> None:
        unsent = memoryview(data)
        while unsent:
            try:
                unsent = unsent[self.sock.send(unsent) :]
            except BlockingIOError:
                await wait_writable(self.sock)
            except OSError as error:
                # The kernel reports a reset once, and then an end of stream. EPIPE means a real one.
                if error.errno != errno.EPIPE:
                    self._failure = error
                raise

    async def send_eof(self) -> None:
        with suppress(OSError):  # the connection is gone, which `receive_some` reports if it matters
            self.sock.shutdown(socket.SHUT_WR)

    async def _wait_delivered(self) -> None:
        with trio.move_on_after(GRACE), suppress(OSError):
            while kernel.unacknowledged_bytes(self.sock):
                await trio.sleep(0.01)

    def _reset_on_close(self, reset: bool) -> None:
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
