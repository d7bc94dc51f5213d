"""The two datagrams with which a node finds a router on its own network. Both need the router key."""

import hmac
from collections.abc import Sequence

from gridnet.address import Endpoint
from gridnet.errors import ProtocolError
from gridnet.wire.codec import Message, Token, check_endpoints, decode, encode
from gridnet.wire.preamble import MAGIC

DATAGRAM_SIZE = 512  # for the query too, so that replaying one amplifies nothing
_MAX_ENDPOINTS = 8
_MAC_SIZE = 32


class Query(Message, frozen=True):
    nonce: Token


class Presence(Message, frozen=True):
    nonce: Token
    endpoints: tuple[Endpoint, ...]

    def __post_init__(self) -> None:
        check_endpoints(*self.endpoints)


def presence(query: Query, endpoints: Sequence[Endpoint]) -> Presence:
    return Presence(query.nonce, tuple(endpoints[:_MAX_ENDPOINTS]))


def sign(message: Query | Presence, key: bytes) -> bytes:
    body = encode(message)
    signed = (MAGIC + len(body).to_bytes(2) + body).ljust(DATAGRAM_SIZE - _MAC_SIZE, b"\0")
    return signed + hmac.digest(key, signed, "sha256")


def verify(datagram: bytes, key: bytes) -> Query | Presence:
    signed, mac = datagram[:-_MAC_SIZE], datagram[-_MAC_SIZE:]
    if not hmac.compare_digest(mac, hmac.digest(key, signed, "sha256")):
        raise ProtocolError("a datagram is not from this grid")
    rest = signed.removeprefix(MAGIC)
    message: Query | Presence = decode(rest[2 : 2 + int.from_bytes(rest[:2])], Query | Presence)
    return message
