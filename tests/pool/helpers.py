"""Small grids for the tests of pools, and of what is built on them."""

import os
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial

import trio

import gridnet
from gridnet.pool import run_nameserver, work
from gridnet.tasks import open_service_nursery
from gridnet_router import open_router

PATIENCE = 25


class Task:
    """Something running in a grid, which a test can stop."""

    def __init__(self):
        self._scope = trio.CancelScope()
        self._stopped = trio.Event()

    async def run(self, function, task_status):
        with self._scope:
            await function(task_status=task_status)
        self._stopped.set()

    async def stop(self):
        self._scope.cancel()
        await self._stopped.wait()


@dataclass
class Grid:
    nursery: trio.Nursery
    tasks: dict

    async def _start(self, function):
        task = Task()
        started = await self.nursery.start(task.run, function)
        self.tasks[started or task] = task
        return started or task

    async def stop(self, started):
        await self.tasks.pop(started).stop()

    async def nameserver(self, settle=0):
        return await self._start(partial(run_nameserver, settle=settle))

    async def member(self, name=None, pool="pool", site=None, **options):
        async def stay(task_status):
            async with (
                gridnet.open_factory(name, site=site) as factory,
                factory.join(pool, **options) as joined,
            ):
                task_status.started(joined)
                await trio.sleep_forever()

        return await self._start(stay)

    async def members(self, count, sites=(None,), **options):
        pools = [await self.member(site=sites[index % len(sites)], **options) for index in range(count)]
        for pool in pools:
            await pool.wait_until(lambda pool=pool: pools[-1].me in pool)
        return pools

    async def worker(self, name=None, site=None, **options):
        async def serve(task_status):
            async with gridnet.open_factory(name, site=site) as factory:
                await work(factory, "pool", task_status=task_status, **options)

        return await self._start(serve)


@asynccontextmanager
async def open_grid(nameserver=True, listen="127.0.0.1:0"):
    """A router and members in this process. It fails a test that hangs."""
    with trio.fail_after(PATIENCE):
        async with open_router("hub", listen=listen), open_service_nursery() as nursery:
            grid = Grid(nursery, {})
            if nameserver:
                grid.first_nameserver = await grid.nameserver()
            yield grid
            for started in reversed(list(grid.tasks)):
                await grid.stop(started)


async def each(function, items):
    """Run `function` on all items at once, and return the results, with exceptions among them."""
    results = [None] * len(items)

    async def run(index):
        try:
            results[index] = await function(items[index])
        except Exception as error:
            results[index] = error

    async with trio.open_nursery() as nursery:
        for index in range(len(items)):
            nursery.start_soon(run, index)
    return results


async def eventually(condition):
    with trio.fail_after(PATIENCE):
        while not condition():
            await trio.sleep(0.02)


async def take(events, count):
    return [(event.kind, event.member.name) for event in [await anext(events) for _ in range(count)]]


@contextmanager
def process(*arguments, **options):
    with subprocess.Popen([sys.executable, *arguments], **options) as running:
        try:
            yield running
        finally:
            running.kill()


MEMBER = """
import sys, trio, gridnet
async def main(name, timeout):
    async with gridnet.open_factory(name) as factory, factory.join("pool", timeout=float(timeout)):
        await trio.sleep_forever()
trio.run(main, *sys.argv[1:])
"""


def member_process(name, timeout=20, **options):
    return process("-c", MEMBER, name, str(timeout), **options)


def descriptors():
    return len(os.listdir("/proc/self/fd"))  # noqa: PTH208
