"""The TCP connections that a relay is made of."""

import socket

import trio

from gridnet.errors import ProtocolError
from gridnet.transport import handshake
from gridnet.transport.doors import Door

LEG_SECONDS = 8
_EARLY_SECONDS = 3


class Legs:
    """Matches each claimed connection with the relay that expects it. A token works once."""

    def __init__(self) -> None:
        self._expected: dict[bytes, tuple[trio.Event, list[socket.socket]]] = {}
        self._early: dict[bytes, trio.Event] = {}

    async def obtain(self, token: bytes, door: Door | None) -> socket.socket:
        """Dial the leg if we dialled the link beside it. Otherwise wait for the other end to."""
        if door:
            return await handshake.claim(await door.dial(), token)
        if token in self._expected:
            raise ConnectionError("a leg with that token is expected already")
        claimed, arrived = self._expected[token] = trio.Event(), list[socket.socket]()
        if token in self._early:
            self._early[token].set()
        try:
            await claimed.wait()
            return arrived.pop()
        finally:
            self._expected.pop(token, None)
            for sock in arrived:
                sock.close()

    async def claim(self, token: bytes, sock: socket.socket) -> None:
        if token not in self._expected and token not in self._early:
            # A leg can overtake the message that announces it.
            try:
                with trio.move_on_after(_EARLY_SECONDS):
                    await self._early.setdefault(token, trio.Event()).wait()
            finally:
                del self._early[token]
        if token not in self._expected:
            raise ProtocolError("its token is unknown, used or expired")
        claimed, arrived = self._expected.pop(token)
        arrived.append(sock)
        claimed.set()
