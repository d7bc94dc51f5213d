"""The reports, for a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from gridnet.address import Method, Outcome
from gridnet.doctor.reports import (
    Finding,
    GridReport,
    HostReport,
    LargePackets,
    Level,
    NodeReport,
    RouterCheck,
    Status,
    Trial,
)
from gridnet.doctor.tables import outcome_of, status_tables
from gridnet.doctor.units import counted, duration, rate
from gridnet.doctor.verdicts.remedies import has_nat
from gridnet.doctor.verdicts.routers import judge_links
from gridnet.logs import printable
from gridnet.wire.members import Nat

_STYLES = {
    "ok": "green",
    "note": "yellow",
    "problem": "red",
    Outcome.NOT_TRIED: "dim",
    Method.DIRECT: "green",
    Method.REVERSE: "cyan",
    Method.SPLICE: "magenta",
    Method.RELAY: "yellow",
}
_NATS = {
    Nat.NONE: "none",
    Nat.PRESERVING: "keeps ports, so splicing can work",
    Nat.SEQUENTIAL: "hands out ports in sequence, so splicing can work",
    Nat.RANDOM: "picks random ports, so splicing can't work",
    Nat.UNKNOWN: "not known: the router sees only the end of a tunnel",
}
_PIPED_WIDTH = 1000  # so that a phrase stays on one line for grep
_GAP = 2  # before each column

Row = Sequence[str | Text]


def show_host(here: HostReport) -> None:
    if here.settings_usable:
        _section(f"This host: {here.host}", _host_facts(here))
    routers: list[Row] = [(each.name or each.host, each.address, *_knock(each)) for each in here.routers]
    _section("Routers", routers)
    _section(
        "Asked to dial this host",
        [
            (each.node, "this network" if each.same_network else each.site, _word(each.outcome), each.detail)
            for each in here.witnesses
        ],
    )
    _verdict(here.verdict)


def show_node(report: NodeReport) -> None:
    if peer := report.peer:
        nat = f"{peer.public_address}, {_NATS[peer.nat]}" if has_nat(peer.nat) else _NATS[peer.nat]
        facts = [
            ("host", peer.host or "not known"),
            ("site", peer.site),
            ("addresses", ", ".join(peer.addresses) or "only loopback"),
            ("NAT", nat),
        ]
        _section(f"Node {report.node}", facts)
    if any(trial.outcome is not Outcome.NOT_TRIED for trial in report.attempts):
        _section(f"Ways from {report.here.host} to {report.node}", _attempts(report))
    _section(
        "Route",
        [
            (f"{hop.source} > {hop.target}", duration(hop.round_trip), _dim(hop.detail))
            for hop in report.route
        ],
    )
    if report.method:
        _section("Connection", _connection_facts(report, report.method))
    _verdict(report.verdict)


def show_grid(report: GridReport) -> None:
    if report.matrix:
        cells = {
            (cell.source, cell.target): Text.assemble(
                _word(outcome_of(cell)), "\n", _dim(duration(cell.round_trip))
            )
            for cell in report.matrix
        }
        heads = [Text.assemble(each.site, "\n", _dim(each.label)) for each in report.delegates]
        rows = [
            [head, *(cells.get((source.node, target.node), Text()) for target in report.delegates)]
            for head, source in zip(heads, report.delegates, strict=True)
        ]
        title = "Method and round trip, from each row to each column"
        for number, block in enumerate(_in_blocks([[Text(), *heads], *rows])):
            _section("Further columns" if number else title, block)
    _verdict(report.verdict)


def show_status(status: Status) -> None:
    for title, headers, rows in status_tables(status):
        _section(title, [list(map(_dim, headers)), *rows])
    totals = (len(status.routers), "router"), (len(status.links), "link"), (len(status.nodes), "node")
    print(", ".join(counted(*total) for total in totals))
    if findings := list(judge_links(status)):
        print()
        _verdict(findings)


def _knock(check: RouterCheck) -> Row:
    if check.linked and not check.ok:
        return _dim(check.outcome), _dim("no matter: it is reached another way")
    proxy = check.proxy_failure.partition("; ")[0]
    details = duration(check.round_trip), "; ".join(filter(None, [check.detail, proxy]))
    return _word(check.outcome), " ".join(details).strip()


def _host_facts(here: HostReport) -> list[Row]:
    facts: list[Row] = [("grid", f"{here.grid or 'no usable key'}, in {here.home}")]
    for each in here.interfaces:
        speed = f", {each.megabits:,} Mbit/s" if each.megabits else ""
        facts.append((each.name, each.address + speed + ", forbidden by the settings" * each.forbidden))
    if here.nat and here.router_is_near:
        unseen = _dim(f"not known: the router {here.router} is on this network, and sees none")
        facts += [("public address", _dim("not known")), ("NAT", unseen)]
    elif here.nat:
        facts += [("public address", here.public_address or _dim("not known")), ("NAT", _NATS[here.nat])]
    else:
        facts += [(name, _dim("not tried: it takes a router")) for name in ("public address", "NAT")]
    untried = _dim("not tried: it takes a node on another network, to dial this host")
    facts.append(("inbound", untried if here.inbound is None else "works" if here.inbound else "blocked"))
    if here.router:
        facts.append(("large packets", _packets(here.large_packets) + " (to the router and back)"))
    ports = here.tcp_ports
    free = (
        f"{ports.range}, {ports.free:,} of {ports.size:,} free"
        if ports
        else "any (GRIDNET_TCP_PORTS is not set)"
    )
    return [*facts, ("TCP ports", free)]


def _connection_facts(report: NodeReport, method: Method) -> list[Row]:
    speed, untried = report.throughput, _dim("not tried")
    both_ways = f"{rate(speed.to_node)} there, {rate(speed.from_node)} back" if speed else untried
    return [
        ("method", Text.assemble(_word(method), f", connected in {duration(report.connect_seconds)}")),
        ("round trip", duration(report.round_trip) or untried),
        ("throughput", both_ways),
        ("large packets", _packets(report.large_packets)),
    ]


def _packets(large: LargePackets | None) -> Text:
    if not large:
        return _dim("not tried")
    return Text("pass", "green") if large.ok else Text(f"lost: {large}", "red")


def _attempts(report: NodeReport) -> list[Row]:
    """Tries that ended alike share their first two columns and their reason."""
    rows: list[Row] = []
    for (method, outcome, detail), alike in groupby(
        report.attempts, lambda trial: (trial.method, trial.outcome, trial.detail)
    ):
        trials = list(alike)
        lines = [Text(_way(trial, report.node)) for trial in trials if trial.target]
        times = [duration(trial.seconds) for trial in trials if outcome is not Outcome.NOT_TRIED]
        if method is Method.SPLICE and lines[1:]:
            lines, times = [Text(f"{trials[0].target.partition(' ')[0]}, in {len(lines)} ways")], times[-1:]
        if detail and detail.lower() != f"connection {outcome}":
            lines.append(_dim(printable(detail)))
        rows.append((method, _word(outcome), "\n".join(times), Text("\n").join(lines)))
    return rows


def _way(trial: Trial, node: str) -> str:
    source = trial.source or node * (trial.method is Method.REVERSE)
    return printable(f"{source} > {trial.target}" if source else trial.target)


def _verdict(findings: Iterable[Finding]) -> None:
    rows: list[Row] = []
    for finding in findings:
        rows.append(
            (_word(finding.level), Text(finding.text, "bold" if finding.level is Level.PROBLEM else ""))
        )
        if finding.remedy:
            rows.append((_dim("remedy"), finding.remedy))
    _section("Verdict", rows, last=True)


def _in_blocks(rows: Sequence[Sequence[Text]]) -> Iterator[list[Row]]:
    """Split a table that is too wide for the terminal. Each block repeats the first column."""
    console = _console()
    widths = [_GAP + max(console.measure(cell).maximum for cell in each) for each in zip(*rows, strict=True)]
    start = 1
    for end in range(2, len(widths) + 1):
        if end == len(widths) or widths[0] + sum(widths[start : end + 1]) > console.width:
            yield [[row[0], *row[start:end]] for row in rows]
            start = end


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = max(console.width, _PIPED_WIDTH)
    return console


def _section(title: str, rows: Sequence[Row], *, last: bool = False) -> None:
    if not rows:
        return
    console = _console()
    table = Table.grid(padding=(0, _GAP))
    # With an empty column, rich would wrap another that fits.
    columns = [column for column in zip(*rows, strict=True) if any(column)]
    for _ in columns:
        table.add_column(overflow="fold")
    for row in zip(*columns, strict=True):
        table.add_row(*row)
    console.print(Text(title, "bold"))
    with console.capture() as captured:
        console.print(Padding.indent(table, _GAP))
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n", end="\n" if last else "\n\n")


def _word(word: str) -> Text:
    return Text(str(word), _STYLES.get(word, "red"))


def _dim(text: str) -> Text:
    return Text(text, "dim")
