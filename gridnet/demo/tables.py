"""What the demo shows."""

from collections.abc import Callable

from rich import box
from rich.columns import Columns
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from gridnet.address import Method
from gridnet.demo.grid import Connection
from gridnet.demo.layout import Place
from gridnet.demo.queens import Count

METHODS = {
    Method.DIRECT: ("green", "an ordinary connection"),
    Method.REVERSE: ("cyan", "the target is asked to dial back"),
    Method.SPLICE: ("magenta", "both dial at once, and each gateway sees an outgoing connection"),
    Method.RELAY: ("yellow", "routers pass the encrypted bytes on"),
}


def places_table(places: list[Place]) -> Table:
    table = _table("host", "site", "")
    for place in places:
        table.add_row(place.name, place.site, place.description)
    return table


def matrices(names: list[str], connections: list[Connection]) -> RenderableType:
    """Plain sockets beside gridnet, or above it in a narrow terminal."""
    total, plain = len(connections), sum(bool(each.plain) for each in connections)
    left = _matrix(f"Plain sockets: {plain} of {total}", names, connections, _plain_cell)
    right = _matrix(f"gridnet: {total} of {total}", names, connections, _gridnet_cell)
    return Columns([left, right], padding=(1, 4))


def forced_table(connections: list[Connection]) -> Table:
    table = _table("from", "to", "method", "first connection")
    for each in connections:
        table.add_row(each.source, each.target, _method(each.method), _time(each))
    return table


def legend() -> Table:
    table = Table.grid(padding=(0, 2))
    for method, (_, meaning) in METHODS.items():
        table.add_row(_method(method), meaning)
    return table


def workers_table(count: Count) -> Table:
    table = _table("worker", "site", "jobs", "steals")
    for column in table.columns[2:]:
        column.justify = "right"
    for worker in sorted(count.workers, key=lambda worker: (worker.site, worker.name)):
        table.add_row(worker.name, worker.site, f"{worker.jobs:,}", f"{worker.steals:,}")
    return table


def _table(*headers: str, title: str | None = None) -> Table:
    return Table(
        *headers,
        title=title,
        title_justify="left",
        title_style="bold",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        padding=(0, 1, 0, 0),
    )


def _matrix(
    title: str, names: list[str], connections: list[Connection], cell: Callable[[Connection], Text]
) -> Table:
    cells = {(each.source, each.target): cell(each) for each in connections}
    table = _table("from \\ to", *names, title=title)
    for source in names:
        table.add_row(source, *(cells.get((source, target), "") for target in names))
    return table


def _plain_cell(connection: Connection) -> Text:
    # As tall as a cell of the other matrix, so that their rows line up.
    return Text("yes\n", "green") if connection.plain else Text("no\n", "red")


def _gridnet_cell(connection: Connection) -> Text:
    return Text.assemble(_method(connection.method), "\n", (_time(connection), "dim"))


def _method(method: Method) -> Text:
    return Text(method, METHODS[method][0])


def _time(connection: Connection) -> str:
    milliseconds = connection.seconds * 1000
    return f"{milliseconds:.1f} ms" if milliseconds < 10 else f"{milliseconds:.0f} ms"
