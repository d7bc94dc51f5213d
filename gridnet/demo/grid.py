"""The demo's grid, driven from outside it."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from gridnet.address import Method
from gridnet.demo import node
from gridnet.demo.layout import Layout, in_lab, on_loopback
from gridnet.demo.plain import plain_connections
from gridnet.demo.queens import Count
from gridnet.keys import create_key
from gridnet.lab import Call, Lab, LabUnavailableError


class Connection(msgspec.Struct):
    source: str
    target: str
    plain: bool | None
    """Whether a plain socket gets through; None on loopback, where that is not in question."""
    method: Method
    routers: tuple[str, ...]
    seconds: float


class Grid:
    """Routers and nodes, each a process. `no_lab` says why they are on loopback, if they are."""

    def __init__(self, layout: Layout, no_lab: str | None) -> None:
        self.layout = layout
        self.no_lab = no_lab
        self._nodes = {
            place.name: Call(place.popen, place.name, (node.run_node, place.name, place.site, place.methods))
            for place in layout.places
        }
        self._routers: list[Call] = []
        addresses: dict[str, str] = {}
        for place in layout.places:
            if place.router == place.name:
                job = node.run_router, place.name, place.address, list(addresses.values())[:1]
                self._routers.append(Call(place.popen, place.name, job))
                addresses[place.name] = self._routers[-1].receive()
        for place in layout.places:
            self._nodes[place.name].send(addresses[place.router])
        for each in self._nodes.values():
            each.receive()

    def connect_pairs(self) -> list[Connection]:
        """Makes the first connection of each pair, one at a time so that the times are their own."""
        plain = plain_connections(self.layout.hosts) if self.layout.hosts else None
        connections = []
        for source, target in self.layout.pairs:
            self._nodes[source].send(("dial", target))
            reached = None if plain is None else (source, target) in plain
            connections.append(Connection(source, target, reached, *self._nodes[source].receive()))
        return connections

    def start_workers(self, n: int) -> None:
        for each in self._nodes.values():
            each.send(("work", n))
        for each in self._nodes.values():
            each.receive(timeout=None)  # each may have to compile the kernel

    def count_queens(self, n: int, on_progress: Callable[[float], object]) -> Count:
        first = self._nodes[self.layout.places[0].name]
        first.send(("count", n, len(self._nodes)))
        while not isinstance(answer := first.receive(), Count):
            on_progress(answer)
        return answer


@contextmanager
def open_demo_grid(*, loopback: bool = False) -> Iterator[Grid]:
    """A grid with a key of its own, in a lab where one can be had. Nothing of it outlives the block."""
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="gridnet-demo-"))
        create_key(Path(home))
        no_lab = "--loopback was given" if loopback else None
        if not no_lab:
            try:
                layout = in_lab(stack.enter_context(Lab()), home)
            except LabUnavailableError as error:
                no_lab = str(error)
        if no_lab:
            layout = stack.enter_context(on_loopback(home))
        yield Grid(layout, no_lab)
