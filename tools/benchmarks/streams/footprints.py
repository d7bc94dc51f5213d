"""What idle streams and nodes cost. Each figure needs new processes, and so a rig of its own."""

import fcntl
import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import trio

import gridnet
from tools.benchmarks.streams.rig import UNPRIVILEGED, open_rig
from tools.benchmarks.streams.routes import ROUTES

STREAMS = 5000
NODES = 1000


def stream_memory(route):
    """KiB of resident memory that one more used, idle stream costs the end where it costs more."""
    with open_rig() as rig:
        ends = ROUTES[route].make(rig)
        ends.driver.ask("use_in_turn", streams=10, writes=4)
        before = [_resident(end) for end in ends]
        ends.driver.ask("use_in_turn", streams=STREAMS, writes=4)
        return max(_resident(end) - had for end, had in zip(ends, before, strict=True)) / STREAMS / 1024


def router_memory(route):
    """The most megabytes that a router holds, its pipes counted as full, while all its streams are busy."""
    with open_rig() as rig:
        rig.router_prefix = UNPRIVILEGED
        ROUTES[route].make(rig).driver.ask("hold", streams=STREAMS, writes=4)
        router = rig.router(1)
        peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{router.pid}/status").read_text())[1]
        return (int(peak) * 1024 + _pipe_capacity(router)) / 1e6


def idle_router(route, seconds=30):
    """The percentage of a core that a router spends on idle nodes."""
    with open_rig() as rig:
        nodes = rig.start(rig.near, "nodes", [sys.executable, "-m", __name__], rig.grid())
        nodes.line()
        time.sleep(2)
        router = psutil.Process(rig.router(1).pid)
        links, used = router.num_fds(), sum(router.cpu_times()[:2])
        time.sleep(seconds)
        if not router.num_fds() >= links > NODES:
            raise RuntimeError("the nodes did not stay attached")
        return (sum(router.cpu_times()[:2]) - used) / seconds * 100


def _resident(process):
    return psutil.Process(process.pid).memory_info().rss


def _pipe_capacity(process):
    """While it has relays a router keeps its pipes, so it has as many as it ever had."""
    capacities = {}
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if (pipe := str(link.readlink())).startswith("pipe:"):
                descriptor = os.open(link, os.O_RDONLY | os.O_NONBLOCK)
                capacities[pipe] = fcntl.fcntl(descriptor, fcntl.F_GETPIPE_SZ)
                os.close(descriptor)
    return sum(capacities.values())


async def _be_idle_nodes():
    async def node(task_status):
        async with gridnet.open_factory():
            task_status.started()
            await trio.sleep_forever()

    async with trio.open_nursery() as nursery:
        for _ in range(NODES):
            await nursery.start(node)
        print("attached", flush=True)


if __name__ == "__main__":
    trio.run(_be_idle_nodes)
