"""Finding a router by a broadcast on the node's own networks, where the setting `discover` asks for it."""

import secrets
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

import trio

from gridnet.address import ROUTER_PORT, Endpoint
from gridnet.errors import ProtocolError
from gridnet.settings import Settings
from gridnet.transport.interfaces import interfaces, is_among
from gridnet.wire.discovery import DATAGRAM_SIZE, Presence, Query, presence, sign, verify
from gridnet.wire.preamble import TOKEN_SIZE

_WAIT_SECONDS = 0.2


async def discover(settings: Settings, key: bytes) -> Sequence[Endpoint]:
    """Return the endpoints of the first router to answer, if any does."""
    query = Query(secrets.token_bytes(TOKEN_SIZE))
    with trio.socket.socket(type=socket.SOCK_DGRAM) as sock, trio.move_on_after(_WAIT_SECONDS):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        for own in interfaces():
            if own.network.version == 4 and not is_among(own.host, settings.forbid_networks):
                with suppress(OSError):
                    await sock.sendto(sign(query, key), (str(own.network.broadcast_address), ROUTER_PORT))
        while True:
            with suppress(ProtocolError):
                reply = verify(await sock.recv(DATAGRAM_SIZE), key)
                if isinstance(reply, Presence) and reply.nonce == query.nonce:
                    return reply.endpoints
    return ()


async def answer_queries(key: bytes, endpoints: Callable[[], Sequence[Endpoint]]) -> NoReturn:
    with trio.socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.setsockopt(
            socket.SOL_SOCKET, socket.SO_REUSEADDR, 1
        )  # every router on the host hears a broadcast
        await sock.bind(("", ROUTER_PORT))
        while True:
            with suppress(ProtocolError, OSError):
                datagram, sender = await sock.recvfrom(DATAGRAM_SIZE)
                if isinstance(query := verify(datagram, key), Query):
                    await sock.sendto(sign(presence(query, endpoints()), key), sender)
