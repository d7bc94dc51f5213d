"""Every call that only Linux has. Elsewhere each gives a plain answer that its caller can live with."""

import fcntl
import os
import socket
import sys
import termios
from contextlib import suppress
from pathlib import Path

LINUX = sys.platform == "linux"

_TCP_CLOSE = 7
_KEEPALIVE_PROBES = 4
_SIOCGIFFLAGS = 0x8913
_IFF_RUNNING = 0x40


def set_keepalive(sock: socket.socket, dead_after: float) -> None:
    """Probe an idle connection, so that NATs remember it and a dead path shows within `dead_after`."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if LINUX:
        interval = max(1, int(dead_after / (_KEEPALIVE_PROBES + 2)))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, min(2 * interval, 32767))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, interval)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, _KEEPALIVE_PROBES)


def limit_retransmission(sock: socket.socket, dead_after: float) -> None:
    """Make the kernel give up after `dead_after` on what goes unanswered now. Call it regularly.

    Left on, `TCP_USER_TIMEOUT` would also end a healthy connection whose reader has paused.
    """
    if LINUX:
        _, _, retransmits, probes = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 4)
        milliseconds = int(dead_after * 1000) if retransmits or probes > 2 else 0
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)


def stop_pacing(sock: socket.socket) -> None:
    """For loopback, where nothing congests. There, a default such as BBR only spends CPU on timers."""
    if LINUX:
        with suppress(OSError):
            # Any user may choose Reno.
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")


def unacknowledged_bytes(sock: socket.socket) -> int | None:
    """How much the other end has yet to take, if the kernel tells. Nothing, once the connection is reset."""
    if not LINUX:
        return None
    if (
        sock.family != socket.AF_UNIX
        and sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] == _TCP_CLOSE
    ):
        return 0
    return int.from_bytes(fcntl.ioctl(sock, termios.TIOCOUTQ, bytes(4)), sys.byteorder)


def interface_is_up(name: str) -> bool:
    if not LINUX:
        return True
    with socket.socket() as sock, suppress(OSError):
        reply = fcntl.ioctl(sock, _SIOCGIFFLAGS, os.fsencode(name).ljust(40, b"\0"))
        return bool(int.from_bytes(reply[16:18], sys.byteorder) & _IFF_RUNNING)
    return False


def interface_speed(name: str) -> int:
    """In megabits per second, or 0 if the driver doesn't say."""
    try:
        return max(0, int(Path("/sys/class/net", name, "speed").read_text()))
    except (OSError, ValueError):
        return 0


class Pipe:
    """Moves bytes from one socket to another without their leaving the kernel. Needs Linux."""

    def __init__(self, capacity: int) -> None:
        self._reading, self._writing = os.pipe()
        with suppress(OSError):  # past the user's quota, a pipe keeps its small default size
            fcntl.fcntl(self._writing, fcntl.F_SETPIPE_SZ, capacity)

    def fill(self, source: int, limit: int) -> int:
        return os.splice(source, self._writing, limit, flags=os.SPLICE_F_NONBLOCK)

    def drain(self, sink: int, limit: int) -> int:
        return os.splice(self._reading, sink, limit, flags=os.SPLICE_F_NONBLOCK)

    def close(self) -> None:
        os.close(self._reading)
        os.close(self._writing)
