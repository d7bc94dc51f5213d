"""What a path is like: whether large packets pass, and how much it carries."""

from contextlib import suppress
from functools import partial

import trio

from gridnet.address import Address, Endpoint, Method
from gridnet.connect.factory import SocketFactory
from gridnet.connect.probes import (
    LARGEST_PACKET,
    MAX_PROBES,
    PROBE_FAILURES,
    VISIT_SECONDS,
    Way,
    climb_sizes,
    connect_afresh,
    packets_pass,
    probe_channel,
)
from gridnet.doctor.reports import LargePackets, Throughput
from gridnet.tasks import open_service_nursery
from gridnet.transport.channel import Channel
from gridnet.wire.members import PROBE_PORT
from gridnet.wire.probes import MAX_FILLER, Echo

_WINDOW = 256  # probes in flight: enough for a gigabit over 130 ms
_SLOWEST_SECONDS = 5


def way_to(factory: SocketFactory, name: str, endpoints: tuple[Endpoint, ...] = ()) -> Way:
    return partial(factory.connect, Address(name, PROBE_PORT, endpoints), timeout=VISIT_SECONDS)


def way_round_the_router(factory: SocketFactory) -> Way:
    """A relay from this node to itself, which tests the path to the router with no other node's help."""
    return partial(connect_afresh, factory.node, factory.name, [Method.RELAY])


async def probe_large_packets(way: Way, round_trip: float) -> LargePackets | None:
    """A stall counts only if it comes again on a new stream, right after smaller packets have passed."""
    with suppress(*PROBE_FAILURES):
        with probe_channel(await way()) as channel:
            if await packets_pass(channel, LARGEST_PACKET, round_trip):
                return LargePackets(ok=True)
        passed, lost = await climb_sizes(way, round_trip)
        if passed:
            return LargePackets(False, passed, lost) if lost else LargePackets(ok=True)
    return None


async def measure_throughput(way: Way, round_trip: float) -> Throughput:
    seconds = min(0.3 + 15 * round_trip, 2)  # TCP needs several round trips to get going
    return Throughput(
        to_node=await _rate(way, Echo(bytes(MAX_FILLER)), seconds),
        from_node=await _rate(way, Echo(answer_size=MAX_FILLER), seconds),
    )


async def _rate(way: Way, probe: Echo, seconds: float) -> float | None:
    window = trio.Semaphore(_WINDOW)
    arrivals: list[float] = []

    async def keep_asking(channel: Channel) -> None:
        with suppress(trio.BrokenResourceError):  # the receiving side finds out too
            for _ in range(MAX_PROBES - 1):
                await window.acquire()
                await channel.send(probe)

    with (
        suppress(*PROBE_FAILURES),
        trio.move_on_after(_SLOWEST_SECONDS),
        probe_channel(await way()) as channel,
    ):
        async with open_service_nursery() as nursery:
            started = trio.current_time()
            nursery.start_soon(keep_asking, channel)
            while len(arrivals) < MAX_PROBES - 1 and (not arrivals or arrivals[-1] < seconds):
                await channel.receive()
                arrivals.append(trio.current_time() - started)
                window.release()
    return len(arrivals) * MAX_FILLER / arrivals[-1] if arrivals else None
