"""The contestants: each is a way from a driver process to a server process."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tools.benchmarks.streams.processes import Process

PLAIN = "blocking:Tcp"


class Ends(NamedTuple):
    driver: Process
    server: Process


class Route(NamedTuple):
    label: str
    make: Callable[..., Ends]

    @property
    def is_ours(self):
        return "gridnet" in self.label


def direct(rig, interface, tls=False, **options):
    options |= {"certificate": rig.certificate} if tls else {}
    server = rig.server(interface, **options)
    return Ends(rig.driver(interface, server.address, **options), server)


def grid(rig, interface, routers=0, **options):
    server = rig.server(interface, rig.grid(), **options)
    return Ends(rig.driver(interface, server.address, rig.grid(routers), routers=routers, **options), server)


def tunnelled(rig, tunnel, hops=0):
    server = rig.server(PLAIN)
    return Ends(rig.driver(PLAIN, getattr(rig, tunnel)(server.address, hops)), server)


def through_haproxy(rig, count):
    servers = [rig.server(PLAIN) for _ in range(count)]
    fronts = rig.haproxy(*(server.address for server in servers))
    return [Ends(rig.driver(PLAIN, front), server) for front, server in zip(fronts, servers, strict=True)]


def libp2p_relayed(rig):
    (relay,) = rig.server("libp2p_streams:Relay").address
    return direct(rig, "libp2p_streams:Host", relay=relay)


def _route(label, make, **options):
    return Route(label, partial(make, **options))


TRIO = "trio_streams:Grid"
ROUTES = {
    "trio": _route("gridnet, trio", grid, interface=TRIO),
    "blocking": _route("gridnet, blocking", grid, interface="blocking:Grid"),
    "asyncio": _route("gridnet, asyncio", grid, interface="asyncio_streams:Grid"),
    "forward": _route("gridnet forward", tunnelled, tunnel="forward"),
    "ssl": _route("Python ssl", direct, interface=PLAIN, tls=True),
    "ssl-resumed": _route(
        "Python ssl, resumed session", direct, interface="blocking:ResumedTls", tls=True, resume_tls=True
    ),
    "trio-ssl": _route("trio.SSLStream", direct, interface="trio_streams:Tcp", tls=True),
    "asyncio-ssl": _route("asyncio with ssl", direct, interface="asyncio_streams:Tcp", tls=True),
    "ssh": _route("ssh -L", tunnelled, tunnel="ssh"),
    "libp2p": _route("py-libp2p", direct, interface="libp2p_streams:Host"),
    "trio-1": _route("gridnet, trio, one router", grid, interface=TRIO, routers=1),
    "trio-2": _route("gridnet, trio, two routers", grid, interface=TRIO, routers=2),
    "blocking-1": _route("gridnet, blocking, one router", grid, interface="blocking:Grid", routers=1),
    "asyncio-1": _route("gridnet, asyncio, one router", grid, interface="asyncio_streams:Grid", routers=1),
    "forward-1": _route("gridnet forward, one router", tunnelled, tunnel="forward", hops=1),
    "ssh-1": _route("ssh -J, one jump", tunnelled, tunnel="ssh", hops=1),
    "ssh-2": _route("ssh -J, two jumps", tunnelled, tunnel="ssh", hops=2),
    "libp2p-1": _route("py-libp2p, one relay", libp2p_relayed),
    "haproxy": _route("haproxy, unencrypted", lambda rig: through_haproxy(rig, 1)[0]),
    "clear": _route("gridnet, trio, encrypt=False", grid, interface=TRIO, encrypt=False),
    "blocking-clear": _route(
        "gridnet, blocking, encrypt=False", grid, interface="blocking:Grid", encrypt=False
    ),
    "plain": _route("plain blocking sockets", direct, interface=PLAIN),
    "trio-plain": _route("trio.SocketStream", direct, interface="trio_streams:Tcp"),
    "dask": _route("Dask, gridnet://", grid, interface="dask_comms:Comms"),
    "dask-tls": _route("Dask, tls://", direct, interface="dask_comms:Comms", tls=True),
}
