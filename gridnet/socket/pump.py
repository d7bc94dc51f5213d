"""A real descriptor for a connection: one end of a loopback pair, whose other end the trio thread serves.

The pair is TCP because a Unix one takes no TCP options, and has no reset to tell of a broken path.
"""

import os
import socket
import struct
from contextlib import suppress
from weakref import WeakSet, WeakValueDictionary

import trio
from trio.lowlevel import wait_readable, wait_writable

from gridnet.background.connection import Connection, Name
from gridnet.background.thread import is_exiting
from gridnet.socket import children
from gridnet.transport import kernel, sockets
from gridnet.transport.conduits import BATCH
from gridnet.transport.keeper import LINGER

LOOPBACK = "127.0.0.1"
LINGER_OPTION = struct.Struct("ii")

_PAIRING_TIMEOUT = 10
_LAST_WORDS = 2.0  # once sending has failed, how long the program has to read what was on its way
_QUIET = 0.05  # at exit, this much silence means that the kernel holds no more of the program's data
_EXIT_ALLOWANCE = 64 * 2**20  # more than the kernel can hold: a thread that never stops can't delay exit

inner_ends: WeakSet[socket.socket] = WeakSet()
# By what the program's end can tell of itself: its own port, and its peer's address.
pumped: WeakValueDictionary[tuple[int, Name], Connection] = WeakValueDictionary()


def pair_with(outer: socket.socket, connection: Connection) -> socket.socket:
    """Connect an unconnected TCP socket to a new one, and return that."""
    with socket.create_server((LOOPBACK, 0)) as meeting:
        meeting.settimeout(_PAIRING_TIMEOUT)
        outer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # The base class's calls, since a subclass or a patch may have given them another meaning.
        with suppress(BlockingIOError):
            socket.SocketType.connect(outer, meeting.getsockname())
        while True:
            inner, source = meeting.accept()
            if source == socket.SocketType.getsockname(outer):
                inner_ends.add(inner)
                pumped[source[1], inner.getsockname()] = connection
                return sockets.prepared(inner)
            inner.close()  # another user of this host


def start_pump(connection: Connection, inner: socket.socket) -> None:
    """From any thread. The pump owns both from now on."""
    connection.node.thread.call_soon(_Pump(connection, inner).start)


def connect_through_pump(outer: socket.socket, connection: Connection) -> None:
    try:
        start_pump(connection, pair_with(outer, connection))
    except BaseException:
        connection.close(clean=False)
        raise


class _Pump:
    def __init__(self, connection: Connection, inner: socket.socket) -> None:
        self._connection = connection
        self._inner = inner
        self._scope = trio.CancelScope()
        self._waiting_for_program = trio.CancelScope()
        self._exiting = self._sent_all = self._received_all = False
        self._allowance = _EXIT_ALLOWANCE
        self._forks_before = children.forks

    def start(self) -> None:
        node = self._connection.node
        if self._connection.closed:  # the process is exiting
            sockets.reset(self._inner)
            return
        node.keeper.watch(self._inner)
        node.hold(self._connection, self._wind_up)
        node.start_soon(self._run)

    async def _run(self) -> None:
        try:
            with self._scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._to_program)
                    await self._from_program()
        finally:
            self._connection.truncated = not self._received_all
            self._connection.close(clean=self._sent_all)
            if self._sent_all and self._received_all:
                self._inner.close()
            elif is_exiting():
                # The reset comes when the process is gone, so its daemon threads have no error to print.
                self._inner.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, LINGER_OPTION.pack(1, 0))
                self._inner.detach()
            else:
                sockets.reset(self._inner)

    async def _from_program(self) -> None:
        try:
            await self._drain()
            while data := await self._next_from_program():
                self._connection.write(memoryview(data))
                await self._drain()
            self._sent_all = True
            self._connection.write_end()
            await self._drain()
        except OSError:
            self._scope.relative_deadline = min(self._scope.relative_deadline, _LAST_WORDS)
            await trio.sleep_forever()
        # An end may be a half-close. If it was a close, keepalive finds out in time.
        while not self._received_all and not self._exiting and _is_connected(self._inner):
            with trio.move_on_after(5) as self._waiting_for_program:
                await trio.sleep_forever()
        self._scope.cancel()

    async def _next_from_program(self) -> bytes:
        while self._allowance > 0:
            with trio.move_on_after(_QUIET if self._exiting else float("inf")) as self._waiting_for_program:
                was_exiting = self._exiting
                await wait_readable(self._inner)
            try:
                data = self._inner.recv(BATCH)
            except BlockingIOError:
                if was_exiting:
                    break
            except ConnectionError:
                await self._give_up()  # the program closed with data unread
            else:
                self._allowance -= len(data) if self._exiting else 0
                return data
        if self._allowance <= 0 or (children.forks > self._forks_before and children.any_alive()):
            await self._give_up()  # this process is exiting, and someone may have more to send
        return b""

    async def _give_up(self) -> None:
        """The other end gets what came so far, and then an error."""
        self._scope.cancel()
        await trio.lowlevel.checkpoint()

    async def _drain(self) -> None:
        while not self._connection.flush():
            await wait_writable(self._connection.sock)
            if self._exiting:
                self._scope.relative_deadline = LINGER

    async def _to_program(self) -> None:
        while True:
            try:
                data = self._connection.receive(BATCH)
            except BlockingIOError:
                await wait_readable(self._connection.sock)
                continue
            except OSError:
                await self._break()
                return
            try:
                if not data:
                    self._inner.shutdown(socket.SHUT_WR)
                    self._received_all = True
                    break
                await sockets.send_all(self._inner, data)
            except OSError:
                break  # the program has closed, which the other direction notices after the last data
            await trio.lowlevel.checkpoint()
        if self._sent_all:
            self._waiting_for_program.cancel()

    async def _break(self) -> None:
        """A reset would overtake the data that the program has yet to take."""
        while kernel.unacknowledged_bytes(self._inner):
            await trio.sleep(0.02)
        self._scope.cancel()

    def _wind_up(self) -> None:
        self._exiting = True
        self._scope.relative_deadline = min(self._scope.relative_deadline, LINGER)
        self._waiting_for_program.cancel()


def _is_connected(sock: socket.socket) -> bool:
    with suppress(OSError):
        return bool(sock.getpeername())
    return False


def _close_inner_ends() -> None:
    """A forked child's copies would hide their closing from the program."""
    for inner in list(inner_ends):
        inner.close()


os.register_at_fork(after_in_child=_close_inner_ends)
