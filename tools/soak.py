"""Makes many connections, cancels a share of them at every stage, and checks that nothing is left behind."""

import argparse
import gc
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from typing import NamedTuple

import psutil
import trio

import gridnet
from gridnet.lab import Lab, caller
from gridnet.tasks import open_service_nursery
from gridnet_router import open_router
from tools.benchmarks.scorecard import isolate
from tools.benchmarks.targets import markdown_table

NEAR, FAR = "127.0.0.1:1001", "127.0.0.1:1002"
STAGES = "attaching", "connecting", "sending", "receiving", "closing"
CALLERS = 16
SETTLING_SECONDS = 45
MOST_GROWTH = 1.05  # of the memory in use


class Census(NamedTuple):
    descriptors: int
    tasks: int
    blocks: int
    resident: int

    def is_back_at(self, baseline):
        counts_back = self.descriptors <= baseline.descriptors and self.tasks <= baseline.tasks
        return counts_back and self.blocks <= baseline.blocks * MOST_GROWTH


async def take_census():
    gc.collect()
    me, tasks = psutil.Process(), trio.lowlevel.current_statistics().tasks_living
    return Census(me.num_fds(), tasks, sys.getallocatedblocks(), me.memory_info().rss)


async def obey(**orders):
    import urllib.request  # noqa: F401  a node loads it the first time that a router is slow, which is no leak

    caller.send("ready")
    while True:
        order, *arguments = await trio.to_thread.run_sync(caller.receive)
        caller.send(await {"census": take_census, **orders}[order](*arguments))


async def be_router(name, listen, peers):
    async with open_router(name, listen=listen, peers=peers, publish=False):
        await obey()


async def be_listener():
    rng = random.Random(0)

    async def echo(stream):
        with trio.move_on_after(rng.expovariate(100) if rng.random() < 0.1 else 60):
            with suppress(trio.BrokenResourceError):
                async with stream:
                    async for data in stream:
                        await stream.send_all(data)

    async with gridnet.open_factory("bob", routers=FAR) as bob, open_service_nursery() as nursery:
        await nursery.start(trio.serve_listeners, echo, [await bob.listen(80)])
        await obey()


async def be_dialler():
    rng = random.Random(0)

    async def call(resumable_share):
        """Return how it ended. Half the calls are cancelled, after a time that spans all stages."""
        stage, payload = "attaching", rng.randbytes(rng.choice([1, 1000, 100_000]))
        method = rng.choice(list(gridnet.Method))
        seconds = 10 ** rng.uniform(-4, -0.7) if rng.random() < 0.5 else 60
        with trio.move_on_after(seconds), suppress(trio.BrokenResourceError):
            async with AsyncExitStack() as stack:
                factory = factories[method]
                if rng.random() < 0.03:  # a new node has to run the whole race
                    methods = list(gridnet.Method)[list(gridnet.Method).index(method) :]
                    factory = await stack.enter_async_context(
                        gridnet.open_factory(routers=NEAR, methods=methods)
                    )
                stage = "connecting"
                async with await factory.connect("bob", 80, resume=rng.random() < resumable_share) as stream:
                    stage = "sending"
                    await stream.send_all(payload)
                    await stream.send_eof()
                    stage = "receiving"
                    if b"".join([data async for data in stream]) != payload:
                        raise AssertionError("the echo differs")
                    stage = "closing"
                return "completed"
        return stage

    async def make_calls(count, resumable_share):
        endings, tickets = Counter(), iter(range(count))

        async def keep_calling():
            for _ in tickets:
                endings.update([await call(resumable_share)])

        async with trio.open_nursery() as nursery:
            for _ in range(CALLERS):
                nursery.start_soon(keep_calling)
        return endings

    async with AsyncExitStack() as stack:
        factories = {
            method: await stack.enter_async_context(gridnet.open_factory(routers=NEAR, methods=[method]))
            for method in gridnet.Method
        }
        await obey(call=make_calls)


def ask(process, *order):
    process.send(order)
    return process.receive(timeout=3600)


def census_when(processes, is_settled):
    deadline = time.monotonic() + SETTLING_SECONDS
    while True:
        found = {name: ask(process, "census") for name, process in processes.items()}
        if all(map(is_settled, found, found.values())) or time.monotonic() > deadline:
            return found
        time.sleep(0.5)


def soak(lab, connections, warm_up):
    """Return how the calls ended, and each process's census before and after them.

    Descriptors and tasks are counted before any connection, and memory after the warm-up.
    """
    host, processes = lab.bare_host("desk"), {}
    host.run("gridnet init")
    for name, *role in (
        ("near router", be_router, "near", NEAR, []),
        ("far router", be_router, "far", FAR, [NEAR]),
        ("listening node", be_listener),
        ("dialling nodes", be_dialler),
    ):
        processes[name] = host.start(*role)
        processes[name].receive()
    unused = {name: ask(process, "census") for name, process in processes.items()}

    def is_idle(name, census):
        return census._replace(blocks=0).is_back_at(unused[name])

    # Mostly resumable, as a node remembers its last 10,000 of those.
    ask(processes["dialling nodes"], "call", warm_up, 0.9)
    warm = census_when(processes, is_idle)
    before = {
        name: warm[name]._replace(descriptors=new.descriptors, tasks=new.tasks)
        for name, new in unused.items()
    }
    endings = ask(processes["dialling nodes"], "call", connections, 0.1)
    return endings, before, census_when(processes, lambda name, census: census.is_back_at(before[name]))


def main():
    command_line = argparse.ArgumentParser(description=__doc__)
    command_line.add_argument("--connections", type=int, default=100_000)
    command_line.add_argument(
        "--warm-up", type=int, default=25_000, help="these fill the bounded caches first"
    )
    arguments = command_line.parse_args()
    isolate()
    with tempfile.TemporaryDirectory() as os.environ["GRIDNET_HOME"], Lab() as lab:
        endings, before, after = soak(lab, arguments.connections, arguments.warm_up)
    print(f"{endings['completed']:,} completed; the rest were cut short while")
    print(", ".join(f"{stage} ({endings[stage]:,})" for stage in STAGES), end="\n\n")
    lines = []
    for name in before:
        pairs = zip(before[name], after[name], (1, 1, 1, 10**6), strict=True)
        lines.append([name, *(f"{old // unit:,} → {new // unit:,}" for old, new, unit in pairs)])
    print(markdown_table(["", "descriptors", "tasks", "Python's memory blocks", "resident MB"], lines))
    sys.exit(not all(after[name].is_back_at(before[name]) for name in before))


if __name__ == "__main__":
    main()
