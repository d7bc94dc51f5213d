"""Keeps the host's other users away from a real listening socket.

A packet filter lets the socket hear only what comes over loopback from its own port number, and the kernel
lets no other user bind that port. This needs Linux: elsewhere, whoever accepts must know the knocks.
"""

import ctypes
import errno
import ipaddress
import itertools
import socket
import struct

from gridnet.address import Endpoint
from gridnet.socket.pump import LOOPBACK
from gridnet.transport import kernel, sockets

_SO_ATTACH_FILTER = 26
_LOAD_WORD, _LOAD_HALF_WORD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x28, 0x15, 0x06  # classic BPF
_INTERFACE, _SOURCE_PORT, _ALL = 0xFFFFF008, 0, 0xFFFFFFFF
_LOOPBACK_INDEX = 1

_knocks = itertools.count()
_FIRST_SOURCE, _SOURCES = ipaddress.IPv4Address("127.128.0.1"), 2**23 - 2


class Guard:
    """Makes `listening` listen, and keeps its port from other users until closed."""

    def __init__(self, listening: socket.socket) -> None:
        self.is_tight = kernel.LINUX
        self._reservation = socket.socket()
        with sockets.ClosedOnError(self._reservation):
            if self.is_tight:
                self._reservation.bind(("", 0))  # on all addresses, or others could bind one of them
                for sock in self._reservation, listening:
                    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
                _hear_only(listening, self._reservation.getsockname()[1])
            # The base class's calls, since a subclass or a patch may have given them another meaning.
            socket.SocketType.bind(
                listening, self._reservation.getsockname() if self.is_tight else (LOOPBACK, 0)
            )
            socket.SocketType.listen(listening, socket.SOMAXCONN)
        self.place = Endpoint(LOOPBACK, socket.SocketType.getsockname(listening)[1])

    def new_knock(self) -> socket.socket:
        """A bound socket that can connect to `place`."""
        with sockets.ClosedOnError(sockets.new_socket(socket.AF_INET)) as knock:
            if self.is_tight:
                knock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
                knock.bind((str(_FIRST_SOURCE + next(_knocks) % _SOURCES), self.place.port))
            else:
                knock.bind((LOOPBACK, 0))
            return knock

    def is_deserted(self) -> bool:
        """Whether no process listens any more. A tight guard keeps this probe from a live socket."""
        with sockets.new_socket(socket.AF_INET) as probe:
            codes = probe.connect_ex(self.place), probe.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        return errno.ECONNREFUSED in codes

    def close(self) -> None:
        self._reservation.close()


def check_shareable() -> None:
    if not kernel.LINUX:
        raise OSError(
            errno.EOPNOTSUPP,
            "only on Linux can other code listen on the grid: accept on a socket from "
            "gridnet.socket.create_server, in the process that made it, and pass on what that returns",
        )


def _hear_only(listening: socket.socket, port: int) -> None:
    program = [
        (_LOAD_WORD, 0, 0, _INTERFACE),
        (_JUMP_IF_EQUAL, 0, 3, _LOOPBACK_INDEX),
        (_LOAD_HALF_WORD, 0, 0, _SOURCE_PORT),
        (_JUMP_IF_EQUAL, 0, 1, port),
        (_RETURN, 0, 0, _ALL),
        (_RETURN, 0, 0, 0),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    pointer = struct.pack("HP", len(program), ctypes.addressof(code))
    listening.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, pointer)
