"""How long connecting takes by each method, and how reliably the best one wins, in the lab."""

import itertools
import os
import statistics
import sys
import time
from contextlib import contextmanager

import trio

import gridnet
from gridnet.lab import Firewall, Lab, Nat, Open
from tests.grid import ECHO_PORT, NodeProcess, RouterProcess, check_echo
from tools.benchmarks.scorecard import main, score
from tools.benchmarks.targets import AtLeast, AtMost

UPLINK_DELAY = 0.0075  # at each of two sites, each way: 30 ms there and back
GATEWAYS = {
    "dropping firewall": Firewall(),
    "resetting firewall": Firewall(reset=True),
    "silent NAT": Nat(),
    "resetting NAT": Nat(reset=True),
}
# The dialler's gateway, and the target's. Any but an open one drops what it doesn't expect.
SITES = {
    "direct": (Nat(), Open()),
    "reverse": (Open(), Firewall()),
    "splice": (Firewall(), Nat()),
    "relay": (Nat(ports="random"), Firewall()),
}
ROUND_TRIPS = {"direct": 2, "reverse": 3, "splice": 5, "relay": 3}  # and one more for each router


async def timed_connection(factory, name):
    """The path, the seconds that `connect` took, and the stream's round trip."""
    started = time.perf_counter()
    async with await factory.connect(name, ECHO_PORT) as stream:
        seconds, round_trips = time.perf_counter() - started, []
        for _ in range(2):
            started = time.perf_counter()
            await check_echo(stream, 1)
            round_trips.append(time.perf_counter() - started)
        return stream.path, seconds, min(round_trips)


async def first_connections(factory, name, count, at_once=1):
    """Each is made by a new node, which remembers nothing."""
    made, remaining = [], iter(range(count))

    async def make():
        for _ in remaining:
            async with gridnet.open_factory(routers=factory.settings.routers) as fresh:
                made.append(await timed_connection(fresh, name))

    async with trio.open_nursery() as nursery:
        for _ in range(at_once):
            nursery.start_soon(make)
    return made


async def later_connections(factory, name, count):
    return [await timed_connection(factory, name) for _ in range(count + 1)][1:]


@contextmanager
def open_grid():
    with Lab() as lab:
        RouterProcess(lab.host("hub"))
        yield lab


def node_behind(lab, policy, delay):
    name = f"node{len(lab.hosts)}"
    return NodeProcess(lab.site(f"{name}-site", policy, delay=delay).host(name), lab.hosts["hub"])


def ways(delay):
    """Each method with two nodes for which it is the best."""
    with open_grid() as lab:
        for method, policies in SITES.items():
            yield method, method, *(node_behind(lab, policy, delay) for policy in policies)
        east, west = (
            lab.cluster("east", Firewall(), nodes=1, delay=delay),
            lab.cluster("west", Open(), nodes=1, delay=delay),
        )
        RouterProcess(west.frontend)
        RouterProcess(east.frontend, west.frontend).wait_for("linked to")
        yield "relay, two routers", "relay", NodeProcess(east.nodes[0]), NodeProcess(west.nodes[0])


def score_times(label, method, made, summary, milliseconds):
    score(label, 1000 * summary([seconds for _, seconds, _ in made]), AtMost(milliseconds), " ms")
    if others := sum(path.method != method for path, _, _ in made):
        score(f"{label}: made by another method", others, AtMost(0))


def near():
    print("With no delay")
    for label, method, dialler, target in ways(0):
        first = dialler.do(first_connections, target.name, 20)
        score_times(f"{label}, first, worst of 20", method, first, max, 300)
        later, limit = dialler.do(later_connections, target.name, 200), 30 if method == "splice" else 5
        score_times(f"{label}, later, median of 200", method, later, statistics.median, limit)


def far():
    print("Later connections with delay, median of 30")
    for label, method, dialler, target in ways(UPLINK_DELAY):
        later = dialler.do(later_connections, target.name, 30)
        apart = 1000 * statistics.median(round_trip for _, _, round_trip in later)
        allowed = ROUND_TRIPS[method] + len(later[0][0].routers)
        label += f", allowed {allowed} round trips of {apart:.1f} ms"
        score_times(label, method, later, statistics.median, allowed * apart + 5)


def splices(delay=0):
    print(f"Splices, {delay * 4000:.0f} ms apart")
    perfect = 0
    with open_grid() as lab:
        ours, theirs = ({kind: node_behind(lab, GATEWAYS[kind], delay) for kind in GATEWAYS} for _ in "ab")
        for one, other in itertools.combinations_with_replacement(GATEWAYS, 2):
            ends = ours[one], theirs[other]
            for dialler, target in itertools.permutations(ends):
                dialler.begin(first_connections, target.name, 10)
            made = [connection for end in ends for connection in end.finish()]
            spliced = sum(path.method == "splice" for path, _, _ in made)
            slowest = max(seconds for _, seconds, _ in made)
            print(f"  {one} and {other}: {spliced} of 20, the slowest in {slowest * 1000:.0f} ms", flush=True)
            perfect += spliced == 20
    score("pairs spliced 20 times out of 20", perfect, AtLeast(9))


def splices_far():
    splices(UPLINK_DELAY)


def busy():
    print("With three spinning processes for each core")
    with open_grid() as lab:
        dialler, target = (node_behind(lab, policy, 0) for policy in SITES["direct"])
        for _ in range(3 * os.cpu_count()):
            lab.hosts["hub"].popen([sys.executable, "-c", "while True: pass"])
        made = dialler.do(first_connections, target.name, 1000, at_once=20)
    score(
        "relayed, of 1,000 first connections", sum(path.method == "relay" for path, _, _ in made), AtMost(0)
    )


if __name__ == "__main__":
    main(__doc__, near, far, splices, splices_far, busy)
