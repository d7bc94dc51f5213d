"""Messages as MessagePack, checked against their declared types as they are read."""

import functools
import ipaddress
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from gridnet.address import MAX_PORT, NAME_PATTERN, Endpoint
from gridnet.errors import ProtocolError
from gridnet.wire.preamble import TOKEN_SIZE

Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Label = Annotated[str, Meta(pattern=r"^[^\x00-\x1f\x7f-\x9f]{0,128}\Z")]
Text = Annotated[str, Meta(pattern=r"^[^\x00-\x1f\x7f-\x9f]{0,1000}\Z")]
Port = Annotated[int, Meta(ge=0, le=MAX_PORT)]
Token = Annotated[bytes, Meta(min_length=TOKEN_SIZE, max_length=TOKEN_SIZE)]
Duration = Annotated[float, Meta(ge=0, le=3600)]


class Message(msgspec.Struct, tag=True, array_like=True, frozen=True):
    """An array that starts with the class name. A later version may append fields that have defaults."""


encode = msgspec.msgpack.Encoder().encode


def decode(data: bytes | bytearray | memoryview, expected: Any) -> Any:
    try:
        return _decoder(expected)(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ProtocolError(f"a message is malformed: {error}") from None


@functools.cache
def _decoder(expected: Any) -> Callable[[Any], Any]:
    return msgspec.msgpack.Decoder(expected).decode


def check_endpoints(*endpoints: Endpoint) -> None:
    """For `__post_init__`: what arrives as an address to dial is numeric, and names one host."""
    for host, port in endpoints:
        address = ipaddress.ip_address(host)
        if address.is_multicast or address.is_unspecified or "%" in host or not 0 <= port <= MAX_PORT:
            raise ValueError("not an address that can be dialled")
