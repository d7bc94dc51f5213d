"""One count after another, each held against the published figures. Runs on the master's host."""

import trio

from gridnet.demo.queens import count_queens
from gridnet.lab import caller
from gridnet.local import open_pool
from tests.demo.queens.published import SOLUTIONS, UNIQUE
from tools.chaos.grid import POOL
from tools.chaos.traffic import HANG_SECONDS, Tally


async def keep_counting(routers, n, workers):
    """Says when the first count is done, and returns when told to."""
    tally, stop = Tally(), trio.Event()

    async def count():
        with trio.move_on_after(HANG_SECONDS):
            result = await count_queens(pool, n)
            tally.counts.update({"counts": 1, "jobs redone": result.total.redone})
            if (result.solutions, result.unique) != (SOLUTIONS[n], UNIQUE[n]):
                tally.fail("wrong count", f"{result.solutions:,} solutions, {result.unique:,} unique")
            return
        tally.fail("hung", f"N-Queens, with the workers {[each.name for each in pool.workers]}")

    async def await_stop():
        await trio.to_thread.run_sync(caller.receive, abandon_on_cancel=True)
        stop.set()

    async with open_pool(POOL, routers=routers, wait=60) as pool, trio.open_nursery() as nursery:
        await pool.wait_for(workers + 1)
        await count()
        caller.send("counting")
        nursery.start_soon(await_stop)
        while not stop.is_set():
            await count()
            await trio.sleep(0.3)
    return tally
