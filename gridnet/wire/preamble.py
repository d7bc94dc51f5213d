"""The clear bytes that open every connection, and those that open the answer."""

import struct
from enum import IntEnum
from typing import NamedTuple

from gridnet.errors import ConnectError, ProtocolError, VersionError, WrongKeyError, WrongNodeError
from gridnet.logs import printable

MAGIC = b"gridnet"
VERSION = 1
TOKEN_SIZE = 16
MAX_BODY = 4096

_PREAMBLE = struct.Struct(f">7sBB{TOKEN_SIZE}s")
_ANSWER = struct.Struct(">7sBBH")
PREAMBLE_SIZE = _PREAMBLE.size
ANSWER_SIZE = _ANSWER.size


class Suite(IntEnum):
    MEMBER = 1  # Noise under the members' key; the identifier is that key's
    ROUTER = 2  # Noise under the router key
    CLAIM = 3  # no handshake: the identifier is the token of a connection that the other end expects


class Status(IntEnum):
    HANDSHAKE = 0
    WRONG_VERSION = 1
    WRONG_KEY = 2
    WRONG_SUITE = 3
    NO_RELAY = 4


_ERRORS: dict[int, type[ConnectError]] = {Status.WRONG_KEY: WrongKeyError, Status.WRONG_SUITE: WrongNodeError}


class Preamble(NamedTuple):
    suite: int
    identifier: bytes
    version: int = VERSION

    def encode(self) -> bytes:
        return _PREAMBLE.pack(MAGIC, self.version, self.suite, self.identifier)


def check_start(data: bytes) -> None:
    """Refuse another protocol by its first bytes, however few."""
    if not data.startswith(MAGIC[: len(data)]):
        raise ProtocolError("the other end doesn't speak gridnet's protocol")


def decode_preamble(data: bytes) -> Preamble:
    check_start(data)
    _, version, suite, identifier = _PREAMBLE.unpack(data)
    return Preamble(suite, identifier, version)


def encode_answer(status: Status, body: bytes) -> bytes:
    """The body is the second Noise message, or the reason for a refusal."""
    return _ANSWER.pack(MAGIC, VERSION, status, len(body)) + body


def decode_answer(data: bytes) -> tuple[int, int]:
    """Return the status, and the size of the body that follows."""
    check_start(data)
    _, version, status, size = _ANSWER.unpack(data)
    if version != VERSION:
        raise VersionError(
            f"the other end speaks protocol version {version} and this end {VERSION}: "
            "install the same release of gridnet on both"
        )
    return status, checked_size(size)


def checked_size(size: int) -> int:
    if size > MAX_BODY:
        raise ProtocolError(f"a handshake message of {size} bytes is over the limit of {MAX_BODY}")
    return size


def refusal_error(status: int, body: bytes) -> ConnectError:
    return _ERRORS.get(status, ConnectError)(printable(body.decode(errors="replace")))
