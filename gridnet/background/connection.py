"""A connection that its user's own thread drives, and that the trio thread closes."""

import errno
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import trio

from gridnet.background.nodes import Node
from gridnet.errors import ProtocolError
from gridnet.transport.conduits import BATCH, Buffer, SecureConduit
from gridnet.transport.keeper import LINGER
from gridnet.transport.stream import SocketStream, Stream

Name = tuple[str, int]
T = TypeVar("T")

_WORTH_JOINING = 16384  # bytes; copying a larger write costs more than its system call
_open: set["Connection"] = set()


def os_error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Connection:
    """Nothing here waits: the caller waits on `sock`. Any thread may send or close; one at a time receives.

    All that `write` took is delivered before a clean end, even if the process exits first.
    """

    def __init__(self, stream: Stream, node: Node, sockname: Name, peername: Name) -> None:
        assert isinstance(stream, SocketStream)
        self.node = node
        self.path = stream.path
        self.sockname = sockname
        self.peername = peername
        self.sending = threading.RLock()
        self.closed = False
        self.ending = False
        self.truncated = False  # a pump ended before it had passed on a clean end
        self._conduit = stream.detach()
        self.sock = self._conduit.sock
        self.encrypted = isinstance(self._conduit, SecureConduit)
        self._unsent: Buffer = b""  # sealed already
        self._queue: deque[memoryview] = deque()
        self._queued = 0
        self._failure = ""
        _open.add(self)
        node.hold(self, partial(self.close, clean=True))

    @property
    def backlog(self) -> int:
        """The bytes that wait for `flush`."""
        return len(self._unsent) + self._queued

    def receive(self, max_bytes: int) -> bytes:
        """Return `b""` at a clean end. Raises `BlockingIOError`, or `ConnectionResetError` for good."""
        return self._receive(lambda: self._conduit.receive(max_bytes))

    def receive_into(self, room: memoryview) -> int:
        return self._receive(lambda: self._conduit.receive_into(room))

    def _receive(self, receive: Callable[[], T]) -> T:
        if self.closed:
            raise os_error(errno.EBADF)
        if not self._failure:
            try:
                return receive()
            except BlockingIOError:
                raise
            except (OSError, ProtocolError) as error:  # a dead path's `TimeoutError` would invite a retry
                self._failure = str(error)
            except BaseException:
                self._failure = "an interrupt came in the middle of decrypting, and data may be lost"
                raise
        reason = f"the connection to {self.peername[0]} is broken: {self._failure}"
        raise ConnectionResetError(errno.ECONNRESET, reason)

    def write(self, data: memoryview, *, borrow: bool = False) -> bool:
        """Send what fits, keep the rest, and say whether all has gone.

        What is kept is a copy, unless the caller lets it `borrow` data that will stay unchanged.
        """
        with self.sending:
            if self.closed or self.ending:
                raise os_error(errno.EBADF if self.closed else errno.EPIPE)
            if not self._queue:
                while data and not self._unsent:
                    self._unsent, data = self._conduit.send(data[:BATCH]), data[BATCH:]
                    if self._unsent and not borrow:
                        self._unsent = _lasting(memoryview(self._unsent))
            if data:
                self._queue.append(data if borrow else _lasting(data))
                self._queued += len(data)
            return not (self._unsent or self._queue)

    def write_end(self) -> bool:
        with self.sending:
            self.ending = True
            return self.flush()

    def flush(self) -> bool:
        """Send more of the backlog, and say whether all has gone."""
        with self.sending:
            if self.closed:
                raise os_error(errno.EBADF)
            return self._flush()

    def close(self, *, clean: bool) -> None:
        """Return at once. The other end gets the backlog and a clean end, or else an error."""
        with self.sending:
            if self.closed:
                return
            self.closed = True
            if clean:
                self.ending = True
                with suppress(OSError):
                    self._flush()  # so that the kernel has it all, should `os._exit` come next
        self.node.thread.call_soon(partial(self.node.start_soon, partial(self._finish, clean)))

    def detach(self) -> int:
        """Give away the descriptor of a connection that has no encryption."""
        self.closed = True
        descriptor = self.sock.detach()
        self.node.thread.call_soon(self._release)
        return descriptor

    def _flush(self) -> bool:
        if self._unsent:
            self._unsent = self._conduit.flush(self._unsent)
        while self._queue and not self._unsent:
            data = self._next_batch()
            self._queued -= len(data)
            self._unsent = self._conduit.send(data)
        if self.ending and not self._unsent and not self._conduit.sent_end:
            self._unsent = self._conduit.send_end()
        return not self._unsent

    def _next_batch(self) -> memoryview:
        """Cut a large write down to size, or join small ones."""
        queue = self._queue
        if len(first := queue.popleft()) > BATCH:
            queue.appendleft(first[BATCH:])
            return first[:BATCH]
        parts, room = [first], BATCH - len(first)
        while queue and len(queue[0]) <= min(room, _WORTH_JOINING):
            parts.append(queue.popleft())
            room -= len(parts[-1])
        return first if len(parts) == 1 else memoryview(b"".join(parts))

    async def _finish(self, clean: bool) -> None:
        try:
            while clean and not self._flush():
                with trio.fail_after(LINGER):
                    await trio.lowlevel.wait_writable(self.sock)
        except (OSError, trio.TooSlowError):
            clean = False
        finally:
            self._queue.clear()
            self._unsent, self._queued = b"", 0
            self.node.keeper.close_conduit(self._conduit, clean=clean)
            self._release()

    def _release(self) -> None:
        _open.discard(self)
        self.node.release(self)


def _lasting(data: memoryview) -> memoryview:
    return data if isinstance(data.obj, bytes) else memoryview(bytes(data))


def _disown_all() -> None:
    """A forked child must neither reuse its parent's nonces nor keep its connections open."""
    while _open:
        connection = _open.pop()
        connection.closed = True
        connection.sending = threading.RLock()
        connection.sock.close()
        del connection._conduit


os.register_at_fork(after_in_child=_disown_all)
