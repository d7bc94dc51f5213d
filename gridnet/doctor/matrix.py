"""`gridnet doctor --all`: a node of every site is asked to connect to one of every other."""

import trio

from gridnet.connect.factory import SocketFactory
from gridnet.connect.probes import PROBE_FAILURES, STREAM_SECONDS, ask, probe_channel
from gridnet.doctor.delegates import choose_delegates, shares_host
from gridnet.doctor.examination import open_examination
from gridnet.doctor.measurements import way_to
from gridnet.doctor.reports import Cell, Delegate, GridReport, NodeStatus, Status
from gridnet.doctor.verdicts.grid import judge_grid
from gridnet.errors import ConnectError
from gridnet.wire.probes import Missed, Visit, Visited

_ROWS_AT_ONCE = 16  # within what a node's probe service takes at a time


async def examine_grid() -> GridReport:
    async with open_examination() as examination:
        report = GridReport(here=examination.here, status=await examination.survey())
        if examination.factory and report.status:
            report.delegates, report.unlocated = await _delegates(examination.factory, report.status)
            report.matrix = await _fill(examination.factory, [each.node for each in report.delegates])
    report.verdict = judge_grid(report)
    return report


async def _delegates(factory: SocketFactory, status: Status) -> tuple[list[Delegate], list[str]]:
    """The doctor's own node comes last, so it is chosen only where no other is like it."""
    own = NodeStatus(factory.name, factory.site, "", "", "")
    chosen, unlocated = await choose_delegates(factory, [*status.nodes, own])
    others = [each for each in chosen if each.place.node != factory.name]
    if any(shares_host(factory, each) for each in others):
        chosen = others
    delegates = [
        Delegate(each.place.node, each.site, each.advert.nat, each.place.node == factory.name)
        for each in chosen
    ]
    return delegates, unlocated


async def _fill(factory: SocketFactory, names: list[str]) -> list[Cell]:
    cells = {(a, b): Cell(a, b, tried=False) for a in names for b in names if a != b}
    rows = trio.Semaphore(_ROWS_AT_ONCE)

    async def fill_row(position: int) -> None:
        # Each row starts at another column, so that the visits don't all fall on one node.
        source = names[position]
        row = [cells[source, target] for target in names[position + 1 :] + names[:position]]
        async with rows:
            for done, cell in enumerate(row):
                try:
                    await _visit(factory, cell)
                except ConnectError:
                    for untried in row[done:]:
                        untried.detail = f"the doctor can't reach {source} to ask it"
                    return
                except PROBE_FAILURES:
                    cell.detail = f"{source} didn't say how it went"

    async with trio.open_nursery() as nursery:
        for position in range(len(names)):
            nursery.start_soon(fill_row, position)
    return list(cells.values())


async def _visit(factory: SocketFactory, cell: Cell) -> None:
    with probe_channel(await way_to(factory, cell.source)()) as channel:
        with trio.fail_after(STREAM_SECONDS):
            answer: Visited | Missed = await ask(channel, Visit(cell.target), Visited | Missed)
    cell.tried = True
    if isinstance(answer, Missed):
        cell.detail = answer.reason
    else:
        cell.method, cell.routers = answer.method, answer.routers
        cell.connect_seconds, cell.round_trip = answer.connect_seconds, answer.round_trip
        cell.large_packets_pass = answer.large_packets_pass
