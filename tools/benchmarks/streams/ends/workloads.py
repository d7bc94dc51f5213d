"""What is timed. Every byte that arrives is compared with what was sent.

A request is a count of eight bytes, which the server repeats. After 0 it echoes. After any other count it
takes that much of the pattern, and repeats the count once more.
"""

import itertools
import random
from functools import cache, partial
from statistics import median, quantiles
from time import perf_counter

PERIOD = 2**20
_PATTERN = random.Random(0).randbytes(PERIOD) * 2  # twice, so that any stretch of one period is in one piece
_COUNT_SIZE = 8
_held = []


class CorruptionError(Exception):
    pass


async def answer(stream):
    while request := await _receive(stream, _COUNT_SIZE):
        await stream.send_all(request)
        if count := int.from_bytes(request):
            await _take_pattern(stream, count)
            await stream.send_all(request)
        else:
            while data := await stream.receive_some():
                await stream.send_all(data)
            return


async def throughput(end, size, seconds, streams=1):
    """Megabytes a second, in the first burst that lasts long enough. The shorter ones before it warm up."""
    opened = await _open_many(end, streams)
    writes = 1
    while (took := await _burst(end, opened, size, writes)) < seconds * 0.7:
        writes = max(writes + 1, int(writes * min(10, seconds / took)))
    await _close(opened)
    return streams * writes * size / took / 1e6


async def round_trip(end, seconds, percentile=50):
    """Microseconds for 64 bytes there and back."""
    stream = await _open(end)
    await _echo(stream, bytes(_COUNT_SIZE))
    messages, times = itertools.cycle(_writes(64)), []
    deadline = perf_counter() + seconds
    while (began := perf_counter()) < deadline or len(times) < 10:
        await _echo(stream, next(messages))
        times.append(perf_counter() - began)
    await stream.aclose()
    return quantiles(times[len(times) // 10 :], n=100, method="inclusive")[percentile - 1] * 1e6


async def connect(end, seconds):
    """Microseconds from the call to the first echo."""
    times = []
    deadline = perf_counter() + seconds
    while ((began := perf_counter()) < deadline or len(times) < 4) and len(times) < 500:
        stream = await end.connect()
        await _echo(stream, bytes(_COUNT_SIZE))
        times.append(perf_counter() - began)
        await stream.aclose()
    return median(times[1:]) * 1e6


async def flood(end, seconds):
    stream = await _open(end)
    deadline = perf_counter() + seconds
    while perf_counter() < deadline:
        await _send_pattern(stream, 2**20, 512)
    await stream.aclose()


async def hold(end, streams, writes):
    """Open more streams, use them all at once, and leave them idle."""
    _held.extend(await _open_many(end, streams))
    await _burst(end, _held, 2**16, writes)


async def use_in_turn(end, streams, writes):
    """Open more streams, use one after another, and leave them idle."""
    for _ in range(streams):
        _held.append(await _open(end))
        await _send_pattern(_held[-1], 2**16, writes)


async def _open(end):
    stream = await end.connect()
    await _send_pattern(stream, 64, 1)  # a tunnel accepts before its far end is connected
    return stream


async def _open_many(end, count):
    """A few dozen at a time: all at once would overflow the listeners' queues."""
    opened = []

    async def open_one():
        opened.append(await _open(end))

    while missing := count - len(opened):
        await end.together([open_one] * min(missing, 40))
    return opened


async def _close(streams):
    for stream in streams:
        await stream.aclose()


async def _burst(end, streams, size, writes):
    await end.together([partial(_announce, stream, size * writes) for stream in streams])
    began = perf_counter()
    await end.together([partial(_pour, stream, size, writes) for stream in streams])
    return perf_counter() - began


async def _send_pattern(stream, size, writes):
    await _announce(stream, size * writes)
    await _pour(stream, size, writes)


async def _announce(stream, count):
    await _echo(stream, count.to_bytes(_COUNT_SIZE))


async def _pour(stream, size, writes):
    for data in itertools.islice(itertools.cycle(_writes(size)), writes):
        await stream.send_all(data)
    await _expect(stream, (size * writes).to_bytes(_COUNT_SIZE))


@cache
def _writes(size):
    """The pattern in pieces. `size` is a power of two."""
    whole = _PATTERN[:PERIOD] * max(1, size // PERIOD)
    return [whole[start : start + size] for start in range(0, len(whole), size)]


async def _take_pattern(stream, count):
    taken = 0
    while taken < count:
        data = await stream.receive_some()
        if not data:
            raise EOFError(f"the stream ended after {taken} of {count} bytes")
        pieces = (data,) if len(data) <= PERIOD else _periods(memoryview(data))
        for piece in pieces:
            if not _PATTERN.startswith(piece, taken % PERIOD):
                raise CorruptionError(f"wrong bytes after the first {taken}")
            taken += len(piece)
    if taken > count:
        raise CorruptionError(f"{taken} bytes arrived, of {count} sent")


def _periods(view):
    return (view[start : start + PERIOD] for start in range(0, len(view), PERIOD))


async def _echo(stream, message):
    await stream.send_all(message)
    await _expect(stream, message)


async def _expect(stream, message):
    if (received := await _receive(stream, len(message))) != message:
        raise CorruptionError(f"expected {message!r}, and got {received!r}")


async def _receive(stream, size):
    received = b""
    while len(received) < size and (data := await stream.receive_some()):
        received += data
    return received
