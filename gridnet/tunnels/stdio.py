"""A stream on standard input and output."""

import os
import select
import socket
import stat
from contextlib import suppress

import trio

from gridnet.address import Address
from gridnet.connect.factory import SocketFactory
from gridnet.transport.conduits import BATCH
from gridnet.tunnels.bridge import bridge

_STDIN, _STDOUT = 0, 1


async def netcat(factory: SocketFactory, target: Address) -> None:
    """Return when both directions have ended cleanly, and raise `OSError` if either didn't."""
    await bridge(_Stdio(), await factory.connect(target, resume=True))


class _Stdio:
    """Threads do the waiting: files can't be polled, and the shell wouldn't like a non-blocking terminal."""

    def __init__(self) -> None:
        self._reading = trio.CancelScope()
        self._hung_up = False

    async def receive_some(self) -> bytes:
        with trio.CancelScope() as self._reading:
            if not self._hung_up:
                return await trio.to_thread.run_sync(_read, abandon_on_cancel=True)
        return b""

    async def send_all(self, data: bytes) -> None:
        await trio.to_thread.run_sync(_write, memoryview(data), abandon_on_cancel=True)

    async def send_eof(self) -> None:
        if stat.S_ISSOCK(os.fstat(_STDOUT).st_mode):  # standard input may be the same socket
            with socket.socket(fileno=os.dup(_STDOUT)) as sock, suppress(OSError):
                sock.shutdown(socket.SHUT_WR)
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, _STDOUT)
        os.close(nowhere)
        if os.isatty(_STDIN):  # a person expects the prompt back, where a pipe may have more to say
            self._hung_up = True
            self._reading.cancel()


def _read() -> bytes:
    while True:
        try:
            return os.read(_STDIN, BATCH)
        except BlockingIOError:
            select.select([_STDIN], [], [])


def _write(data: memoryview) -> None:
    while data:
        try:
            data = data[os.write(_STDOUT, data) :]
        except BlockingIOError:
            select.select([], [_STDOUT], [])
