"""Looks after open sockets: notices dead paths, and closes without destroying what was sent."""

import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Protocol
from weakref import WeakSet

import trio

from gridnet.tasks import Changes, open_service_nursery
from gridnet.transport import kernel, sockets
from gridnet.transport.conduits import Buffer, Conduit
from gridnet.transport.interfaces import LOOPBACK

LINGER = 60.0  # how long a closed stream's data may wait for a reader that takes none of it
_BLIND_LINGER = 2.0  # where the kernel doesn't say what has been acknowledged
_CANCELLED_LINGER = 1.0


class Closable(Protocol):
    def close(self, *, clean: bool) -> None: ...


class Keeper:
    def __init__(self, nursery: trio.Nursery, dead_after: float) -> None:
        self.streams: WeakSet[Closable] = WeakSet()
        self.leaving = False
        self._nursery = nursery
        self._dead_after = dead_after
        self._watched: WeakSet[socket.socket] = WeakSet()
        self._lingering: set[trio.CancelScope] = set()
        self._delivered = Changes()

    def watch(self, sock: socket.socket) -> None:
        if sock.family != socket.AF_UNIX:
            kernel.set_keepalive(sock, self._dead_after)
            self._watched.add(sock)
            if sockets.as_endpoint(sock.getsockname()).host == LOOPBACK:
                kernel.stop_pacing(sock)

    def close_conduit(self, conduit: Conduit, *, clean: bool, unsent: Buffer = b"") -> None:
        """Close after `unsent`, so that the other end sees a clean end or else an error."""
        if not clean and not conduit.tear():
            sockets.reset(conduit.sock)
            return
        if clean and not conduit.sent_end:
            if unsent:
                self.see_through(partial(self._flush_and_close, conduit, bytes(unsent)))
                return
            with suppress(OSError):
                unsent = conduit.send_end()
        self.close_after_delivery(conduit.sock, bytes(unsent) if clean else b"")

    async def _flush_and_close(self, conduit: Conduit, unsent: bytes) -> None:
        flushed = False
        try:
            with trio.move_on_after(LINGER), suppress(OSError):
                await sockets.send_all(conduit.sock, unsent)
                flushed = True
        finally:
            self.close_conduit(conduit, clean=flushed)

    def close_after_delivery(self, sock: socket.socket, unsent: bytes = b"") -> None:
        """Take the socket over, send `unsent`, and close it once the other end has everything.

        Closing sooner is unsafe: one byte from the other end would draw a reset, and void the rest.
        """
        self.see_through(partial(_deliver, sock, unsent))

    def see_through(self, delivery: Callable[[], Awaitable[None]]) -> None:
        """Run a task that the keeper waits for before it ends."""
        scope = trio.CancelScope(shield=True)
        self._lingering.add(scope)
        self._nursery.start_soon(self._linger, delivery, scope)

    async def _linger(self, delivery: Callable[[], Awaitable[None]], scope: trio.CancelScope) -> None:
        with scope:
            await delivery()
        self._lingering.remove(scope)
        self._delivered.announce()

    async def _watch_paths(self) -> None:
        while True:
            await trio.sleep(self._dead_after / 4)
            for sock in list(self._watched):
                with suppress(OSError):
                    kernel.limit_retransmission(sock, self._dead_after)

    async def _finish(self, *, clean: bool, patient: bool) -> None:
        self.leaving = True
        for stream in list(self.streams):
            stream.close(clean=clean)
        try:
            while patient and self._lingering:
                await self._delivered.wait()
        finally:
            for scope in self._lingering:
                scope.deadline = trio.current_time() + _CANCELLED_LINGER


async def _deliver(sock: socket.socket, unsent: bytes) -> None:
    with sock, suppress(OSError):
        if unsent:
            with trio.move_on_after(LINGER):
                await sockets.send_all(sock, unsent)
        sock.shutdown(socket.SHUT_WR)
        pause, outstanding, give_up = 0.001, None, trio.current_time() + _BLIND_LINGER
        while (left := _undelivered(sock)) != 0 and trio.current_time() < give_up:
            if left != outstanding:
                outstanding, give_up = left, trio.current_time() + LINGER
            with trio.move_on_after(pause):
                await trio.lowlevel.wait_readable(sock)
                if not sock.recv(65536):
                    return
            pause = min(2 * pause, 0.1)


def _undelivered(sock: socket.socket) -> int | None:
    left = kernel.unacknowledged_bytes(sock)
    # What ssh has read dies with it, so through a login only the other end's close proves delivery.
    return (left or 0) + 1 if sock.family == socket.AF_UNIX else left


@asynccontextmanager
async def open_keeper(dead_after: float, *, patient: bool = True) -> AsyncIterator[Keeper]:
    """Leaving the block closes the streams still open, and waits until their data is delivered.

    It waits only a moment if it is cancelled, or isn't `patient`.
    """
    async with open_service_nursery() as nursery:
        keeper = Keeper(nursery, dead_after)
        nursery.start_soon(keeper._watch_paths)
        clean = False
        try:
            yield keeper
            clean = True
        finally:
            await keeper._finish(clean=clean, patient=patient)
