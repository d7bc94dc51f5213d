"""Mapped groups: SmartNetSolve's example in the lab, and the heuristic beside exhaustive search.

Three tasks of unequal size feed a fourth, which only one server can run. The tasks sleep, for their cost
over their server's speed; their results are real bytes on shaped links.
"""

import os
import time
from statistics import fmean

from gridnet.lab import Lab, Nat
from gridnet.mapping import Mapper, task
from tests.engine.grid import start_hub, start_workers
from tests.mapping.test_heuristic import exhaustive, random_problem
from tools.benchmarks.scorecard import main, score
from tools.benchmarks.targets import AtLeast, AtMost

SPEEDS = {"s1": 1, "s2": 1.5, "s3": 5, "s4": 2}
COSTS = 0.6, 1.0, 5.0
RESULT = 2_000_000
SERVERS_MBIT = 200
ROUNDS = 2


def client():
    def work(cost):
        time.sleep(cost / float(os.environ["SPEED"]))

    first = task(cost=lambda cost: cost, output=RESULT, requires="first")(
        lambda cost: work(cost) or os.urandom(RESULT)
    )
    last = task(cost=0.4, output=8, requires="last")(lambda *parts: work(0.4) or sum(map(len, parts)))

    def as_a_group():
        with mapper.group() as group:
            total = group.submit(last, *(group.submit(first, cost) for cost in COSTS))
        plans.append(group.plan)
        return total.result()

    def through_the_client():
        parts = [mapper.submit(first, cost) for cost in COSTS]
        return mapper.call(last, *(part.result() for part in parts))

    async def placed_by_dask():
        cluster = mapper._session.cluster

        def submit(task, *args):
            able = [server.address for server in cluster.offering(task.requires)]
            return cluster.client.submit(task.function, *args, workers=able, pure=False)

        return await submit(last, *(submit(first, cost) for cost in COSTS))

    ways = {
        "group": as_a_group,
        "client": through_the_client,
        "dask": lambda: mapper._session.call(placed_by_dask()),
    }
    times, plans = {name: [] for name in ways}, []
    with Mapper("p", benchmark=task(cost=0.1)(lambda: work(0.1))) as mapper:
        started = time.perf_counter()
        mapper.call(int)
        survey = time.perf_counter() - started
        for _ in range(ROUNDS):
            for name, way in ways.items():
                started = time.perf_counter()
                assert way() == 3 * RESULT
                times[name].append(time.perf_counter() - started)
    return survey, plans[-1], {name: fmean(each) for name, each in times.items()}


def compare(client_mbit):
    with Lab() as lab:
        start_hub(lab)
        home = lab.site("home", Nat(), delay=0.005)
        home.uplink.limit(client_mbit)
        servers = {}
        for name, speed in SPEEDS.items():
            host = lab.host(name)
            host.link.limit(SERVERS_MBIT)
            host.env["SPEED"] = str(speed)
            servers[host] = f"--attribute {'last' if name == 's4' else 'first'}"
        start_workers("p", servers)
        survey, plan, seconds = home.host("laptop").call(client, timeout=300)
    print(f"client {client_mbit} Mbit/s, servers {SERVERS_MBIT}; measured in {survey:.1f} s\n{plan}")
    print(
        "  as a group {group:.2f} s, task by task {client:.2f} s, placed by Dask {dask:.2f} s".format(
            **seconds
        )
    )
    print(f"  Dask's placement over the group's: {seconds['dask'] / seconds['group']:.2f}x")
    return seconds["client"] / seconds["group"]


def paper():
    score("task by task over the group", compare(20), AtLeast(3), "x")


def fast_client():
    print(f"  task by task over the group: {compare(SERVERS_MBIT):.2f}x")


def heuristic():
    print("100 random groups of 6 tasks on 3 servers, over the best of all assignments and orders")
    problems = [random_problem(seed, tasks=6) for seed in range(1000, 1100)]
    ratios = [problem.seconds(problem.solve()) / exhaustive(problem) for problem in problems]
    print(f"  optimal in {fmean(ratio < 1.0001 for ratio in ratios):.0%}, at worst {max(ratios):.2f}x")
    score("mean excess", 100 * (fmean(ratios) - 1), AtMost(2), "%")
    for tasks, servers in (10, 4), (100, 20), (10_000, 50):
        problem, started = random_problem(0, tasks, servers), time.process_time()
        problem.solve()
        print(f"  mapping {tasks:,} tasks on {servers} servers: {time.process_time() - started:.2f} s of CPU")


if __name__ == "__main__":
    main(__doc__, paper, fast_client, heuristic)
