"""Asking the routers to describe the grid."""

import trio

from gridnet.connect.factory import SocketFactory, open_factory
from gridnet.doctor.reports import LinkStatus, NodeStatus, RouterStatus, Status
from gridnet.errors import ConnectTimeoutError
from gridnet.keys import load_keys
from gridnet.settings import home_folder
from gridnet.wire.control import Describe, RouterReport

_SECONDS = 6  # a router itself waits three for the others


async def read_status() -> Status:
    load_keys(home_folder(), joining=True)  # or the factory would make a key, and with it a new grid
    async with open_factory() as factory:
        return await describe(factory)


async def describe(factory: SocketFactory) -> Status:
    """The grid without the node that asks. Raises `ConnectError` if no router tells."""
    attachment = await factory.node.uplink.attached()
    with trio.move_on_after(_SECONDS):
        answer = await attachment.ask(Describe())
        reports = [each for each in answer.findings if isinstance(each, RouterReport)]
        reports[1:] = sorted(reports[1:], key=lambda report: report.name)
        nodes = [
            NodeStatus(node.name, node.site, report.name, report.id.hex(), node.observed)
            for report in reports
            for node in report.nodes
            if node.name != factory.name
        ]
        nodes.sort(key=lambda node: (node.site, node.name))
        return Status(
            [_router(each, factory.name) for each in reports], _links(reports), nodes, answer.complete
        )
    raise ConnectTimeoutError(
        f"the router {attachment.router_name} didn't describe the grid in {_SECONDS} s: "
        "it has stopped, or the path to it loses large packets"
    )


def _router(report: RouterReport, asker: str) -> RouterStatus:
    return RouterStatus(
        report.id.hex(),
        report.name,
        list(report.endpoints),
        sum(node.name != asker for node in report.nodes),
        report.relaying,
        report.splicing,
        report.open_relays,
        report.relays,
        report.relayed_bytes,
        list(report.complaints),
    )


def _links(reports: list[RouterReport]) -> list[LinkStatus]:
    """Both ends report a link. The dialler's word counts, unless it was silent."""
    answered = {report.id for report in reports}
    links = []
    for report in reports:
        for link in report.links:
            if link.dialled or link.id not in answered:
                first, second = (report, link) if link.dialled else (link, report)
                ids = first.id.hex(), second.id.hex()
                links.append(
                    LinkStatus(first.name, second.name, ids, link.dialled, link.round_trip, link.doubtful)
                )
    return links
