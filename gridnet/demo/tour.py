"""The demo from start to end."""

from contextlib import ExitStack
from typing import Literal

import msgspec
from rich.console import Console
from rich.progress import Progress

from gridnet.demo import tables
from gridnet.demo.grid import Connection, Grid, open_demo_grid
from gridnet.demo.queens import Count
from gridnet.demo.queens.count import starting_point
from gridnet.demo.queens.search import load


class Report(msgspec.Struct):
    network: Literal["lab", "loopback"]

    no_lab: str | None
    """Why the demo ran on loopback."""
    sites: dict[str, str]
    """The site of each host."""
    connections: list[Connection]
    queens: Count


def run_demo(n: int, *, loopback: bool, quiet: bool) -> Report:
    """Shows each step as it ends, unless `quiet`."""
    console = Console(quiet=quiet, highlight=False, markup=False)
    starting_point(n, None)
    with console.status("Compiling the N-Queens kernel; later runs find it cached"):
        load(n)
    with ExitStack() as stack:
        with console.status("Building the grid"):
            grid = stack.enter_context(open_demo_grid(loopback=loopback))
        connections = _show_connections(console, grid)
        count = _show_queens(console, grid, n)
    sites = {place.name: place.site for place in grid.layout.places}
    return Report("loopback" if grid.no_lab else "lab", grid.no_lab, sites, connections, count)


def _show_connections(console: Console, grid: Grid) -> list[Connection]:
    places = grid.layout.places
    if grid.no_lab:
        console.print(f"No firewalls in this run: {grid.no_lab}.\n", style="yellow")
        console.print("A grid on loopback, with each method forced\n", style="bold")
    else:
        console.print("A grid in network namespaces, with the kernel's own firewalls and NAT\n", style="bold")
    console.print(tables.places_table(places), "")
    with console.status("Connecting"):
        connections = grid.connect_pairs()
    if grid.no_lab:
        console.print(tables.forced_table(connections))
    else:
        console.print(tables.matrices([place.name for place in places], connections))
    console.print("", tables.legend(), "")
    return connections


def _show_queens(console: Console, grid: Grid, n: int) -> Count:
    with console.status("Starting a worker on every host"):
        grid.start_workers(n)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(f"{n} queens", total=1)
        count = grid.count_queens(n, lambda fraction: bar.update(task, completed=fraction))
    result = f"{n} queens: {count.solutions:,} solutions, {count.unique:,} unique, in {count.seconds:.2f} s\n"
    console.print(result, style="bold")
    console.print(tables.workers_table(count))
    return count
