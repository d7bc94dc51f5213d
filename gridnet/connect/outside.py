"""How a node looks from other sites: its address there, and what its NAT does to ports."""

from ipaddress import ip_network
from typing import NamedTuple

from gridnet.address import Endpoint
from gridnet.transport.attempts import Attempts
from gridnet.transport.doors import Door, Reached, RouterDialler, TcpDoor
from gridnet.transport.interfaces import is_among, link_to, parse_host
from gridnet.transport.race import Turn
from gridnet.transport.sockets import as_endpoint
from gridnet.wire.control import Role, RouterHello
from gridnet.wire.members import Nat

_MAX_GAP = 200  # ports that other hosts may take from a sequential NAT between two of our probes
_MAX_STEP = 4
_BEHIND_NATS = tuple(
    map(ip_network, ("127.0.0.0/8", "::1", "10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16"))
)


class Mapping(NamedTuple):
    """The two faces of one connection to a router."""

    inside: Endpoint
    outside: Endpoint


class Outside(NamedTuple):
    host: str
    nat: Nat
    step: int = 0  # between the ports of a sequential NAT

    def behind(self, door: Door, router_outside: Endpoint | None) -> "Outside":
        """A router at our own site can't see our NAT, but it has been told about its own."""
        if router_outside and self.nat is Nat.NONE and isinstance(door, TcpDoor):
            if is_among(self.host, _BEHIND_NATS) or link_to(door.pair.target.host):
                return Outside(router_outside.host, Nat.PRESERVING)
        return self


def mapping_of(reached: Reached) -> Mapping:
    return Mapping(as_endpoint(reached.offer.sock.getsockname()), reached.offer.welcome.observed)


async def observe(dialler: RouterDialler, door: Door) -> Mapping:
    """Open a new connection to the router, only to learn which port the NAT gives it."""
    reached = await dialler.knock(door, RouterHello(Role.OBSERVER), Attempts(), Turn())
    with reached.offer.sock:
        return mapping_of(reached)


async def look_from_outside(dialler: RouterDialler, reached: Reached) -> Outside:
    first = mapping_of(reached)
    if reached.door.tunnelled or (
        first.inside != first.outside and parse_host(first.outside.host).is_loopback
    ):
        return Outside(first.inside.host, Nat.UNKNOWN)  # the router sees the tunnel's end, not us
    if first.inside == first.outside:
        return Outside(first.inside.host, Nat.NONE)
    if first.inside.port == first.outside.port:
        return Outside(first.outside.host, Nat.PRESERVING)
    try:
        return classify(first, await observe(dialler, reached.door), await observe(dialler, reached.door))
    except OSError:
        return Outside(first.outside.host, Nat.RANDOM)


def classify(first: Mapping, second: Mapping, third: Mapping) -> Outside:
    """Tell the kind of a NAT that changed the first connection's port from two more connections."""
    host = third.outside.host
    if any(each.inside.port == each.outside.port for each in (second, third)):
        return Outside(host, Nat.PRESERVING)
    gaps = [second.outside.port - first.outside.port, third.outside.port - second.outside.port]
    if all(0 < gap <= _MAX_GAP for gap in gaps):
        return Outside(host, Nat.SEQUENTIAL, gaps[0] if gaps[0] == gaps[1] <= _MAX_STEP else 1)
    return Outside(host, Nat.RANDOM)
