"""Pools: many members joining in bursts, a new worker's first job, and messages beside Dask's.

    python -m tools.benchmarks.pools [bursts] [crowd] [first-job] [messages]

Router and nameserver are processes of their own. Members are real nodes with their own connections, but
they share five processes.
"""

import logging
import multiprocessing
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from statistics import median

import psutil
import trio

import gridnet
from gridnet import tree
from gridnet.pool import history, work
from tools.benchmarks.scorecard import main, score
from tools.benchmarks.targets import AtLeast, AtMost

BURSTS = 5
SPAWN = multiprocessing.get_context("spawn")


@contextmanager
def open_grid():
    """Yields the nameserver's process."""
    with ExitStack() as stack:
        for command in ["router", "--listen", "127.0.0.1:0"], ["nameserver"]:
            process = subprocess.Popen([sys.executable, "-m", "gridnet", *command], stderr=subprocess.PIPE)
            stack.enter_context(process)
            stack.callback(process.kill)
            process.stderr.readline()
        time.sleep(1.5)  # a new nameserver first waits for survivors
        yield psutil.Process(process.pid)


@contextmanager
def child(function, *args):
    """Run an async function in another process, and yield a pipe to it."""
    ours, theirs = SPAWN.Pipe()
    process = SPAWN.Process(target=trio.run, args=(function, theirs, *args))
    process.start()
    theirs.close()
    try:
        yield ours
    finally:
        process.kill()
        process.join()


async def burst(pipe, size, share_decoding):
    if not share_decoding:  # as if each member had its own process
        history.decode_changes = history.decode_changes.__wrapped__
        history.decode_members = history.decode_members.__wrapped__
    go, pools, agreed = trio.Event(), [], []

    async def member(task_status):
        async with gridnet.open_factory() as factory:
            task_status.started()
            await go.wait()
            async with factory.join("crowd", wait=60) as pool:
                pools.append(pool)
                if len(pools) == size:
                    pipe.send("joined")
                await pool.wait_for(BURSTS * size)
                agreed.append(time.monotonic())
                await trio.sleep_forever()

    async with trio.open_nursery() as nursery:
        for _ in range(size):
            await nursery.start(member)
        pipe.send("attached")
        await trio.to_thread.run_sync(pipe.recv)
        go.set()
        while len(agreed) < size:
            await trio.sleep(0.1)
        pipe.send(max(agreed))
        await trio.to_thread.run_sync(pipe.recv)
        views = {(len(pool.members), hash(pool.members)) for pool in pools}
        pipe.send((views, max(pool.broadcasts for pool in pools)))


def join_in_bursts(members, *, share_decoding, linger=0):
    with open_grid() as nameserver, ExitStack() as stack:
        pipes = [stack.enter_context(child(burst, members // BURSTS, share_decoding)) for _ in range(BURSTS)]
        for pipe in pipes:
            pipe.recv()
        memory, cpu = nameserver.memory_info().rss, sum(nameserver.cpu_times()[:2])
        for pipe in pipes:
            last_began = time.monotonic()
            pipe.send("go")
            pipe.recv()
        agreement = max(pipe.recv() for pipe in pipes) - last_began
        joining_cpu = sum(nameserver.cpu_times()[:2]) - cpu
        time.sleep(linger)
        idle_cpu = sum(nameserver.cpu_times()[:2]) - cpu - joining_cpu
        memory = nameserver.memory_info().rss - memory
        for pipe in pipes:
            pipe.send("report")
        views, broadcasts = zip(*(pipe.recv() for pipe in pipes), strict=True)
    (view,) = set().union(*views)
    assert view[0] == members, f"only {view[0]} members are left"
    return agreement, max(broadcasts), joining_cpu, idle_cpu, memory


def bursts():
    runs = [join_in_bursts(1000, share_decoding=False) for _ in range(3)]
    print("1,000 members in five bursts, three runs")
    score("all agree, after the last burst begins", median(run[0] for run in runs), AtMost(2), " s")
    score("broadcasts to any one member", max(run[1] for run in runs), AtMost(10))


def crowd(members=5000, linger=24):
    agreement, broadcasts, joining, idle, memory = join_in_bursts(members, share_decoding=True, linger=linger)
    print(f"{members:,} members in five bursts: all agree, and all are still there {linger} s later")
    print(f"  agreement {agreement:.1f} s after the last burst begins, in at most {broadcasts} broadcasts")
    print(f"  nameserver, per member: {joining / members * 1e3:.2f} ms, {memory / members / 1e3:.0f} kB")
    print(f"  nameserver, idle: {idle / linger:.0%} of a core")


class Clock(tree.Node):
    def on_job(self, job):
        return time.monotonic()


async def newcomers(pipe):
    """Each time it is asked: attach, tell the time, and be a worker until asked again."""
    while await trio.to_thread.run_sync(pipe.recv):
        async with gridnet.open_factory() as factory, trio.open_nursery() as nursery:
            pipe.send(time.monotonic())
            nursery.start_soon(work, factory, "run")
            await trio.to_thread.run_sync(pipe.recv)
            nursery.cancel_scope.cancel()


def first_job():
    class Master(tree.Node):
        async def start(self):
            delays = []
            for _ in range(15):
                pipe.send("come")
                (began,) = await self.children.deal([None])
                delays.append(began - pipe.recv())
                pipe.send("go")
                await self.pool.wait_until(lambda: not self.pool.workers)
            return delays

    class Site(tree.Node):
        async def on_job(self, job):
            return (await self.children.deal([job]))[0]

    async def run(submaster):
        async with gridnet.open_factory() as factory, factory.join("run") as pool:
            return await tree.run(pool, master=Master(), submaster=submaster, worker=Clock())

    print("a new worker's first job in a tree, once attached")
    for label, submaster in ("under the master", None), ("as a new site's sub-master and worker", Site()):
        with open_grid(), child(newcomers) as pipe:
            delays = trio.run(run, submaster)
        score(f"{label} (worst {max(delays) * 1e3:.0f} ms)", median(delays) * 1e3, AtMost(100), " ms")


def messages():
    import numpy
    from distributed import Client, LocalCluster

    import gridnet.local

    array = numpy.random.default_rng(1).random(2**24)

    async def seconds(action, times):
        began = time.perf_counter()
        for _ in range(times):
            await action()
        return (time.perf_counter() - began) / times

    async def run(client):
        async def dask_call():
            client.run(len, ())

        async def dask_array():
            client.scatter([array], direct=True, hash=False)

        async with gridnet.local.open_pool(workers=1) as pool:
            cases = [
                ("an empty call", 300, lambda: pool.call(pool.workers[0], len, ()), dask_call),
                ("a 128 MiB array", 3, lambda: pool.call(pool.workers[0], len, array), dask_array),
            ]
            for label, times, ours, theirs in cases:
                rounds = [(await seconds(ours, times), await seconds(theirs, times)) for _ in range(5)]
                a, b = map(median, zip(*rounds, strict=True))
                score(f"{label}, {a * 1e3:.2f} ms against Dask's {b * 1e3:.2f}", b / a, AtLeast(2), "x")

    print("to another process: encrypted, beside Dask's Client.run and scatter over TLS")
    options = {
        "dashboard_address": None,
        "host": "127.0.0.1",
        "silence_logs": logging.ERROR,
        "security": True,
    }
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        trio.run(run, client)


if __name__ == "__main__":
    main(__doc__, bursts, crowd, first_job, messages)
