"""The connected socket."""

import errno
import io
import os
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

from gridnet import background
from gridnet.address import Address, Path
from gridnet.background.connection import Connection, Name, os_error
from gridnet.background.nodes import Routers
from gridnet.socket.direct import Direct, HandedOver
from gridnet.socket.named import NamedSocket
from gridnet.socket.pump import LINGER_OPTION, pair_with, start_pump
from gridnet.transport.conduits import BATCH, flat_view

T = TypeVar("T")

_direct_sockets: WeakValueDictionary[int, "Socket"] = WeakValueDictionary()


def _on_descriptor(method: Callable[..., Any]) -> Any:
    @wraps(method)
    def call(self: "Socket", /, *args: Any, **options: Any) -> Any:
        self._use_descriptor()
        return method(self, *args, **options)

    return call


class Socket(NamedSocket):
    """A connection on the grid. `path` says how it travels.

    Plain blocking calls go straight to the connection, and the descriptor only remembers options. Anything
    else connects the descriptor to a pump, and from then on this is an ordinary socket.
    """

    path: Path | None = None
    _direct: Direct | None = None
    _connection: Connection | None = None

    @classmethod
    def over(cls, connection: Connection) -> Self:
        try:
            sock = cls() if connection.encrypted else cls(fileno=connection.detach())
        except BaseException:
            connection.close(clean=False)
            raise
        sock.settimeout(socket.getdefaulttimeout())
        sock.describe(connection)
        if connection.encrypted:
            sock._direct = Direct(connection)
            _direct_sockets[id(sock)] = sock
        return sock

    def describe(self, connection: Connection) -> None:
        self._sockname, self._peername, self.path = connection.sockname, connection.peername, connection.path
        self._connection = connection

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        if (taken := self._receive_directly(lambda each: each.receive(size), b"", size, flags)) is not None:
            return taken
        if not (data := super().recv(size, flags)):
            self._check_whole()
        return data

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        with memoryview(buffer) as whole, whole.cast("B") as view:
            size = -1 if view.readonly or nbytes > len(view) else nbytes or len(view)
            with view[:size] as room:
                taken = self._receive_directly(lambda each: each.receive_into(room), 0, size, flags)
        if taken is not None:
            return taken
        if not (received := super().recv_into(buffer, nbytes, flags)):
            self._check_whole()
        return received

    def send(self, data: Any, flags: int = 0, /) -> int:
        view = flat_view(data)
        if (sent := self._send_directly(view, flags, whole=False)) or not view:
            return sent
        return super().send(view, flags)

    def sendall(self, data: Any, flags: int = 0, /) -> None:
        view = flat_view(data)
        if (sent := self._send_directly(view, flags, whole=True)) < len(view):
            super().sendall(view[sent:], flags)

    def sendfile(self, file: Any, offset: int = 0, count: int | None = None) -> int:
        """The data must be encrypted, so the kernel's own `sendfile` would only feed a pump."""
        if not (
            self._direct
            and self.timeout != 0
            and isinstance(file, io.BufferedReader | io.BufferedRandom)
            and file.seekable()
        ):
            return super().sendfile(file, offset, count)
        self._check_sendfile_params(file, offset, count)  # type: ignore[attr-defined]
        position, end = file.seek(offset), offset + (count or sys.maxsize)
        while block := file.read(min(BATCH, end - position)):
            try:
                position += self.send(block)
            finally:
                file.seek(position)
        return position - offset

    def shutdown(self, how: int, /) -> None:
        if direct := self._direct:
            with suppress(HandedOver):
                direct.shutdown(how)
                if direct.connection.backlog:
                    self._use_descriptor()
                return
        super().shutdown(how)

    def setsockopt(self, level: int, option: int, /, *value: Any) -> None:
        super().setsockopt(level, option, *value)
        if level == socket.SOL_SOCKET and option in (
            socket.SO_RCVTIMEO,
            socket.SO_SNDTIMEO,
            socket.SO_RCVLOWAT,
        ):
            self._use_descriptor()

    fileno = _on_descriptor(socket.socket.fileno)
    detach = _on_descriptor(socket.socket.detach)
    connect = _on_descriptor(socket.socket.connect)
    connect_ex = _on_descriptor(socket.socket.connect_ex)
    recvfrom = _on_descriptor(socket.socket.recvfrom)
    recvfrom_into = _on_descriptor(socket.socket.recvfrom_into)
    recvmsg = _on_descriptor(socket.socket.recvmsg)
    recvmsg_into = _on_descriptor(socket.socket.recvmsg_into)
    sendmsg = _on_descriptor(socket.socket.sendmsg)
    sendto = _on_descriptor(socket.socket.sendto)

    def _real_close(self) -> None:
        """`close` comes here once every `makefile` is closed too."""
        self._close_directly()
        super()._real_close()  # type: ignore[misc]

    def __del__(self) -> None:
        self._close_directly()
        super().__del__()  # type: ignore[misc]

    def _close_directly(self) -> None:
        if direct := self._direct:
            linger = LINGER_OPTION.unpack(
                self.getsockopt(socket.SOL_SOCKET, socket.SO_LINGER, LINGER_OPTION.size)
            )
            self._direct = None
            direct.close(clean=not linger[0] or linger[1] > 0)

    def _check_whole(self) -> None:
        """The kernel tells only one call of a reset, and shows a clean end to all that follow."""
        if self._connection and self._connection.truncated:
            raise os_error(errno.ECONNRESET)

    def _receive_directly(
        self, take: Callable[[Connection], T], nothing: T, size: int, flags: int
    ) -> T | None:
        if direct := self._direct:
            timeout = self.timeout
            if size > 0 and not flags and timeout != 0:
                try:
                    return direct.receive(take, nothing, timeout and time.monotonic() + timeout)
                except HandedOver:
                    return None
            self._use_descriptor()
        return None

    def _send_directly(self, data: memoryview, flags: int, *, whole: bool) -> int:
        """Return how much is taken. The rest is for the descriptor."""
        direct, timeout, sent = self._direct, self.timeout, 0
        if not direct or flags or timeout == 0:
            self._use_descriptor()
            return 0
        deadline = timeout and time.monotonic() + timeout
        # As in the kernel, only a `send` with a timeout stops early.
        enough = len(data) if whole or timeout is None else min(len(data), BATCH)
        try:
            while sent < enough:
                sent += direct.send(data[sent:], deadline)
            if direct.connection.backlog:
                direct.drain(deadline)
        except HandedOver:
            pass
        except BaseException as error:
            timed_out = isinstance(error, TimeoutError) and error.errno is None
            if direct.connection.backlog and (timed_out or not isinstance(error, OSError)):
                self._use_descriptor()  # what was taken must go out, even if no further call comes
            if not (timed_out and sent == enough):
                raise
        return sent

    def _use_descriptor(self) -> None:
        if not (direct := self._direct):
            return
        with direct.handing_over() as available:
            if available:
                start_pump(direct.connection, pair_with(self, direct.connection))
                if direct.stopped_reading:
                    super().shutdown(socket.SHUT_RD)
                if direct.connection.ending:
                    super().shutdown(socket.SHUT_WR)
        self._direct = None


def dial(
    address: Name | Address | str,
    timeout: object,
    source: str | None = None,
    *,
    encrypt: bool = True,
    routers: Routers = None,
) -> Socket:
    # Libraries pass on the standard library's private marker for "not given".
    seconds = timeout if timeout is None or isinstance(timeout, int | float) else socket.getdefaulttimeout()
    target = (address,) if isinstance(address, str | Address) else address
    connection = background.run(
        partial(background.connect, *target, source=source, timeout=seconds, encrypt=encrypt, routers=routers)
    )
    sock = Socket.over(connection)
    sock.settimeout(seconds)
    return sock


def _share_with_child() -> None:
    """Two processes can't share a cipher's state, but they can share a descriptor."""
    for reference in _direct_sockets.valuerefs():
        if sock := reference():
            sock._use_descriptor()


os.register_at_fork(before=_share_with_child)
