"""Work stealing on this machine: tiny jobs against Dask, and how soon a new worker has a job."""

import statistics
import time
from functools import partial

import distributed
import trio

from gridnet import steal
from gridnet.local import open_grid, open_pool
from gridnet.tasks import open_service_nursery
from tools.benchmarks.scorecard import main, score
from tools.benchmarks.steal_simulation import open_host
from tools.benchmarks.targets import AtLeast, AtMost


def tree(depth):
    """Returns the number of jobs in it."""
    return 1 + sum(steal.sync(steal.spawn(tree, depth - 1), steal.spawn(tree, depth - 1))) if depth else 1


def loop(count):
    return sum(steal.sync(*[steal.spawn(one, number) for number in range(count)]))


def one(_):
    return 1


def dask_rate(client):
    started = time.perf_counter()
    tasks = sum(client.gather(client.map(one, range(1500), pure=False)))
    return tasks / (time.perf_counter() - started)


async def steal_rate(pool, function, size):
    started = time.perf_counter()
    jobs = (await steal.compute(pool, function, size)).value
    return jobs / (time.perf_counter() - started)


async def race_dask(client):
    rounds = []
    async with open_pool(workers=2) as pool:
        for _ in range(5):
            theirs = await trio.to_thread.run_sync(dask_rate, client)
            rounds.append((theirs, await steal_rate(pool, tree, 18), await steal_rate(pool, loop, 100_000)))
    theirs, in_a_tree, in_a_loop = map(statistics.median, zip(*rounds, strict=True))
    print(f"empty tasks a second on two workers: Dask {theirs:,.0f}")
    score(f"divide and conquer, {in_a_tree:,.0f}", in_a_tree / theirs, AtLeast(300), "x")
    print(f"  one flat loop of spawns {in_a_loop:,.0f}, {in_a_loop / theirs:,.0f}x")


async def add_workers():
    """From attaching to the router, through joining and loading the code. The victim computes throughout."""
    reported, waits = [], []

    def endless(depth):
        if not reported:  # Each worker has its own copy.
            reported.append(True)
            steal.report(time.monotonic())
        if depth:
            steal.sync(steal.spawn(endless, depth - 1), steal.spawn(endless, depth - 1))

    send, first_jobs = trio.open_memory_channel(100)
    async with (
        open_grid() as routers,
        open_pool("first", routers=routers, workers=1) as pool,
        open_service_nursery() as nursery,
    ):
        nursery.start_soon(partial(steal.compute, pool, endless, 60, on_report=send.send_nowait))
        await first_jobs.receive()
        for _ in range(9):
            async with open_host(routers, "first", pool.me.site, 1) as host:
                attached = float(await host.stdout.receive_some())
                waits.append(await first_jobs.receive() - attached)
            await pool.wait_until(lambda: len(pool.workers) == 1)
            await trio.sleep(0.5)
    print("a new worker's first stolen job, once attached")
    score(f"median (worst {max(waits) * 1e3:.0f} ms)", statistics.median(waits) * 1e3, AtMost(100), " ms")


def tiny_jobs():
    with distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        trio.run(race_dask, client)


def first_job():
    trio.run(add_workers)


if __name__ == "__main__":
    main(__doc__, tiny_jobs, first_job)
