"""What members say to each other. Routers carry some of it, but can neither read nor forge any."""

import secrets
from enum import StrEnum
from typing import Annotated, Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import Meta

from gridnet.address import Attempt, Endpoint
from gridnet.errors import ProtocolError
from gridnet.wire.codec import (
    Duration,
    Label,
    Message,
    Name,
    Port,
    Text,
    Token,
    check_endpoints,
    decode,
    encode,
)
from gridnet.wire.noise import NONCE_SIZE, TAG_SIZE

MAX_ENDPOINTS = 32
MAX_BALLAST = 256 * 1024
PROBE_PORT = 0


# The payloads of a handshake.


class Hello(Message, frozen=True):
    sender: Name
    wanted: Name
    instance: Token | None  # which run of the wanted node, if the dialler knows
    port: Port
    encrypt: bool = True
    ballast: Annotated[int, Meta(ge=0, le=MAX_BALLAST)] = 0  # filler to send after the welcome, to time it
    resume: Token | None = None  # the resumable stream that this connection carries
    resuming: bool = False  # whether that stream should exist already


class Welcome(Message, frozen=True):
    routers: tuple[Label, ...] = ()


class Refusal(Message, frozen=True):
    reason: Text
    wrong_node: bool = False


# What a node publishes through its router.


class Nat(StrEnum):
    NONE = "none"
    PRESERVING = "port-preserving"
    SEQUENTIAL = "sequential ports"
    RANDOM = "random ports"
    UNKNOWN = "unknown"


class Advert(Message, frozen=True):
    name: Name
    instance: Token
    endpoints: Annotated[tuple[Endpoint, ...], Meta(max_length=MAX_ENDPOINTS)]
    outside: Endpoint  # the node's port on the address where other sites see it
    nat: Nat
    round_trip: Duration  # to its router

    def __post_init__(self) -> None:
        check_endpoints(self.outside, *self.endpoints)


# Signals, which set up reverse and spliced connections.


class CallBack(Message, frozen=True):
    """Dial me, and claim the connection with this signal's token."""

    caller: Advert
    round_trip: Duration


class Progress(Message, frozen=True):
    """Every address has had its chance; if `failed`, nothing is still under way."""

    attempts: tuple[Attempt, ...]
    failed: bool


class Opening(Message, frozen=True):
    """Which side opens its gateway for a splice, and with a SYN of what TTL. `None` is an ordinary SYN."""

    by_dialler: bool
    ttl: Annotated[int, Meta(ge=1, le=255)] | None


class SpliceOffer(Message, frozen=True):
    endpoint: Endpoint
    opening: Opening
    round_trip: Duration

    def __post_init__(self) -> None:
        check_endpoints(self.endpoint)


class SpliceAnswer(Message, frozen=True):
    endpoint: Endpoint

    def __post_init__(self) -> None:
        check_endpoints(self.endpoint)


class SpliceOpened(Message, frozen=True):
    """The dialler's gateway is open: dial now."""


Request = CallBack | SpliceOffer
Reply = Progress | SpliceAnswer | SpliceOpened | Refusal


class Envelopes:
    """Seals adverts and signals. One opens only with the `context` that it was sealed for."""

    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(key)

    def seal(self, message: Message, context: bytes) -> bytes:
        nonce = secrets.token_bytes(NONCE_SIZE)
        return nonce + self._cipher.encrypt(nonce, encode(message), context)

    def open(self, sealed: bytes, context: bytes, expected: Any) -> Any:
        if len(sealed) >= NONCE_SIZE + TAG_SIZE:
            try:
                return decode(
                    self._cipher.decrypt(sealed[:NONCE_SIZE], sealed[NONCE_SIZE:], context), expected
                )
            except InvalidTag:
                pass
        raise ProtocolError("a router passed on a message that no member sealed")
