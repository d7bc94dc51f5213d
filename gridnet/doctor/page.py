"""`gridnet doctor --html`: one page that needs no script, and no other file or host."""

from datetime import datetime
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from gridnet.address import Method
from gridnet.doctor.drawing import add, draw_topology
from gridnet.doctor.reports import Cell, Delegate, GridReport
from gridnet.doctor.tables import Rows, outcome_of, status_tables
from gridnet.doctor.units import duration

_MEANINGS = {
    Method.DIRECT: "an ordinary connection",
    Method.REVERSE: "the target dials back",
    Method.SPLICE: "both dial at once",
    Method.RELAY: "routers carry the encrypted data",
}


def render_page(report: GridReport) -> str:
    page = Element("html", lang="en")
    head, body = add(page, "head"), add(page, "body")
    add(head, "meta", charset="utf-8")
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(
        head,
        "meta",
        http_equiv="Content-Security-Policy",
        content="default-src 'none'; style-src 'unsafe-inline'",
    )
    add(head, "title", f"gridnet doctor on {report.here.host}")
    add(head, "style", files("gridnet.doctor").joinpath("page.css").read_text())
    add(body, "h1", "gridnet doctor")
    now = f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}"
    add(body, "p", f"Grid {report.here.grid or 'unknown'}, seen from {report.here.host} on {now}", "faint")
    add(body, "h2", "Verdict")
    for finding in report.verdict:
        box = add(body, "div", style=f"finding {finding.level}")
        add(add(box, "p"), "b", finding.level.capitalize()).tail = f" {finding.text}"
        if finding.remedy:
            add(box, "p", finding.remedy, "faint")
    if report.status:
        add(body, "h2", "Topology")
        add(body, "p", "Each router with its nodes. An arrow starts at the router that dials.", "faint")
        draw_topology(add(body, "div", style="wide"), report.status)
    if report.matrix:
        _add_matrix(body, report)
    for table in status_tables(report.status) if report.status else ():
        _add_table(body, table)
    return f"<!DOCTYPE html>\n{tostring(page, 'unicode', method='html')}\n"


def _add_matrix(body: Element, report: GridReport) -> None:
    add(body, "h2", "Between the sites")
    add(body, "p", "The method and the round trip, from each row to each column.", "faint")
    table = add(add(body, "div", style="wide"), "table", style="matrix")
    cells = {(cell.source, cell.target): cell for cell in report.matrix}
    top = add(table, "tr")
    add(top, "th")
    for source in report.delegates:
        _add_heading(top, source, "col")
        _add_heading(row := add(table, "tr"), source, "row")
        for target in report.delegates:
            _add_cell(row, cells.get((source.node, target.node)))
    legend = add(body, "div", style="legend faint")
    for method, meaning in _MEANINGS.items():
        add(add(legend, "span", style=method), "b", method).tail = f" {meaning}"


def _add_heading(row: Element, delegate: Delegate, scope: str) -> None:
    add(add(row, "th", delegate.site, scope=scope), "small", delegate.label)


def _add_cell(row: Element, cell: Cell | None) -> None:
    if not cell:
        add(row, "td")
        return
    outcome = outcome_of(cell)
    more = f"connected in {duration(cell.connect_seconds)}" if cell.method else cell.detail
    box = add(row, "td", style=outcome.replace(" ", "-"), title=more)
    add(box, "b", outcome)
    add(box, "small", duration(cell.round_trip))
    if cell.routers:
        add(box, "small", f"via {', '.join(cell.routers)}")


def _add_table(body: Element, rows: Rows) -> None:
    add(body, "h2", rows.title)
    table = add(add(body, "div", style="wide"), "table")
    top = add(add(table, "thead"), "tr")
    for header in rows.headers:
        add(top, "th", header)
    for texts in rows.rows:
        row = add(table, "tr")
        for text in texts:
            add(row, "td", text)
