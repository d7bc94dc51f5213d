"""The service on port 0 of every node, which answers other members' probes, and the way to ask it."""

import socket
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import trio

from gridnet.address import Address, Method
from gridnet.connect.dialler import Dialler
from gridnet.connect.listener import Listener
from gridnet.connect.node import Node
from gridnet.errors import ProtocolError
from gridnet.logs import printable
from gridnet.transport import sockets
from gridnet.transport.attempts import reason_of
from gridnet.transport.channel import Channel
from gridnet.transport.stream import SocketStream, Stream
from gridnet.wire.members import PROBE_PORT, Hello
from gridnet.wire.probes import (
    MAX_PROBE_MESSAGE,
    Echo,
    Filler,
    Introduce,
    Introduction,
    Missed,
    Probe,
    ProbeAnswer,
    Visit,
    Visited,
)

MAX_PROBERS = 32
MAX_PROBES = 4096  # on one stream
STREAM_SECONDS = 20
VISIT_SECONDS = 5
LARGEST_PACKET = 9000
_HEADERS = 88  # of IPv4, TCP with timestamps, a record and a probe
PROBE_FAILURES = (OSError, EOFError, ProtocolError, trio.BrokenResourceError, trio.TooSlowError)
_PACKET_SIZES = (100, 576, 1200, 1280, 1360, 1400, 1440, 1480, 1500, 4000, LARGEST_PACKET)

# Each measurement opens a stream of its own, because it may leave that one clogged.
Way = Callable[[], Awaitable[Stream]]


async def serve_probes(node: Node, listener: Listener) -> None:
    probers = trio.Semaphore(MAX_PROBERS)

    async def serve(stream: Stream) -> None:
        with (
            probe_channel(stream, Probe) as channel,
            trio.move_on_after(STREAM_SECONDS),
            suppress(*PROBE_FAILURES, trio.ClosedResourceError),
        ):
            for _ in range(MAX_PROBES):
                await channel.send(await _answer(node, await channel.receive()))
        probers.release()

    with suppress(trio.ClosedResourceError):
        while True:
            stream = await listener.accept()
            try:
                probers.acquire_nowait()
            except trio.WouldBlock:
                stream.close(clean=False)
            else:
                node.nursery.start_soon(serve, stream)


@contextmanager
def probe_channel(stream: Stream, incoming: Any = ProbeAnswer) -> Iterator[Channel]:
    """Ends with a reset: filler that a poor path hasn't delivered must not keep either node from closing."""
    try:
        yield Channel(stream, incoming, limit=MAX_PROBE_MESSAGE)
    finally:
        if isinstance(stream, SocketStream):
            with suppress(trio.ClosedResourceError):
                sockets.reset(stream.detach().sock)
        stream.close(clean=False)


async def ask(channel: Channel, probe: Probe, expected: Any) -> Any:
    await channel.send(probe)
    if not isinstance(answer := await channel.receive(), expected):
        raise ProtocolError("the answer doesn't fit the probe")
    return answer


async def measure_round_trip(channel: Channel, pings: int = 3) -> float:
    samples = []
    for _ in range(pings):
        started = trio.current_time()
        await ask(channel, Echo(), Filler)
        samples.append(trio.current_time() - started)
    return min(samples)  # a busy host only ever adds to a sample


async def packets_pass(channel: Channel, size: int, round_trip: float) -> bool:
    """Whether what would fill an IP packet of `size` gets there and back. If not, the stream is clogged."""
    with trio.move_on_after(silence_limit(round_trip)):
        filler = max(0, size - _HEADERS)
        await ask(channel, Echo(bytes(filler), filler), Filler)
        return True
    return False


async def climb_sizes(way: Way, round_trip: float) -> tuple[int | None, int | None]:
    """Send ever larger packets on a new stream. Return the largest that passed, and the one that didn't."""
    passed = None
    with probe_channel(await way()) as channel:
        for size in _PACKET_SIZES:
            started = trio.current_time()
            if not await packets_pass(channel, size, round_trip):
                return passed, size
            # On a slow link, time grows with size. In a black hole, all is quick until nothing passes.
            passed, round_trip = size, max(round_trip, trio.current_time() - started)
    return passed, None


def silence_limit(round_trip: float) -> float:
    """How long a probe waits for anything: enough for a lost SYN to be sent again."""
    return 1.5 + 8 * round_trip


def ports_as_text(ports: range | None) -> str:
    return f"{ports[0]}-{ports[-1]}" if ports else ""


async def _answer(node: Node, probe: Probe) -> ProbeAnswer:
    match probe:
        case Echo():
            return Filler(bytes(probe.answer_size))
        case Introduce():
            host, attachment = printable(socket.gethostname(), 128), node.uplink.attachment
            round_trip = attachment.round_trip if attachment else None
            return Introduction(host, ports_as_text(node.settings.tcp_ports), round_trip)
        case Visit():
            return await _visit(node, probe.name)


async def connect_afresh(node: Node, name: str, methods: Sequence[Method]) -> Stream:
    """A dialler of its own remembers nothing, and leaves the memory of the node's program alone."""
    hello = Hello(node.name, name, None, PROBE_PORT)
    return await Dialler(node).connect(Address(name, PROBE_PORT), hello, methods, VISIT_SECONDS)


async def _visit(node: Node, name: str) -> Visited | Missed:
    started, way = trio.current_time(), partial(connect_afresh, node, name, node.settings.methods)
    try:
        stream = await way()
    except OSError as error:
        return Missed(reason_of(error))
    took = trio.current_time() - started
    with probe_channel(stream) as channel:
        round_trip = await measure_round_trip(channel)
        doubtful = not await packets_pass(channel, LARGEST_PACKET, round_trip)
    passed = lost = None
    if doubtful:
        with trio.move_on_at(started + STREAM_SECONDS - VISIT_SECONDS), suppress(*PROBE_FAILURES):
            passed, lost = await climb_sizes(way, round_trip)
    return Visited(stream.path.method, stream.path.routers, took, round_trip, not (passed and lost))
