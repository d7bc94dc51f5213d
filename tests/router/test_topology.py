"""Routes over random graphs, against Floyd and Warshall's distances."""

import itertools
import math
import random
from contextlib import AsyncExitStack
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gridnet
from gridnet.tasks import open_service_nursery
from gridnet.wire.control import LinkState
from gridnet_router import open_router
from gridnet_router.topology import Topology
from tests.support import eventually, exchange, stream_pair

ROUTERS = [bytes([number]) * 16 for number in range(8)]
some_router = st.sampled_from(ROUTERS)
graphs = st.dictionaries(st.frozensets(some_router, min_size=2, max_size=2), st.integers(1, 50), max_size=16)


def state_of(router, graph, serial):
    costs = {other: cost for link, cost in graph.items() if router in link for other in link - {router}}
    return LinkState(router, serial, True, costs)


def distances(graph):
    pairs = list(itertools.product(ROUTERS, repeat=2))
    best = {(a, b): 0 if a == b else graph.get(frozenset((a, b)), math.inf) for a, b in pairs}
    for via, (a, b) in itertools.product(ROUTERS, pairs):
        best[a, b] = min(best[a, b], best[a, via] + best[via, b])
    return best


@given(graphs, st.sets(st.sampled_from(ROUTERS[1:]), max_size=3), st.randoms())
def test_the_cheapest_loop_free_route_is_found_whenever_there_is_one(graph, dead, rng):
    living = {link: cost for link, cost in graph.items() if not link & dead}
    states = [state_of(router, graph, 0) for router in ROUTERS]
    states += [state_of(router, living, 1) for router in ROUTERS if router not in dead]
    rng.shuffle(states)
    own, topology = ROUTERS[0], Topology(ROUTERS[0])
    for state in states:
        topology.update(state)
    best = distances(living)
    for target in ROUTERS[1:]:
        route = topology.route(target)
        assert (route is None) == (best[own, target] == math.inf)
        if route:
            hops = (own, *route)
            assert len(set(hops)) == len(hops) and hops[-1] == target
            assert sum(living[frozenset(link)] for link in itertools.pairwise(hops)) == best[own, target]


@pytest.mark.parametrize("seed", range(5))
async def test_running_routers_relay_across_a_random_graph_of_one_way_links(seed):
    """Each router dials some of those before it, and is never dialled by them."""
    rng, routers = random.Random(seed), []
    gridnet.keys.create_key(gridnet.settings.home_folder())
    async with AsyncExitStack() as stack:
        for number in range(7):
            peers = [peer.address for peer in rng.sample(routers, min(number, rng.randint(1, 2)))]
            starting = open_router(f"r{number}", listen="127.0.0.1:0", peers=peers, publish=False)
            routers.append(await stack.enter_async_context(starting))
        await eventually(lambda: all(len(each._mesh.topology.reachable()) == 6 for each in routers))
        nodes = [
            await stack.enter_async_context(gridnet.open_factory(routers=each.address, methods="relay"))
            for each in routers
        ]
        for one, other in rng.sample(list(itertools.permutations(nodes, 2)), 10):
            dialled, accepted = await stream_pair(one, await other.listen())
            hops = dialled.path.routers
            assert (hops[0], hops[-1]) == (one.site, other.site) and len(set(hops)) == len(hops)
            await exchange(dialled, accepted, rng.randbytes(100_000))


async def test_routers_that_were_forgotten_during_an_outage_are_learnt_again(home):
    gridnet.keys.create_key(home)
    start = partial(open_router, listen="127.0.0.1:0", publish=False)
    async with start() as a, start(peers=[a.address]) as b, start() as c, start(peers=[c.address]):
        topology = a._mesh.topology
        for _ in range(2):
            async with open_service_nursery() as nursery:
                nursery.start_soon(b.keep_linked, c.address)
                await eventually(lambda: len(topology.reachable()) == 3, seconds=5)
            await eventually(lambda: len(topology.strays()) == 2)
            for stray in topology.strays():
                del topology.states[stray]
