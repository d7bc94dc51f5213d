"""Plain non-blocking sockets under trio: the call is tried first, and waited for only if it would block."""

import errno
import os
import random
import resource
import socket
import struct
from contextlib import suppress
from types import TracebackType

from trio.lowlevel import wait_readable, wait_writable

from gridnet.address import Endpoint
from gridnet.errors import PortInUseError

_BACKLOG = 4096


class ClosedOnError:
    """Closes a socket if the block fails or is cancelled, and otherwise leaves it to its next owner."""

    def __init__(self, sock: socket.socket) -> None:
        self._sock = sock

    def __enter__(self) -> socket.socket:
        return self._sock

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is not None:
            self._sock.close()


def raise_descriptor_limit() -> None:
    """For our own daemons. A library leaves its host program's limits alone."""
    with suppress(ValueError, OSError):  # macOS reports a hard limit that it won't grant
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def family_of(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def as_endpoint(address: tuple[str, int] | str) -> Endpoint:
    """Read what `getsockname` or `getpeername` gives. A Unix socket counts as loopback."""
    if not isinstance(address, tuple):
        return Endpoint("127.0.0.1", 0)
    host = address[0].removeprefix("::ffff:") if "." in address[0] else address[0]
    return Endpoint(host.partition("%")[0], address[1])


def new_socket(family: int) -> socket.socket:
    return prepared(socket.socket(family))


def prepared(sock: socket.socket) -> socket.socket:
    with ClosedOnError(sock):
        sock.setblocking(False)
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


async def dial(target: Endpoint, source: str = "") -> socket.socket:
    """Connect to a numeric address, from `source` or from whichever address the routing table picks."""
    with ClosedOnError(new_socket(family_of(target.host))) as sock:
        if source:
            sock.bind((source, 0))
        await connect(sock, target)
        return sock


async def connect(sock: socket.socket, target: Endpoint | str) -> None:
    code = sock.connect_ex(target)
    if code == errno.EINPROGRESS:
        await wait_writable(sock)
        code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    if code:
        raise OSError(code, os.strerror(code))


async def accept(listener: socket.socket) -> socket.socket:
    while True:
        await wait_readable(listener)
        try:
            return prepared(listener.accept()[0])
        except (BlockingIOError, ConnectionError):
            continue


async def receive(sock: socket.socket, limit: int) -> bytes:
    """Return at least one byte. During a handshake, the end of the connection is always a failure."""
    while True:
        try:
            data = sock.recv(limit)
        except BlockingIOError:
            await wait_readable(sock)
            continue
        if not data:
            raise ConnectionResetError(errno.ECONNRESET, "Connection closed by the other end")
        return data


async def receive_exactly(sock: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        data += await receive(sock, size - len(data))
    return data


async def send_all(sock: socket.socket, data: bytes) -> None:
    while data:
        try:
            data = data[sock.send(data) :]
        except BlockingIOError:
            await wait_writable(sock)


def reset(sock: socket.socket) -> None:
    with sock, suppress(OSError):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def listen(host: str, port: int) -> socket.socket:
    """Listen on one address or, if `host` is empty, on every address of both families."""
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else family_of(host)
    listener = socket.create_server((host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=both)
    listener.setblocking(False)
    return listener


def listen_within(ports: range | None) -> socket.socket:
    if ports is None:
        return listen("", 0)
    for port in random.sample(ports, len(ports)):  # nodes that start together don't fight over one port
        try:
            return listen("", port)
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
    raise PortInUseError(
        f"the TCP port range {ports[0]}-{ports[-1]} is used up, and each node needs one port: "
        "widen GRIDNET_TCP_PORTS (the setting tcp_ports), or stop a node on this host"
    )
