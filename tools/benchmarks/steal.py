"""Work stealing on this machine: tiny jobs against Dask, and how soon a new worker has a job."""

import statistics
import time
from functools import partial

import distributed
import trio

from gridnet import steal
from gridnet.local import open_grid, open_pool
from gridnet.tasks import open_service_nursery
from tools.benchmarks.steal_simulation import open_host


def tree(depth):
    """Returns the number of jobs in it."""
    return 1 + sum(steal.sync(steal.spawn(tree, depth - 1), steal.spawn(tree, depth - 1))) if depth else 1


def loop(count):
    return sum(steal.sync(*[steal.spawn(one, number) for number in range(count)]))


def one(_):
    return 1


def dask_rate(client):
    started = time.perf_counter()
    tasks = sum(client.gather(client.map(one, range(2000), pure=False)))
    return tasks / (time.perf_counter() - started)


async def steal_rate(pool, function, size):
    started = time.perf_counter()
    jobs = (await steal.compute(pool, function, size)).value
    return jobs / (time.perf_counter() - started)


async def tiny_jobs(client):
    rounds = []
    async with open_pool(workers=2) as pool:
        for _ in range(5):
            theirs = await trio.to_thread.run_sync(dask_rate, client)
            rounds.append((theirs, await steal_rate(pool, tree, 20), await steal_rate(pool, loop, 300_000)))
    theirs, in_a_tree, in_a_loop = map(statistics.median, zip(*rounds, strict=True))
    print(f"empty tasks a second on two workers: Dask {theirs:,.0f}")
    print(f"  divide and conquer {in_a_tree:,.0f}, {in_a_tree / theirs:,.0f}x (target 300x)")
    print(f"  one flat loop of spawns {in_a_loop:,.0f}, {in_a_loop / theirs:,.0f}x")


async def first_job():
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
    print(
        f"a new worker's first job, once attached: median {statistics.median(waits) * 1000:.0f} ms,"
        f" worst {max(waits) * 1000:.0f} ms (target 100 ms)"
    )


if __name__ == "__main__":
    with distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        trio.run(tiny_jobs, client)
    trio.run(first_job)
