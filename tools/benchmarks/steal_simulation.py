"""What the work-stealing benchmarks share: a tree whose leaves sleep, and a process that hosts workers.

As a program: `python -m tools.benchmarks.steal_simulation POOL SITE COUNT`.
"""

import os
import random
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from functools import partial

import trio

import gridnet
from gridnet import steal
from gridnet.pool import work


def leaf_seconds(number, mean):
    return mean * random.Random(number).uniform(0.5, 1.5)


def sleep_tree(start, stop, mean):
    """Adds up the numbers of its leaves. Splits are uneven, so that no static division would do."""
    if stop - start == 1:
        time.sleep(leaf_seconds(start, mean))
        return start
    cut = start + 1 + int((stop - start - 1) * random.Random(start * stop + stop).uniform(0.2, 0.8))
    return sum(
        steal.sync(steal.spawn(sleep_tree, start, cut, mean), steal.spawn(sleep_tree, cut, stop, mean))
    )


def prepare(stagger):
    # A worker shortens this for its own process. Dozens in one process would fight over the GIL.
    sys.setswitchinterval(0.005)
    time.sleep(random.uniform(0, stagger))


async def simulate(pool, leaves, mean, stagger=0, **options):
    """Runs the tree and checks its answer. Gives the seconds of useful work in it, and the statistics."""
    options["prepare"] = partial(prepare, stagger)
    outcome = await steal.compute(pool, sleep_tree, 0, leaves, mean, **options)
    assert outcome.value == sum(range(leaves))
    return sum(leaf_seconds(number, mean) for number in range(leaves)), outcome.statistics


def host_command(pool_name, site, count):
    return [sys.executable, "-m", "tools.benchmarks.steal_simulation", pool_name, site, str(count)]


@asynccontextmanager
async def open_host(routers, *arguments):
    """A process with workers in it, killed when the block ends."""
    environment = {**os.environ, "GRIDNET_ROUTERS": ",".join(routers)}
    process = await trio.lowlevel.open_process(
        host_command(*arguments), env=environment, stdout=subprocess.PIPE
    )
    try:
        yield process
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()


async def host(pool_name, site, count):
    """Prints, for each worker, the moment at which it attached to its router."""

    async def worker(task_status):
        async with gridnet.open_factory(site=site) as factory:
            print(time.monotonic(), flush=True)
            await work(factory, pool_name, timeout=120, task_status=task_status)

    async with trio.open_nursery() as nursery:
        for _ in range(int(count)):
            await nursery.start(worker)


if __name__ == "__main__":
    trio.run(host, *sys.argv[1:])
