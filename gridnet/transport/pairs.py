"""Which pairs of source and target address to try, and in what order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from gridnet.address import Endpoint
from gridnet.settings import Settings
from gridnet.transport.interfaces import interfaces, is_among, link_to, parse_host, source_towards
from gridnet.transport.sockets import family_of

MAX_PAIRS_PER_TIER = 64


class Pair(NamedTuple):
    target: Endpoint
    source: str = ""  # empty leaves it to the routing table


class _Rank(IntEnum):
    LOOPBACK = 0
    PREFERRED = 1
    ON_LINK = 2
    ROUTED = 3


def on_this_host(endpoints: Iterable[Endpoint]) -> bool:
    """Whether the owner of these addresses seems to be this very host. A wrong guess is refused at once."""
    own = {interface.host for interface in interfaces()}
    return all(host in own or parse_host(host).is_loopback for host, _ in endpoints)


def leading_there(endpoints: Sequence[Endpoint]) -> list[Endpoint]:
    """Of the addresses that another host has, drop those that this one has too, like Docker's bridge."""
    if on_this_host(endpoints):
        return list(endpoints)
    return [endpoint for endpoint in endpoints if not on_this_host([endpoint])]


def tiers_of_pairs(targets: Iterable[Endpoint], settings: Settings) -> Iterator[list[Pair]]:
    """Yield groups of equally promising pairs, the best first.

    The last has the sources that the routing table wouldn't pick. They matter when the target has no
    route back to the one that it would.
    """
    ranked = defaultdict(list)
    for target in dict.fromkeys(targets):
        if not is_among(target.host, settings.forbid_networks):
            ranked[_rank(target.host, settings)].append(target)
    unusual: list[Pair] = []
    sources = [own.host for own in interfaces() if not is_among(own.host, settings.forbid_networks)]
    for _, tier in sorted(ranked.items()):
        usual = {target: _usual_source(target.host) for target in tier}
        yield [
            Pair(target)
            for target, source in usual.items()
            if not (source and is_among(source, settings.forbid_networks))
        ]
        unusual += (
            Pair(target, source)
            for target in tier
            if not on_this_host([target])
            for source in sources
            if source != usual[target] and family_of(source) == family_of(target.host)
        )
    yield unusual[:MAX_PAIRS_PER_TIER]


def _rank(host: str, settings: Settings) -> tuple[_Rank, int]:
    if parse_host(host).is_loopback:
        return _Rank.LOOPBACK, 0
    for position, network in enumerate(settings.prefer_networks):
        if is_among(host, [network]):
            return _Rank.PREFERRED, position
    link = link_to(host)
    return (_Rank.ON_LINK, -link.speed) if link else (_Rank.ROUTED, 0)


def _usual_source(host: str) -> str:
    try:
        return source_towards(host)
    except OSError:
        return ""
