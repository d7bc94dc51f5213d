"""Where the demo's processes run: in a lab of four sites or, failing that, on loopback."""

import functools
import itertools
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from gridnet.address import Method
from gridnet.lab import Firewall, Host, Lab, Nat


@dataclass(frozen=True)
class Place:
    """One node of the demo. The `router` that it attaches to is named after the place where that runs."""

    name: str
    site: str
    description: str
    router: str
    popen: Callable[..., "subprocess.Popen[Any]"]
    address: str
    methods: tuple[Method, ...] = tuple(Method)


@dataclass(frozen=True)
class Layout:
    """The first place runs the nameserver and the first router, which any other router dials."""

    places: list[Place]
    pairs: list[tuple[str, str]]  # who dials whom
    hosts: list[Host]  # none on loopback


def in_lab(lab: Lab, home: str) -> Layout:
    lab.env.update(dict.fromkeys(_own_settings()), GRIDNET_HOME=home)
    server = lab.site("university").host("server")
    desktop = lab.site("company", Firewall()).host("desktop")
    laptop = lab.site("home", Nat(), subnet="192.168.1.0/24").host("laptop")
    cluster = lab.site("cluster", Firewall()).cluster("frontend", nodes=0, subnet="10.0.0.0/24")
    node = lab.bare_host("node")
    node.attach(cluster.network)
    rows = [
        (server, "university", "open to all; runs a router and the nameserver", server),
        (desktop, "company", "behind a firewall", server),
        (laptop, "home", "behind a NAT", server),
        (cluster.frontend, "cluster", "behind a firewall; runs a router", cluster.frontend),
        (node, "cluster", "reaches only its frontend", cluster.frontend),
    ]
    places = [
        # A frontend's router is dialled from the inside, which is its last link.
        Place(host.name, site, description, router.name, host.popen, host.links[-1].address)
        for host, site, description, router in rows
    ]
    names = [place.name for place in places]
    return Layout(places, list(itertools.permutations(names, 2)), [row[0] for row in rows])


@contextmanager
def on_loopback(home: str) -> Iterator[Layout]:
    """A server, and a node for each method that may use no other."""
    env = {name: os.environ[name] for name in os.environ.keys() - _own_settings()} | {"GRIDNET_HOME": home}
    with ExitStack() as processes:

        def popen(command: list[str], **options: Any) -> "subprocess.Popen[Any]":
            process = subprocess.Popen(command, env=env, start_new_session=True, **options)
            processes.enter_context(process)
            processes.callback(process.kill)
            return process

        place = functools.partial(Place, site="loopback", router="server", popen=popen, address="127.0.0.1")
        server = place("server", description="runs a router and the nameserver")
        forced = [
            place(f"only-{method}", description=f"may use no method but {method}", methods=(method,))
            for method in Method
        ]
        yield Layout([server, *forced], [(each.name, server.name) for each in forced], [])


def _own_settings() -> list[str]:
    """The user's real grid has no part in the demo."""
    return [name for name in os.environ if name.startswith("GRIDNET_")]
