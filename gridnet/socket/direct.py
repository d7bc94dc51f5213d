"""Blocking calls on a connection, with all the work done in the caller's thread."""

import errno
import os
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from gridnet.background.connection import Connection, os_error
from gridnet.background.thread import is_exiting
from gridnet.transport.conduits import BATCH

T = TypeVar("T")

_LONGEST_POLL = 86400  # seconds; its milliseconds must fit in a C int


class HandedOver(Exception):
    """The connection has a pump by now, so the call must be made on the descriptor."""


class _Bell:
    """Wakes waiting threads, once. All share one, since it is seldom rung and descriptors are scarce."""

    def __init__(self) -> None:
        self.heard, self._rope = os.pipe()

    def __del__(self, close=os.close) -> None:  # type: ignore[no-untyped-def]  # globals may be gone at exit
        close(self.heard)
        close(self._rope)

    @classmethod
    def current(cls) -> "_Bell":
        return _unrung.get(None) or _unrung.setdefault(None, cls())

    @staticmethod
    def ring() -> None:
        if bell := _unrung.pop(None, None):
            os.write(bell._rope, b"!")


_unrung: dict[None, _Bell] = {}  # at most one; a dictionary changes without a lock
os.register_at_fork(after_in_child=_unrung.clear)


class Direct:
    """No lock is held while waiting. A `deadline` is a `time.monotonic()`, or `None`."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.stopped_reading = False
        self._descriptor = connection.sock.fileno()
        self._receiving = threading.RLock()
        self._handed_over = False
        self._waiters: list[int] = []

    def receive(self, take: Callable[[Connection], T], nothing: T, deadline: float | None) -> T:
        """Wait until `take` succeeds. Once reading is shut down, return `nothing` instead of waiting."""
        while True:
            with self._receiving:
                if self._handed_over:
                    raise HandedOver
                try:
                    return take(self.connection)
                except BlockingIOError:
                    if self.stopped_reading:
                        return nothing
            self._wait(select.POLLIN, deadline)

    def send(self, data: memoryview, deadline: float | None) -> int:
        """Take some of `data`. Part of that may be left in the backlog, for `drain` or a pump."""
        connection = self.connection
        while True:
            with connection.sending:
                if self._handed_over:
                    raise HandedOver
                if not connection.backlog or connection.flush():
                    connection.write(data[:BATCH])
                    return min(len(data), BATCH)
            self._wait(select.POLLOUT, deadline)

    def drain(self, deadline: float | None) -> None:
        while self.connection.backlog and not self._handed_over:
            self._wait(select.POLLOUT, deadline)
            with self.connection.sending:
                if not self._handed_over:
                    self.connection.flush()

    def shutdown(self, how: int) -> None:
        with self.connection.sending:
            if self._handed_over:
                raise HandedOver
            if how not in (socket.SHUT_RD, socket.SHUT_WR, socket.SHUT_RDWR):
                raise os_error(errno.EINVAL)
            self.stopped_reading |= how != socket.SHUT_WR
            try:
                if how != socket.SHUT_RD:
                    self.connection.write_end()
            finally:
                self._wake()

    def close(self, *, clean: bool) -> None:
        with self.connection.sending:
            if not self._handed_over:
                self.connection.close(clean=clean)
                self._wake()

    @contextmanager
    def handing_over(self) -> Iterator[bool]:
        """Keep all calls out, and say whether the connection is still to be had. If so, it then is yours."""
        with self._receiving, self.connection.sending:
            available = not self._handed_over and not self.connection.closed
            yield available
            if available:
                self._handed_over = True
                self._wake()

    def _wake(self) -> None:
        if self._waiters:
            _Bell.ring()

    def _wait(self, event: int, deadline: float | None) -> None:
        bell = _Bell.current()
        poll = select.poll()
        poll.register(self._descriptor, event)
        poll.register(bell.heard, select.POLLIN)
        self._waiters.append(event)
        try:
            if (
                self._handed_over
                or self.connection.closed
                or (self.stopped_reading and event == select.POLLIN)
            ):
                return
            if deadline is None:
                poll.poll()
            elif (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError("timed out")
            else:
                poll.poll(min(left, _LONGEST_POLL) * 1000)
        finally:
            self._waiters.pop()
        if is_exiting() and threading.current_thread().daemon:
            raise SystemExit  # silently, where a closed connection would print an error
