"""Trying each method on its own and to its end, where a connection would stop at the first that works."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

import trio

from gridnet.address import Address, Attempt, Endpoint, Method, Outcome
from gridnet.connect import direct
from gridnet.connect.dialler import DIAL
from gridnet.connect.node import Call, Node
from gridnet.connect.probes import silence_limit
from gridnet.connect.uplink import Sighting
from gridnet.doctor.reports import FORBIDDEN, Trial
from gridnet.transport.attempts import Attempts, reason_of
from gridnet.transport.interfaces import parse_host, source_towards
from gridnet.transport.pairs import Pair, leading_there, tiers_of_pairs
from gridnet.transport.race import Turn, patience
from gridnet.transport.sockets import as_endpoint
from gridnet.wire.members import PROBE_PORT, Hello

T = TypeVar("T", Attempt, Trial)

_TELLING = (
    Outcome.OK,
    Outcome.WRONG_VERSION,
    Outcome.WRONG_KEY,
    Outcome.WRONG_NODE,
    Outcome.REFUSED,
    Outcome.TIMED_OUT,
    Outcome.UNREACHABLE,
    Outcome.NOT_TRIED,
)


def most_telling(attempts: Sequence[T]) -> T:
    return min(attempts, key=lambda attempt: _TELLING.index(attempt.outcome))


async def try_everything(
    node: Node, address: Address, sighting: Sighting | None, unknown: str
) -> list[Trial]:
    """Without a sighting, only the endpoints in `address` can be tried; `unknown` says why there is none."""
    results: dict[Method, list[Trial]] = {}

    async def run(method: Method) -> None:
        if method not in node.settings.methods:
            results[method] = [_not_tried(method, "", "the setting 'methods' leaves it out")]
        elif method is Method.DIRECT and (sighting or address.endpoints):
            results[method] = await _try_pairs(node, address, sighting)
        elif not sighting:
            results[method] = [_not_tried(method, "", unknown)]
        else:
            if method is Method.SPLICE:
                # The other methods' connections would spoil the prediction of a sequential NAT's ports.
                await trio.sleep(0.1 + 4 * patience(sighting.round_trip))
            results[method] = await try_method(node, sighting, method)

    async with trio.open_nursery() as nursery:
        for method in Method:
            nursery.start_soon(run, method)
    return [trial for method in Method for trial in results[method]]


async def try_method(node: Node, sighting: Sighting, method: Method) -> list[Trial]:
    call, won, failure = _new_call(node, sighting.place.node, sighting), None, ""
    started = trio.current_time()
    with trio.move_on_after(silence_limit(sighting.round_trip) * (2 if method is Method.RELAY else 1)):
        try:
            won = await DIAL[method](call, sighting, Turn())
        except OSError as error:
            failure = reason_of(error)
    trials = [Trial.of(attempt) for attempt in call.attempts]
    if method is Method.REVERSE and trials[1:]:
        # The node reported each of its own tries, when it had gone unanswered only briefly.
        whole, reported = trials[0], trials[1:]
        for trial in reported:
            if trial.outcome is Outcome.TIMED_OUT:
                trial.seconds = trio.current_time() - started
        trials = [whole] if won else reported
    for trial in trials:
        trial.target = trial.target.replace(node.name, "this host")
    if not won:
        return trials or [_not_tried(method, "", failure)]
    with won.offer.sock as sock, suppress(OSError):
        # A try that the winner cut short has shown nothing.
        trials = [trial for trial in trials if trial.outcome is not Outcome.TIMED_OUT]
        winner = most_telling(trials)
        if method is Method.RELAY:
            winner.target = " > ".join(won.offer.welcome.routers)
        elif method is Method.REVERSE:
            winner.target = str(as_endpoint(sock.getsockname()))
            winner.source = as_endpoint(sock.getpeername()).host
    return trials


async def _try_pairs(node: Node, address: Address, sighting: Sighting | None) -> list[Trial]:
    advertised, targets = list(address.endpoints), leading_there(address.endpoints)
    if sighting:
        advertised += sighting.advert.endpoints
        targets += direct.targets_of(sighting.advert)
    pairs = [pair for tier in tiers_of_pairs(targets, node.settings) for pair in tier]
    calls = {pair: _new_call(node, address.name, sighting) for pair in pairs}

    async def dial(pair: Pair, call: Call) -> None:
        with trio.move_on_after(silence_limit(call.round_trip)), suppress(OSError):
            (await direct.dial_pair(call, pair, Turn())).close()

    async with trio.open_nursery() as nursery:
        for pair, call in calls.items():
            nursery.start_soon(dial, pair, call)
    trials = [
        Trial.of(attempt._replace(source=_source_of(pair)))
        for pair, call in calls.items()
        for attempt in call.attempts
    ]
    dialled = {pair.target for pair in pairs}
    return trials + [
        _not_tried(Method.DIRECT, str(each), _why_skipped(each, targets))
        for each in dict.fromkeys(advertised + targets)
        if each not in dialled and not parse_host(each.host).is_loopback
    ]


def _why_skipped(endpoint: Endpoint, targets: Sequence[Endpoint]) -> str:
    return FORBIDDEN if endpoint in targets else "this host has that address too"


def _source_of(pair: Pair) -> str:
    with suppress(OSError):
        return pair.source or source_towards(pair.target.host)
    return ""


def _new_call(node: Node, name: str, sighting: Sighting | None) -> Call:
    call = Call(node, Hello(node.name, name, None, PROBE_PORT), Attempts(), round_trip=0.1)
    return call.to(sighting) if sighting else call


def _not_tried(method: Method, target: str, why: str) -> Trial:
    return Trial(method, "", target, Outcome.NOT_TRIED, detail=why)
