"""`gridnet doctor NODE`: the way from this host to one node."""

import itertools
from contextlib import suppress

import trio

from gridnet.address import Address, Method, Path, checked_name
from gridnet.connect.factory import SocketFactory, open_factory
from gridnet.connect.probes import PROBE_FAILURES, VISIT_SECONDS, ask, measure_round_trip, probe_channel
from gridnet.connect.uplink import Sighting
from gridnet.doctor.examination import open_examination
from gridnet.doctor.measurements import measure_throughput, probe_large_packets, way_to
from gridnet.doctor.reports import Hop, NodeReport, Peer, Status
from gridnet.doctor.restrictions import has_route_to, setting_against_calls_from
from gridnet.doctor.trials import try_everything
from gridnet.doctor.verdicts.node import judge_node
from gridnet.errors import ConnectError, UnknownNameError
from gridnet.settings import Settings
from gridnet.transport.attempts import reason_of
from gridnet.transport.interfaces import parse_host
from gridnet.wire.members import PROBE_PORT
from gridnet.wire.probes import Introduce, Introduction

_FIND_SECONDS = 4


async def examine_node(target: str) -> NodeReport:
    """`target` is a node's name, or a listener's address, which needs no router."""
    given = Address.parse(target) if ":" in target else Address(checked_name(target.strip()), PROBE_PORT)
    address = Address(given.name, PROBE_PORT, given.endpoints)
    async with open_examination() as examination:
        factory, path, sighting = examination.factory, None, None
        report = NodeReport(
            node=address.name, endpoints=list(map(str, address.endpoints)), here=examination.here
        )
        if factory:
            sighting, unknown = await _find(factory, address.name)
            report.peer = _peer_of(sighting, factory.settings) if sighting else None
            if sighting or address.endpoints:
                path = await _connect(factory, address, report)
            report.attempts = await try_everything(factory.node, address, sighting, unknown)
            if report.round_trip is not None:
                way = way_to(factory, address.name, address.endpoints)
                report.large_packets = await probe_large_packets(way, report.round_trip)
                if report.large_packets and report.large_packets.ok:
                    report.throughput = await measure_throughput(way, report.round_trip)
        # Last, because where large packets vanish, this long answer blocks the link to the router.
        status = await examination.survey()
        if factory and path:
            report.route = _route(factory, report, path, status)
    if not sighting and not report.reached:
        report.attached_elsewhere = await _look_elsewhere(report)
    report.verdict = judge_node(report, status)
    return report


async def _find(factory: SocketFactory, name: str) -> tuple[Sighting | None, str]:
    """Return the node, or why it can't be found."""
    if not factory.attached:
        return None, "it needs a router"
    with trio.move_on_after(_FIND_SECONDS):
        try:
            return await factory.node.uplink.find(name), ""
        except UnknownNameError:
            return None, "no router knows the node"
        except ConnectError as error:
            return None, error.reason
    return None, "no router that answers knows the node"


def _peer_of(sighting: Sighting, settings: Settings) -> Peer:
    advert = sighting.advert
    hosts = [host for host, _ in advert.endpoints if not parse_host(host).is_loopback]
    peer = Peer(sighting.site, hosts, advert.outside.host, advert.outside.port, advert.nat)
    peer.barred_by = setting_against_calls_from(peer.public_address, settings)
    peer.routable = any(map(has_route_to, [*hosts, peer.public_address]))
    return peer


async def _connect(factory: SocketFactory, address: Address, report: NodeReport) -> Path | None:
    """Connect as any program would, before the trials have left their traces in any gateway."""
    started = trio.current_time()
    try:
        stream = await factory.connect(address, timeout=min(factory.settings.timeouts.connect, VISIT_SECONDS))
    except OSError as error:
        report.error = reason_of(error)
        return None
    report.reached, report.method = True, stream.path.method
    report.connect_seconds = trio.current_time() - started
    with probe_channel(stream) as channel, suppress(*PROBE_FAILURES), trio.move_on_after(VISIT_SECONDS):
        introduction: Introduction = await ask(channel, Introduce(), Introduction)
        if report.peer:
            report.peer.host, report.peer.tcp_ports = introduction.host, introduction.tcp_ports or None
            report.peer.router_round_trip = introduction.router_round_trip
        report.round_trip = await measure_round_trip(channel)
    return stream.path


def _route(factory: SocketFactory, report: NodeReport, path: Path, status: Status | None) -> list[Hop]:
    here = report.here.host
    if path.method is not Method.RELAY or not path.routers:
        return [Hop(here, report.node, report.round_trip, f"{path.local} to {path.remote}")]
    attachment, links = factory.node.uplink.attachment, status.links if status else []
    hops = [Hop(here, f"router {path.routers[0]}", None)]
    if attachment:
        hops[0].round_trip, hops[0].detail = attachment.round_trip, f"{here} dials {attachment.door}"
    for ends in itertools.pairwise(path.routers):
        hops.append(hop := Hop(f"router {ends[0]}", f"router {ends[1]}", None))
        if link := next((each for each in links if {each.dialler, each.listener} == set(ends)), None):
            hop.round_trip, hop.detail = link.round_trip, f"{link.dialler} dials {link.address}"
    last = report.peer.router_round_trip if report.peer else None
    return [*hops, Hop(f"router {path.routers[-1]}", report.node, last, f"{report.node} dials its router")]


async def _look_elsewhere(report: NodeReport) -> str | None:
    """Ask each router that answers, but isn't linked to ours. Over SSH that would take another login."""
    for check in report.here.routers:
        if check.ok and check.linked is False and "://" not in check.address:
            with suppress(OSError):
                async with open_factory(routers=[check.address]) as factory:
                    if (await _find(factory, report.node))[0]:
                        return check.address
    return None
