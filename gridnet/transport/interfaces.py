"""This host's own addresses."""

import functools
import ipaddress
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatch
from typing import NamedTuple

import netifaces

from gridnet.address import Endpoint
from gridnet.settings import Network
from gridnet.transport import kernel
from gridnet.transport.sockets import as_endpoint, family_of

LOOPBACK = "127.0.0.1"

parse_host = functools.lru_cache(4096)(ipaddress.ip_address)


class Interface(NamedTuple):
    """One address on an interface that is up."""

    name: str
    host: str
    network: Network
    speed: int


_known: tuple[Interface, ...] = ()
_known_until = -float("inf")


def interfaces() -> tuple[Interface, ...]:
    """Every address that another host might reach, the fastest first, as of at most a second ago."""
    global _known, _known_until
    if (now := time.monotonic()) >= _known_until:
        with suppress(OSError):  # out of descriptors: the last answer has to do
            _known, _known_until = _scan(), now + 1
    return _known


def _scan() -> tuple[Interface, ...]:
    found = []
    for name in filter(kernel.interface_is_up, netifaces.interfaces()):
        try:
            entries = netifaces.ifaddresses(name)
        except ValueError:
            continue  # it has just gone
        for entry in entries.get(netifaces.AF_INET, []) + entries.get(netifaces.AF_INET6, []):
            host = parse_host(entry["addr"].partition("%")[0])
            if not host.is_loopback and not (host.version == 6 and host.is_link_local):
                prefix = int(parse_host(entry["netmask"].partition("/")[0])).bit_count()
                network = ipaddress.ip_network((host, prefix), strict=False)
                found.append(Interface(name, str(host), network, kernel.interface_speed(name)))
    return tuple(sorted(found, key=lambda interface: -interface.speed))


def is_among(host: str, networks: Iterable[Network | str]) -> bool:
    """Whether `host` is in one of the networks. A string stands for those of the interfaces it matches."""
    address = parse_host(host)
    return any(
        any(fnmatch(own.name, network) and address in own.network for own in interfaces())
        if isinstance(network, str)
        else address in network
        for network in networks
    )


def link_to(host: str) -> Interface | None:
    """The interface on whose own network `host` is."""
    return next((own for own in interfaces() if parse_host(host) in own.network), None)


def own_endpoints(port: int, forbidden: Iterable[Network | str]) -> list[Endpoint]:
    """Where a listener on all addresses can be dialled. Loopback is for nodes on the same host."""
    hosts = dict.fromkeys(own.host for own in interfaces() if not is_among(own.host, forbidden))
    return [Endpoint(host, port) for host in (LOOPBACK, *hosts)]


def source_towards(host: str) -> str:
    """The address that the routing table would dial `host` from. No packet is sent."""
    with socket.socket(family_of(host), socket.SOCK_DGRAM) as sock:
        sock.connect((host, 9))
        return as_endpoint(sock.getsockname()).host
