"""Direct: dial the node's addresses."""

from collections.abc import Iterable, Sequence
from functools import partial

from gridnet.address import Endpoint, Method
from gridnet.connect.node import Call, Won
from gridnet.connect.uplink import Sighting
from gridnet.transport import sockets
from gridnet.transport.interfaces import link_to
from gridnet.transport.pairs import Pair, leading_there, on_this_host, tiers_of_pairs
from gridnet.transport.race import Turn, patience, race
from gridnet.wire.members import MAX_BALLAST, Advert


def targets_of(advert: Advert) -> list[Endpoint]:
    """The outside address works if the gateway forwards the node's port, as clouds do."""
    beyond = advert.outside not in advert.endpoints and not on_this_host([advert.outside])
    return leading_there(advert.endpoints) + [advert.outside] * beyond


def ballast_for(targets: Iterable[Endpoint]) -> int:
    """Handshakes take equally long on a fast and a slow LAN. Filler after each lets the faster win."""
    links = {link_to(target.host) for target in targets if not on_this_host([target])}
    return MAX_BALLAST if len({link.name for link in links if link}) > 1 else 0


async def dial(call: Call, sighting: Sighting, turn: Turn) -> Won:
    return await dial_any(call, targets_of(sighting.advert), turn)


async def dial_any(call: Call, targets: Sequence[Endpoint], turn: Turn) -> Won:
    ballast = ballast_for(targets)
    tiers = tiers_of_pairs(targets, call.node.settings)
    return await race(
        ([partial(dial_pair, call, pair, ballast=ballast) for pair in tier] for tier in tiers), turn
    )


async def dial_pair(call: Call, pair: Pair, turn: Turn, ballast: int = 0) -> Won:
    with call.attempts.trying(Method.DIRECT, pair.source, pair.target, call.node.settings.timeouts.direct):
        turn.end_in(patience(call.round_trip))
        return await call.greet(await sockets.dial(*pair), Method.DIRECT, turn, pair, ballast)
