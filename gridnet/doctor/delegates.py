"""Choosing a few nodes to stand for all.

A site's name is not enough to go by: a frontend and its nodes share one, and so do all the nodes that
use one public router. So nodes are alike only if they are also on one network, or behind one NAT.
"""

import ipaddress
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import trio

from gridnet.connect.factory import SocketFactory
from gridnet.connect.uplink import Sighting
from gridnet.doctor.reports import NodeStatus
from gridnet.errors import ConnectError, UnknownNameError
from gridnet.transport.pairs import on_this_host
from gridnet.wire.members import Nat

_ROOM = 12  # beyond this many delegates, a site gets only one
_LOOKUPS_AT_ONCE = 64
_LOOKUP_SECONDS = 5


class Choice(NamedTuple):
    delegates: list[Sighting]
    unlocated: list[str]  # a node of each host whose lookup failed, and that none is known to stand for


async def choose_delegates(factory: SocketFactory, nodes: Sequence[NodeStatus]) -> Choice:
    """Of nodes that are alike, the first is chosen."""
    hosts = defaultdict(list)
    for node in nodes:
        hosts[node.site, node.router_id, node.seen_at].append(node.name)
    sightings = await _find_all(factory, list(hosts.values()))
    first: dict[tuple[str, str], Sighting] = {}
    sizes: Counter[tuple[str, str]] = Counter()
    for names in hosts.values():
        if sighting := sightings.get(names[0]):
            first.setdefault(kind := _kind_of(sighting), sighting)
            sizes[kind] += len(names)
    largest_first = [kind for kind, _ in sizes.most_common()]
    chosen = set({site: (site, network) for site, network in reversed(largest_first)}.values())
    chosen.update([kind for kind in largest_first if kind not in chosen][: max(0, _ROOM - len(chosen))])
    unlocated = [names[0] for names in hosts.values() if names[0] not in sightings]
    return Choice([sighting for kind, sighting in first.items() if kind in chosen], unlocated)


def shares_host(factory: SocketFactory, sighting: Sighting) -> bool:
    """Hosts behind two NATs can have the very same private address."""
    own = factory.node.uplink.advert()
    return on_this_host(sighting.advert.endpoints) and sighting.advert.outside.host == own.outside.host


def _kind_of(sighting: Sighting) -> tuple[str, str]:
    host = sighting.advert.outside.host
    if sighting.advert.nat in (Nat.NONE, Nat.UNKNOWN):
        return sighting.site, str(ipaddress.ip_network((host, 64 if ":" in host else 24), strict=False))
    return sighting.site, host


async def _find_all(factory: SocketFactory, hosts: list[list[str]]) -> dict[str, Sighting | None]:
    """A node of each host, under the host's first name: `None` if all have left, missing if nobody knows."""
    found: dict[str, Sighting | None] = {}
    remaining = iter(hosts)

    async def find_any(names: list[str]) -> Sighting | None:
        for name in names:
            with suppress(UnknownNameError):
                return await factory.node.uplink.find(name)
        return None

    async def look_up() -> None:
        for names in remaining:
            with suppress(ConnectError):
                found[names[0]] = await find_any(names)

    with trio.move_on_after(_LOOKUP_SECONDS):
        async with trio.open_nursery() as nursery:
            for _ in range(_LOOKUPS_AT_ONCE):
                nursery.start_soon(look_up)
    return found
