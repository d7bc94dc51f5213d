"""Names, addresses, and the ways between them."""

import ipaddress
import re
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

from gridnet.errors import SettingsError

NAME_PATTERN = r"^[a-z0-9_][a-z0-9_.-]{0,127}\Z"
MAX_PORT = 65535
ROUTER_PORT = 17878


class Method(StrEnum):
    """The ways to connect, best first."""

    DIRECT = "direct"
    REVERSE = "reverse"
    SPLICE = "splice"
    RELAY = "relay"


class Outcome(StrEnum):
    OK = "ok"
    REFUSED = "refused"
    TIMED_OUT = "timed out"
    UNREACHABLE = "unreachable"
    WRONG_NODE = "wrong node"
    WRONG_KEY = "wrong key"
    WRONG_VERSION = "wrong version"
    NOT_TRIED = "not tried"


def checked_name(name: str) -> str:
    """Return a node's name as the grid spells it: like a host name, it ignores letter case."""
    if not re.match(NAME_PATTERN, name.lower()):
        raise SettingsError(
            f"{name[:200]!r} is not a usable name: use 1 to 128 letters, digits, '.', '-' or '_'"
        )
    return name.lower()


def checked_port(port: int | str) -> int:
    if not re.fullmatch("[0-9]{1,5}", str(port)) or int(port) > MAX_PORT:
        raise SettingsError(f"{port!r} is not a port: use a number from 0 to {MAX_PORT}")
    return int(port)


class Endpoint(NamedTuple):
    """A real TCP address."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str, default_port: int | None = None) -> Self:
        """Read `host:port` or `[ipv6]:port`. The port may be left out if there is a default."""
        match = re.fullmatch(r"(?:\[([^\s\]]+)\]|([\w.-]*))(?::(\w+))?", text.strip())
        port = match and (match[3] or default_port)
        if not match or port is None:
            raise SettingsError(f"{text!r} is not an address: write HOST:PORT, or [IPV6]:PORT")
        return cls(match[1] or match[2], checked_port(port))

    @classmethod
    def parse_listening(cls, text: str, default_port: int | None = None) -> Self:
        """As `parse`, but a number on its own is a port."""
        return cls.parse(f":{text}" if text.isdigit() else text, default_port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True, slots=True)
class Address:
    """A virtual port on a node, with the TCP endpoints that may reach it without a router.

    As text: `bob:8080@192.0.2.7:20000,[2001:db8::7]:20000`.
    """

    name: str
    port: int
    endpoints: tuple[Endpoint, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        node, _, listed = text.strip().partition("@")
        name, colon, port = node.partition(":")
        if not colon:
            raise SettingsError(f"{text!r} names no port: give one, or pass str(listener.address)")
        endpoints = tuple(Endpoint.parse(each) for each in listed.split(",") if each)
        try:
            for endpoint in endpoints:
                ipaddress.ip_address(endpoint.host)
        except ValueError as error:
            raise SettingsError(f"{error}: pass str(listener.address) as it is") from None
        return cls(checked_name(name), checked_port(port), endpoints)

    def __str__(self) -> str:
        return f"{self.name}:{self.port}@{','.join(map(str, self.endpoints))}".removesuffix("@")


class Path(NamedTuple):
    """How a stream travels. `local` and `remote` are the ends of this side's TCP connection."""

    method: Method
    routers: tuple[str, ...] = ()
    local: Endpoint | None = None
    remote: Endpoint | None = None


class Attempt(NamedTuple):
    """One try at connecting. An empty `source` is whichever the routing table picks."""

    method: Method
    source: str
    target: str
    outcome: Outcome
    seconds: float = 0.0
    detail: str = ""

    def __str__(self) -> str:
        source = f" from {self.source}" if self.source else ""
        target = f" to {self.target}" if self.target else ""
        took = "" if self.outcome is Outcome.NOT_TRIED else f" after {self.seconds * 1000:.0f} ms"
        detail = f" ({self.detail})" if self.detail else ""
        return f"{self.method}{source}{target}: {self.outcome}{took}{detail}"


class SshAddress(NamedTuple):
    """A router behind an SSH login: `ssh://[user@]host[:ssh port][/router port]`."""

    destination: str
    router_port: int

    def __str__(self) -> str:
        return self.destination + ("" if self.router_port == ROUTER_PORT else f"/{self.router_port}")


RouterAddress = Endpoint | SshAddress


def parse_router(text: str) -> RouterAddress:
    if "://" not in text:
        endpoint = Endpoint.parse(text, ROUTER_PORT)
        if not endpoint.host or not endpoint.port:
            raise SettingsError(f"{text!r} is not a router's address: write HOST or HOST:PORT")
        return endpoint
    login = r"(?:\w[\w.@-]*@)?(?:\w[\w.-]*|\[[0-9a-f:]+\])(?::\d{1,5})?"
    if not (match := re.fullmatch(rf"ssh://({login})(?:/(\d*))?", text.strip(), re.IGNORECASE)):
        raise SettingsError(f"{text!r} is not a router's address: write HOST:PORT or ssh://USER@HOST")
    return SshAddress(f"ssh://{match[1]}", checked_port(match[2] or ROUTER_PORT))
