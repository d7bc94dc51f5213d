"""`gridnet doctor`: this host, and whether others can dial it."""

import trio

from gridnet.address import Method, Outcome
from gridnet.connect.factory import SocketFactory
from gridnet.connect.uplink import Sighting
from gridnet.doctor.delegates import choose_delegates
from gridnet.doctor.examination import is_near, open_examination
from gridnet.doctor.reports import HostReport, Status, Witness
from gridnet.doctor.trials import most_telling, try_method
from gridnet.doctor.verdicts.host import judge_host
from gridnet.transport.pairs import on_this_host

_MAX_WITNESSES = 6


async def examine_host() -> HostReport:
    async with open_examination() as examination:
        here, status = examination.here, await examination.survey()
        if examination.factory and status:
            here.witnesses = await _call_witnesses(examination.factory, status)
    outcomes = {each.outcome for each in here.witnesses if not each.same_network} - {Outcome.NOT_TRIED}
    here.inbound = Outcome.OK in outcomes if outcomes else None
    here.verdict = judge_host(here, status)
    return here


async def _call_witnesses(factory: SocketFactory, status: Status) -> list[Witness]:
    """Routers never dial a node, so only other members can tell whether inbound connections work."""
    witnesses = []

    async def call(sighting: Sighting) -> None:
        trial = most_telling(await try_method(factory.node, sighting, Method.REVERSE))
        outcome, detail = trial.outcome, trial.detail
        if not trial.target:
            outcome, detail = Outcome.NOT_TRIED, detail or "it didn't take up the request"
        elif trial.has_no_route:
            outcome, detail = Outcome.NOT_TRIED, "it has no route out of its own network"
        near = is_near(trial.source) if trial.ok and trial.source else _is_neighbour(factory, sighting)
        witnesses.append(Witness(sighting.place.node, sighting.site, near, outcome, detail))

    others = [
        sighting
        for sighting in await choose_delegates(factory, status.nodes)
        if not on_this_host(sighting.advert.endpoints)
    ]
    others.sort(key=lambda sighting: _is_neighbour(factory, sighting))
    async with trio.open_nursery() as nursery:
        for sighting in others[:_MAX_WITNESSES]:
            nursery.start_soon(call, sighting)
    return sorted(witnesses, key=lambda witness: (witness.site, witness.node))


def _is_neighbour(factory: SocketFactory, sighting: Sighting) -> bool:
    outside = sighting.advert.outside.host
    return outside == factory.node.uplink.advert().outside.host or is_near(outside)
