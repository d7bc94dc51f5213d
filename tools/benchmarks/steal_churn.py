"""A simulation, with leaves that sleep: half the workers are killed, and later replaced, five times.

The schedule is that of the Jojo2 experiment, 75 times faster: a kill every 12 s, and replacements 4 s
after it. Efficiency is useful work over the time for which workers were attached and alive.
"""

import itertools
import random
import time

import trio

from gridnet.local import open_grid, open_pool
from gridnet.tasks import open_service_nursery
from tools.benchmarks.scorecard import main, score
from tools.benchmarks.steal_simulation import open_host, simulate
from tools.benchmarks.targets import AtLeast

HOSTS, PER_HOST, LEAF = 8, 4, 0.05


async def efficiency(kills, period):
    alive, stays = [], []  # a cancel scope for each host; [attached, killed] for each worker
    sites = itertools.cycle("ab")

    async def host():
        own = []
        with trio.CancelScope() as scope:
            async with open_host(routers, "churn", next(sites), PER_HOST) as process:
                alive.append(scope)
                async for lines in process.stdout:
                    own += (new := [[float(line), float("inf")] for line in lines.split()])
                    stays.extend(new)
        for stay in own:
            stay[1] = time.monotonic()

    async def disturb():
        for _ in range(kills):
            await trio.sleep(period * 2 / 3)
            for scope in random.sample(alive, HOSTS // 2):
                alive.remove(scope)
                scope.cancel()
            await trio.sleep(period / 3)
            for _ in range(HOSTS // 2):
                nursery.start_soon(host)
        disturbed.set()

    disturbed = trio.Event()
    async with (
        open_grid() as routers,
        open_pool("churn", routers=routers) as pool,
        open_service_nursery() as nursery,
    ):
        for _ in range(HOSTS):
            nursery.start_soon(host)
        await pool.wait_for(HOSTS * PER_HOST + 1)
        nursery.start_soon(disturb)
        started = time.monotonic()
        useful, statistics = await simulate(pool, int(5 * period * HOSTS * PER_HOST / LEAF), LEAF)
        ended = started + statistics.seconds
        assert disturbed.is_set()
    available = sum(max(0, min(killed, ended) - max(attached, started)) for attached, killed in stays)
    print(
        f"{kills} kills: {statistics.seconds:.1f} s, {useful / available:.1%} efficient, right answer,",
        end=" ",
    )
    print(f"{statistics.total.redone} jobs redone")
    return useful / available


def churn(period=12):
    undisturbed, disturbed = trio.run(efficiency, 0, period), trio.run(efficiency, 5, period)
    score("of undisturbed efficiency", 100 * disturbed / undisturbed, AtLeast(98), "%")


if __name__ == "__main__":
    main(__doc__, churn)
