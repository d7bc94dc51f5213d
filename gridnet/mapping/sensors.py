"""What runs on the workers, and at home, to measure them and their links."""

import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from distributed import WorkerPlugin

from gridnet.engine.servers import as_frame
from gridnet.mapping.task import task
from gridnet.pool import loads

LARGEST_PROBE = 16 * 2**20
CLEAR = 0.04  # seconds by which a probe must outlast a round trip
_NOISE = os.urandom(2**16)  # or a compressing tunnel would flatter the link


@task(cost=0.02)
def arithmetic() -> None:
    """The usual benchmark. Speed 1 is about one core of a server from the early 2020s."""
    total = 0
    for number in range(400_000):
        total += number * number % 7


def time_benchmark(pickled: bytes) -> float:
    """By the wall clock, so that other people's programs count. The first call may be importing."""
    benchmark, seconds = loads(pickled), []
    for _ in range(3):
        started = time.perf_counter()
        benchmark()
        seconds.append(time.perf_counter() - started)
    return max(sorted(seconds)[1], 1e-9)


def probe(size: int) -> object:
    """A handler of the scheduler and of each worker."""
    return as_frame(_NOISE * (size // len(_NOISE)))


async def sense_link(rpc: Callable[[str], Any], source: str) -> tuple[float, float]:
    """The latency and bandwidth from `source` to here."""

    async def fetch(size: int) -> float:
        started = time.perf_counter()
        await rpc(source).probe(size=size)
        return time.perf_counter() - started

    round_trip = min([await fetch(0) for _ in range(3)])  # the first one connects
    size = len(_NOISE)
    # Until TCP's window has opened, a transfer's time is round trips and says nothing of bandwidth.
    while (extra := await fetch(size) - round_trip) < max(CLEAR, 2 * round_trip) and size < LARGEST_PROBE:
        size *= 4
    extra = min(extra, await fetch(size) - round_trip)
    return round_trip / 2, size / max(extra, 1e-4)


class Sensors(WorkerPlugin):
    def setup(self, worker: Any) -> None:
        async def sense(source: str) -> tuple[float, float]:
            return await sense_link(worker.rpc, source)

        worker.handlers.update(probe=probe, sense_link=sense)


@asynccontextmanager
async def open_sensors() -> AsyncIterator[Sensors]:
    yield Sensors()
