"""Pools whose workers share the test's process, and ways for jobs on different workers to meet."""

import time
from contextlib import asynccontextmanager

import trio

import gridnet
from gridnet import steal
from gridnet.local import open_grid
from gridnet.pool import work
from gridnet.tasks import open_service_nursery


class Grid:
    def __init__(self, nursery, routers, pool):
        self.nursery, self.routers, self.pool = nursery, routers, pool
        self._scopes = {}

    async def add_worker(self, site="here", timeout=20, **attributes):
        async def serve(task_status):
            with trio.CancelScope() as scope:
                async with gridnet.open_factory(routers=self.routers, site=site) as factory:
                    self._scopes[factory.name] = scope
                    await work(
                        factory,
                        self.pool.name,
                        attributes=attributes,
                        timeout=timeout,
                        task_status=task_status,
                    )

        worker = (await self.nursery.start(serve)).me
        await self.pool.wait_until(lambda: worker in self.pool)
        return worker

    def remove_worker(self, worker):
        self._scopes[worker.name].cancel()

    async def compute(self, function, *args, **options):
        """Starts only when every worker is there to steal."""
        with trio.fail_after(60):
            return await steal.compute(self.pool, function, *args, **{"prepare": int, **options})

    async def run(self, function, *args, **options):
        return (await self.compute(function, *args, **options)).value


@asynccontextmanager
async def open_test_grid(workers):
    async with (
        open_grid() as routers,
        gridnet.open_factory(routers=routers) as factory,
        factory.join("test") as pool,
        open_service_nursery() as nursery,
    ):
        grid = Grid(nursery, routers, pool)
        for _ in range(workers):
            await grid.add_worker()
        yield grid


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def stolen(function, *args):
    """Spawns a job and returns it once a thief has it, so that a test covers the trip over the network."""
    job = steal.spawn(function, *args)
    wait_for(lambda: job not in steal.scheduler.current.stack.scheduler.pending)
    return job


def add_up(start, stop, seconds=0.0):
    if stop - start == 1:
        time.sleep(seconds)
        return start
    middle = (start + stop) // 2
    return sum(
        steal.sync(steal.spawn(add_up, start, middle, seconds), steal.spawn(add_up, middle, stop, seconds))
    )
