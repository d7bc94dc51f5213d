"""The grid as rows of plain text, for both the terminal and the page."""

from collections import defaultdict
from typing import NamedTuple

from rich.filesize import decimal

from gridnet.doctor.reports import Cell, RouterStatus, Status
from gridnet.doctor.units import counted, duration, some

_NAMES_SHOWN = 8


class Rows(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[str]]


def status_tables(status: Status) -> list[Rows]:
    routers = [[each.name, each.address, f"{each.nodes:,}", _relayed(each)] for each in status.routers]
    links = [
        [each.dialler, each.listener, each.address, "quiet" if each.doubtful else duration(each.round_trip)]
        for each in status.links
    ]
    groups = defaultdict(list)
    for node in status.nodes:
        groups[node.site, node.router].append(node.name)
    nodes = [[site, router, some(names, _NAMES_SHOWN)] for (site, router), names in groups.items()]
    tables = [
        Rows("Routers", ["router", "address", "nodes", "relayed"], routers),
        Rows("Links", ["router", "dials", "at", "round trip"], links),
        Rows("Nodes", ["site", "router", "nodes"], nodes),
    ]
    return [table for table in tables if table.rows]


def outcome_of(cell: Cell) -> str:
    if cell.large_packets_pass is False:
        return "stalls"
    return cell.method or ("failed" if cell.tried else "not tried")


def _relayed(router: RouterStatus) -> str:
    if not router.relaying:
        return "doesn't relay"
    if not router.relays:
        return "nothing"
    return (
        f"{decimal(router.relayed_bytes)} in {counted(router.relays, 'relay')} ({router.open_relays:,} open)"
    )
