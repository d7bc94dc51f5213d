"""What is measured, on which routes, and what gridnet must reach."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from tools.benchmarks.streams import footprints
from tools.benchmarks.streams.routes import ROUTES, through_haproxy
from tools.benchmarks.targets import AtLeast, AtMost


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    routes: list[str]
    sample: Callable[..., float]  # of a rig, a route's name, and the seconds to spend
    # Each is a route, a bound, and the peer whose figure is the bound's unit, if any.
    targets: list[tuple] = field(default_factory=list)
    rounds: int = 5
    seconds: float = 0.3
    round_trip: float = 0  # of the link


def _ask(workload, rig, route, seconds, **arguments):
    return rig.once(ROUTES[route].make).driver.ask(workload, seconds=seconds, **arguments)


def _throughput(size):
    return partial(_ask, "throughput", size=size)


def _crowd(streams, rig, route, seconds):
    figure = _ask("throughput", rig, route, seconds, size=2**16, streams=streams)
    time.sleep(streams / 2500)  # the far ends are still closing, and would slow the next route down
    return figure


def _two_pairs(rig, route):
    return through_haproxy(rig, 2) if route == "haproxy" else [ROUTES[route].make(rig) for _ in range(2)]


def _beside_bulk(rig, route, seconds):
    small, bulk = (ends.driver for ends in rig.once(_two_pairs, route))
    bulk.tell("flood", seconds=seconds + 0.1)
    figure = small.ask("round_trip", seconds=seconds, percentile=99)
    bulk.result()
    return figure


def _alone(measure):
    return lambda rig, route, seconds: measure(route)


def _without(routes, unwanted):
    return [route for route in routes if route not in unwanted.split()]


_ALL = _without(ROUTES, "ssl-resumed")
_STREAMS = _without(_ALL, "dask dask-tls")
_SMALL_WRITES = _without(_STREAMS, "blocking-1 asyncio-1 blocking-clear")
_CROWD = "trio blocking asyncio forward ssl trio-ssl asyncio-ssl ssh trio-1 haproxy plain".split()  # noqa: SIM905
_DROP_IN = [
    ("blocking", AtLeast(2), "ssh"),
    ("asyncio", AtLeast(2), "ssh"),
    ("forward", AtLeast(1), "ssh"),
    ("forward-1", AtLeast(3), "ssh-1"),
]

ROWS = {
    "1m": Row(
        "1 MiB writes",
        "MB/s",
        _STREAMS,
        _throughput(2**20),
        [
            ("trio", AtLeast(2.5), "ssl"),
            ("trio", AtLeast(5), "ssh"),
            ("trio", AtLeast(12), "libp2p"),
            ("trio-1", AtLeast(8), "ssh-1"),
            ("trio-2", AtLeast(6), "ssh-2"),
            ("trio-1", AtLeast(1), "haproxy"),
            ("clear", AtLeast(0.95), "plain"),
            *_DROP_IN,
        ],
    ),
    "64k": Row(
        "64 KiB writes", "MB/s", _STREAMS, _throughput(2**16), [("trio", AtLeast(2), "ssl"), *_DROP_IN]
    ),
    "4k": Row("4 KiB writes", "MB/s", _SMALL_WRITES, _throughput(2**12), rounds=3),
    "64": Row("64 B writes", "MB/s", _SMALL_WRITES, _throughput(64), rounds=3),
    "round-trip": Row(
        "64-byte round trip",
        "µs",
        _ALL,
        partial(_ask, "round_trip"),
        [
            ("trio", AtMost(1.25), "plain"),
            ("trio", AtMost(0.5), "ssh"),
            ("blocking", AtMost(1), "ssh"),
            ("asyncio", AtMost(1), "ssh"),
        ],
        seconds=0.2,
    ),
    "connect": Row(
        "connect and first echo",
        "µs",
        _without(ROUTES, "dask dask-tls"),
        partial(_ask, "connect"),
        [("trio", AtMost(1 / 3), "ssl")],
        seconds=0.15,
    ),
    "100": Row("100 streams", "MB/s", [*_CROWD, "libp2p"], partial(_crowd, 100), rounds=3, seconds=1.5),
    "5000": Row("5,000 streams", "MB/s", _CROWD, partial(_crowd, 5000), rounds=1),
    "dask": Row(
        "Dask frames of 64 MiB",
        "MB/s",
        ["dask", "dask-tls"],
        _throughput(2**26),
        [("dask", AtLeast(1.5), "dask-tls")],
        seconds=0.5,
    ),
    "beside-bulk": Row(
        "p99 round trip beside a bulk stream",
        "µs",
        ["trio-1", "haproxy"],
        _beside_bulk,
        [("trio-1", AtMost(1), "haproxy")],
        seconds=1.5,
    ),
    "delay": Row(
        "one stream, 50 ms round trip",
        "MB/s",
        ["trio", "trio-1", "forward", "ssh", "plain"],
        _throughput(2**20),
        [("trio", AtLeast(0.9), "plain"), ("trio-1", AtLeast(0.9), "plain")],
        rounds=3,
        seconds=1.5,
        round_trip=0.05,
    ),
    "stream-memory": Row(
        "memory per idle stream",
        "KiB",
        ["trio", "asyncio", "trio-ssl"],
        _alone(footprints.stream_memory),
        [("trio", AtMost(32), None)],
        rounds=1,
    ),
    "router-memory": Row(
        "a router with 5,000 relayed streams",
        "MB",
        ["trio-1"],
        _alone(footprints.router_memory),
        [("trio-1", AtMost(150), None)],
        rounds=1,
    ),
    "idle": Row(
        "a router with 1,000 idle nodes",
        "% of a core",
        ["trio-1"],
        _alone(footprints.idle_router),
        [("trio-1", AtMost(2), None)],
        rounds=1,
    ),
}
