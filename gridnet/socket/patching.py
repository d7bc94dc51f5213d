"""Teaches the standard library that names ending in `.grid` are nodes."""

import asyncio
import os
import socket
import threading
from asyncio.selector_events import BaseSelectorEventLoop
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import Any
from urllib.request import getproxies_environment

from gridnet import background
from gridnet.background.connection import Connection, Name
from gridnet.background.opening import SUFFIX
from gridnet.socket.connected import dial
from gridnet.socket.guard import check_shareable
from gridnet.socket.porch import Porch, porches
from gridnet.socket.pump import connect_through_pump, pumped

Call = Callable[..., Any]

_lock = threading.Lock()
_blocks: list[object] = []
_undoing = ExitStack()


@contextmanager
def patched() -> Iterator[None]:
    """In every thread, connect to and listen on names ending in `.grid` through gridnet.

    All other names are left alone. Blocks may nest and overlap, and their sockets outlive them.
    """
    with _lock:
        if not _blocks:
            _patch()
        _blocks.append(None)
    try:
        yield
    finally:
        with _lock:
            _blocks.pop()
            if not _blocks:
                _undoing.close()


def _grid_host(host: object) -> str | None:
    text = host.decode("latin-1") if isinstance(host, bytes) else host
    ours = isinstance(text, str) and text.lower().removesuffix(".").endswith(SUFFIX)
    # A router's real host name may end that way too.
    return str(text) if ours and not background.is_current() else None


def _grid_address(address: object, sock: socket.socket | None = None) -> Name | None:
    if not isinstance(address, tuple) or len(address) < 2 or not (host := _grid_host(address[0])):
        return None
    if sock and (sock.family, sock.type) != (socket.AF_INET, socket.SOCK_STREAM):
        raise socket.gaierror(
            socket.EAI_FAMILY, f"{host} is on the grid, which needs AF_INET and SOCK_STREAM"
        )
    return host, address[1]


def _getaddrinfo(
    real: Call, host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
) -> Any:
    if not (name := _grid_host(host)) or flags & socket.AI_NUMERICHOST:
        return real(host, port, family, type, proto, flags)
    if family not in (0, socket.AF_INET) or type not in (0, socket.SOCK_STREAM):
        raise socket.gaierror(
            socket.EAI_FAMILY, f"{name} is on the grid, which needs AF_INET and SOCK_STREAM"
        )
    *kind, (_, number) = real(None, port or 0, socket.AF_INET, socket.SOCK_STREAM)[0]
    return [(*kind, (name, number))]


def _gethostbyname(real: Call, host: Any) -> Any:
    return _grid_host(host) or real(host)


def _gethostbyaddr(real: Call, host: Any) -> Any:
    return (name, [], [name]) if (name := _grid_host(host)) else real(host)


def _create_connection(real: Call, address: Any, *args: Any, **options: Any) -> Any:
    if not (target := _grid_address(address)):
        return real(address, *args, **options)
    sock = dial(target, args[0] if args else options.get("timeout", ...))
    sock._sockname, sock._peername = _suffixed(sock.getsockname()), target
    return sock


def _connect(real: Call, sock: socket.socket, address: Any) -> Any:
    """A non-blocking socket waits here too, as it would for DNS."""
    if not (target := _grid_address(address, sock)):
        return real(sock, address)
    opener = partial(background.connect, *target, timeout=sock.gettimeout() or None)
    return connect_through_pump(sock, background.run(opener))


def _connect_ex(real: Call, sock: socket.socket, address: Any) -> Any:
    if not _grid_address(address, sock):
        return real(sock, address)
    try:
        _connect(real, sock, address)
    except OSError as error:
        return error.errno
    return 0


async def _sock_connect(
    real: Call, loop: asyncio.AbstractEventLoop, sock: socket.socket, address: Any
) -> Any:
    if not (target := _grid_address(address, sock)):
        return await real(loop, sock, address)
    return connect_through_pump(sock, await background.run_async(partial(background.connect, *target)))


def _bind(real: Call, sock: socket.socket, address: Any) -> Any:
    if not (place := _grid_address(address, sock)):
        return real(sock, address)
    check_shareable()
    porch = Porch(sock)
    porch.open(*place)
    return porch.share(patience=0)


def _accept(real: Call, sock: socket.socket) -> Any:
    accepted, source = real(sock)
    connection = _connection_behind(accepted)
    return accepted, _suffixed(connection.peername) if connection else source


def _getpeername(real: Call, sock: socket.socket) -> Any:
    connection = _connection_behind(sock)
    return _suffixed(connection.peername) if connection else real(sock)


def _getsockname(real: Call, sock: socket.socket) -> Any:
    if connection := _connection_behind(sock):
        return _suffixed(connection.sockname)
    name = real(sock)
    if sock.family == socket.AF_INET and name[0] == "0.0.0.0" and (porch := porches.get(name[1])):
        if sock.type == socket.SOCK_STREAM and sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            return _suffixed(porch.acceptor.sockname)
    return name


def _connection_behind(sock: socket.socket) -> Connection | None:
    if sock.family != socket.AF_INET or sock.type != socket.SOCK_STREAM:
        return None
    try:
        return pumped.get((socket.SocketType.getsockname(sock)[1], socket.SocketType.getpeername(sock)))
    except OSError:
        return None


def _suffixed(name: Name) -> Name:
    """Programs connect to the addresses that they are told."""
    return name[0] + SUFFIX, name[1]


def _patch() -> None:
    _replace(socket, _getaddrinfo, _gethostbyname, _gethostbyaddr, _create_connection)
    _replace(socket.socket, _connect, _connect_ex, _bind, _accept, _getpeername, _getsockname)
    _replace(BaseSelectorEventLoop, _sock_connect)
    _bypass_proxies()


def _replace(owner: object, *replacements: Call) -> None:
    for replacement in replacements:
        name = replacement.__name__.removeprefix("_")
        real = getattr(owner, name)
        inherited = name not in vars(owner)
        _undoing.callback(partial(delattr, owner, name) if inherited else partial(setattr, owner, name, real))
        setattr(owner, name, _standing_in(replacement, real))


def _standing_in(replacement: Call, real: Call) -> Call:
    return wraps(real)(lambda *args, **options: replacement(real, *args, **options))


def _bypass_proxies() -> None:
    """A web proxy can't reach the grid, and must not see its requests."""
    proxies = getproxies_environment()
    if proxies and (exempt := proxies.get("no", "")) != "*":
        if "no_proxy" in os.environ:
            _undoing.callback(os.environ.update, no_proxy=os.environ["no_proxy"])
        else:
            _undoing.callback(os.environ.pop, "no_proxy", None)
        os.environ["no_proxy"] = f"{exempt},{SUFFIX}".removeprefix(",")
