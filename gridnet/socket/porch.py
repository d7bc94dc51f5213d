"""Brings a virtual port's connections to a real listening socket, so that any `accept` can take them.

Each one knocks: it connects to that socket over loopback. Our own `accept` claims the connection behind the
knock and drives it directly. Any other keeps the knock, and a pump carries the data over that.
"""

import math
import os
import socket
from functools import partial

import trio

from gridnet import background
from gridnet.background.connection import Connection, Name
from gridnet.background.nodes import Routers
from gridnet.socket.guard import Guard
from gridnet.socket.pump import inner_ends, pumped, start_pump
from gridnet.transport import sockets

_CHECK_INTERVAL = 0.5

porches: dict[int, "Porch"] = {}  # by the real port


class Porch:
    """Lasts until the last copy of its listening socket, in any process, is closed."""

    def __init__(self, listening: socket.socket) -> None:
        self.guard = Guard(listening)
        self._pid = os.getpid()
        self._patience = math.inf
        self._waiting: dict[Name, Connection] = {}
        self._attending: set[trio.CancelScope] = set()
        self._closed = trio.Event()

    def open(self, name: str, port: int, *, encrypt: bool = True, routers: Routers = None) -> None:
        async def listen() -> Porch:
            for porch in list(porches.values()):
                porch._close_if_deserted()  # or it might still hold this very port
            self.acceptor = await background.listen(name, port, self._knock, encrypt=encrypt, routers=routers)
            porches[self.guard.place.port] = self
            self.acceptor.node.hold(self, self._close_now)
            self.acceptor.node.start_soon(self._watch)
            return self

        try:
            background.run(listen)
        except BaseException:
            self.guard.close()
            raise

    def claim(self, source: Name) -> Connection | None:
        """Take the connection that knocked from `source`, unless it has a pump by now."""
        return self._waiting.pop(source, None)

    def share(self, *, patience: float) -> None:
        """Someone who can't claim may accept from now on: give a knock that long before it gets a pump."""
        if patience < self._patience and self.guard.is_tight:
            self._patience = patience
            self.acceptor.node.thread.call_soon(self._hurry)

    @property
    def is_inherited(self) -> bool:
        return self._pid != os.getpid()

    def close(self, *, clean: bool = True) -> None:
        """Stop listening, unless another copy of the socket is left."""
        alone = self._patience == math.inf
        self.acceptor.node.thread.call_soon(self._close_now if alone else self._close_if_deserted)

    async def _knock(self, connection: Connection) -> None:
        try:
            knock = self.guard.new_knock()
        except OSError:  # no descriptors left
            connection.close(clean=False)
            return
        source = knock.getsockname()
        inner_ends.add(knock)
        self._waiting[source] = pumped[self.guard.place.port, source] = connection
        self.acceptor.node.start_soon(partial(self._attend, knock, source))

    async def _attend(self, knock: socket.socket, source: Name) -> None:
        """The knock becomes readable when it is claimed, written to, or dropped with the listening socket."""
        with sockets.ClosedOnError(knock):
            try:
                await sockets.connect(knock, self.guard.place)
                with trio.move_on_after(self._patience) as scope:
                    self._attending.add(scope)
                    await trio.lowlevel.wait_readable(knock)
                self._attending.remove(scope)
                heard = self.guard.is_tight
            except OSError:
                heard = False
        if (connection := self.claim(source)) and heard:
            start_pump(connection, knock)
            return
        if connection:
            connection.close(clean=False)
        sockets.reset(knock)

    def _hurry(self) -> None:
        for scope in self._attending:
            scope.deadline = min(scope.deadline, trio.current_time() + self._patience)

    async def _watch(self) -> None:
        while not self._closed.is_set():
            with trio.move_on_after(_CHECK_INTERVAL):
                await self._closed.wait()
            self._close_if_deserted()

    def _close_if_deserted(self) -> None:
        if not self._closed.is_set() and self.guard.is_tight and self.guard.is_deserted():
            self._close_now()

    def _close_now(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            del porches[self.guard.place.port]
            self.acceptor.close_now()
            for source in list(self._waiting):
                if connection := self.claim(source):
                    connection.close(clean=False)
            self.guard.close()
            self.acceptor.node.release(self)


def _share_with_child() -> None:
    for porch in list(porches.values()):
        porch.share(patience=0.005)


def _forget_parent() -> None:
    while porches:
        porches.popitem()[1].guard.close()


os.register_at_fork(before=_share_with_child, after_in_child=_forget_parent)
