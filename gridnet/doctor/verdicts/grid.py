"""The verdict on the matrix between all sites."""

from collections import Counter
from collections.abc import Iterator

from gridnet.address import Method
from gridnet.doctor.reports import Cell, Finding, GridReport, Level
from gridnet.doctor.units import some
from gridnet.doctor.verdicts.routers import judge_attachment


def judge_grid(report: GridReport) -> list[Finding]:
    return [*_judge_matrix(report), *judge_attachment(report.here, report.status)]


def _judge_matrix(report: GridReport) -> Iterator[Finding]:
    cells, names = report.matrix, {each.node: each.label for each in report.delegates}
    if report.unlocated:
        text = f"The matrix leaves out {some(report.unlocated, 5)}, which the routers list but didn't find."
        remedy = f"Run this again. If it stays, 'gridnet doctor {report.unlocated[0]}' says why."
        yield Finding(Level.PROBLEM, "lookup-failed", text, remedy)
    if not cells:
        if report.status and not report.unlocated:
            text = "There is nothing to compare: no node is attached at another site or on another network."
            yield Finding(Level.NOTE, "one-site", text, "Start one there, such as 'gridnet worker --pool P'.")
        return
    counts = Counter(cell.method for cell in cells)
    shares = ", ".join(f"{counts[method]} {method}" for method in Method if counts[method])
    if not counts[None]:
        if not report.unlocated:
            yield Finding(Level.OK, "all-connect", f"All {len(cells)} pairs connect: {shares}.")
    else:
        failed = [cell for cell in cells if cell.tried and not cell.method]
        text = f"{len(cells) - counts[None]} of {len(cells)} pairs connect" + f" ({shares})" * bool(shares)
        text += f"; {len(failed)} failed, and {counts[None] - len(failed)} could not be tried."
        missed = failed or [cell for cell in cells if not cell.method]
        yield Finding(Level.PROBLEM, "pairs-fail", text, _ask_about(missed, names))
    if stalled := [cell for cell in cells if cell.large_packets_pass is False]:
        text = f"{len(stalled)} of them stall on large packets, as in an MTU black hole."
        yield Finding(Level.PROBLEM, "large-packets-lost", text, _ask_about(stalled, names))
    # A node that is only ever relayed is shut in, as compute nodes are. Between others, a port may help.
    free = {cell.source for cell in cells if cell.method not in (None, Method.RELAY)}
    relayed = [cell for cell in cells if cell.method is Method.RELAY]
    if avoidable := [cell for cell in relayed if {cell.source, cell.target} <= free]:
        text = f"Relays are slower, and an open port might spare {len(avoidable)} of them."
        yield Finding(Level.NOTE, "relay", text, _ask_about(avoidable, names))


def _ask_about(cells: list[Cell], names: dict[str, str]) -> str:
    """Start with the node that most of these pairs have in common."""
    involved = Counter(node for cell in cells for node in (cell.target, cell.source))
    cell = max(cells, key=lambda cell: (names[cell.target] == cell.target, involved[cell.target]))
    source, target = cell.source, cell.target
    if names[target] != target:
        source, target = target, source  # the doctor's own node will be gone by then
    where = "here" if names[source] != source else f"on the host of {source}"
    return f"'gridnet doctor {target}', run {where}, says why and what would help."
