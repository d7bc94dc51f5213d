"""`gridnet doctor`: this host, and whether others can dial it."""

import trio

from gridnet.address import Method, Outcome
from gridnet.connect.factory import SocketFactory
from gridnet.connect.uplink import Sighting
from gridnet.doctor.delegates import choose_delegates, shares_host
from gridnet.doctor.examination import is_near, open_examination
from gridnet.doctor.measurements import probe_large_packets, way_to
from gridnet.doctor.reports import HostReport, Status, Witness
from gridnet.doctor.restrictions import has_route_to, setting_against_calls_from
from gridnet.doctor.trials import most_telling, try_method
from gridnet.doctor.verdicts.host import judge_host

_MAX_WITNESSES = 6


async def examine_host() -> HostReport:
    async with open_examination() as examination:
        here, status = examination.here, await examination.survey()
        if examination.factory and status:
            await _call_witnesses(examination.factory, status, here)
    outcomes = {each.outcome for each in here.witnesses if not each.same_network} - {Outcome.NOT_TRIED}
    here.inbound = Outcome.OK in outcomes if outcomes else None
    here.verdict = judge_host(here, status)
    return here


async def _call_witnesses(factory: SocketFactory, status: Status, here: HostReport) -> None:
    """Routers never dial a node, so only other members can tell whether inbound connections work."""

    async def call(sighting: Sighting) -> None:
        trial = most_telling(await try_method(factory.node, sighting, Method.REVERSE))
        outcome, detail = trial.outcome, trial.detail
        if not trial.target:
            outcome, detail = Outcome.NOT_TRIED, detail or "it didn't take up the request"
        elif trial.has_no_route:
            outcome, detail = Outcome.NOT_TRIED, "it has no route out of its own network"
        near = is_near(trial.source) if trial.ok and trial.source else _is_neighbour(factory, sighting)
        here.witnesses.append(witness := Witness(sighting.place.node, sighting.site, near, outcome, detail))
        witness.address = sighting.advert.outside.host
        if not trial.ok:
            witness.barred_by = setting_against_calls_from(witness.address, factory.settings)
        if not here.large_packets or here.large_packets.ok:
            way = way_to(factory, witness.node)
            witness.large_packets = await probe_large_packets(way, sighting.round_trip)

    others = [
        sighting
        for sighting in (await choose_delegates(factory, status.nodes)).delegates
        if not shares_host(factory, sighting)
    ]
    others.sort(key=lambda sighting: _is_neighbour(factory, sighting))
    async with trio.open_nursery() as nursery:
        for sighting in others[:_MAX_WITNESSES]:
            nursery.start_soon(call, sighting)
    here.witnesses.sort(key=lambda witness: (witness.site, witness.node))
    far = [sighting.advert.outside.host for sighting in others if not _is_neighbour(factory, sighting)]
    here.shut_in = bool(far) and not any(map(has_route_to, far))


def _is_neighbour(factory: SocketFactory, sighting: Sighting) -> bool:
    outside = sighting.advert.outside.host
    return outside == factory.node.uplink.advert().outside.host or is_near(outside)
