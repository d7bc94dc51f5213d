"""The one listening port of a node or router, and the limits on strangers who connect to it."""

import ipaddress
import resource
import socket
from collections.abc import Awaitable, Callable, Sequence
from typing import NoReturn

import trio

from gridnet.errors import ProtocolError
from gridnet.logs import ThrottledLog
from gridnet.settings import Network
from gridnet.transport import sockets
from gridnet.transport.handshake import receive_preamble
from gridnet.wire.preamble import Preamble

HANDSHAKE_SECONDS = 10.0
MAX_STRANGERS = 4096

Admit = Callable[[socket.socket, Preamble], Awaitable[None]]


class Gate:
    """Hands each new connection to `admit`, which returns once it has given the socket an owner.

    Until then it is a stranger's. When there are too many of those, the oldest gives way, so that
    idle connections can't lock members out.
    """

    def __init__(self, listener: socket.socket, admit: Admit, accepted: Sequence[Network]) -> None:
        self._listener = listener
        self._admit = admit
        self._accepted = accepted
        self._strangers: dict[trio.CancelScope, None] = {}  # oldest first
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._max_strangers = min(MAX_STRANGERS, descriptors // 4) if descriptors > 0 else MAX_STRANGERS
        self._log = ThrottledLog()

    async def serve(self) -> NoReturn:
        async with trio.open_nursery() as nursery:
            while True:
                await trio.lowlevel.wait_readable(self._listener)
                try:
                    for _ in range(32):
                        sock, address = self._listener.accept()
                        nursery.start_soon(self._greet, sock, sockets.as_endpoint(address).host)
                except (BlockingIOError, ConnectionError):
                    pass
                except OSError as error:
                    self._log.warning(f"can't accept connections for now: {error.strerror}; see ulimit -n")
                    await trio.sleep(0.05)
        raise AssertionError("unreachable")

    async def _greet(self, sock: socket.socket, host: str) -> None:
        if len(self._strangers) >= self._max_strangers:
            oldest = next(iter(self._strangers))
            del self._strangers[oldest]
            oldest.cancel()
        with trio.move_on_after(HANDSHAKE_SECONDS) as scope:
            self._strangers[scope] = None
            try:
                with sockets.ClosedOnError(sock):
                    self._check_origin(host)
                    await self._admit(sock, await receive_preamble(sockets.prepared(sock)))
            except ProtocolError as error:
                self._log.warning(f"closed a connection from {host}: {error}")
            except OSError:
                pass  # every race has losers, and they hang up
            finally:
                self._strangers.pop(scope, None)
        if scope.cancelled_caught:
            self._log.warning(f"closed a connection from {host}: it didn't finish its handshake")

    def _check_origin(self, host: str) -> None:
        if self._accepted:
            address = ipaddress.ip_address(host)
            if not address.is_loopback and not any(address in network for network in self._accepted):
                raise ProtocolError("it is outside accept_networks")
