"""Streams whose every byte both ends can check, since it follows from the header. Runs on the nodes."""

import random
import struct
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

import trio

import gridnet

PORTS = {"ordinary": 1, "resumable": 2}
HANG_SECONDS = 120  # for a transfer that takes three when nothing fails
_HEADER = struct.Struct("!QI")  # a seed and a size
_CHUNKS = 30


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    failures: list = field(default_factory=list)
    slowest: float = 0

    def add(self, other):
        self.counts += other.counts
        self.failures += other.failures
        self.slowest = max(self.slowest, other.slowest)

    def fail(self, what, detail):
        self.counts[what] += 1
        self.failures.append(f"{datetime.now():%T} {what}: {detail}")


class DamageError(Exception):
    """The stream gave something other than what was sent, and no error."""


async def expect(stream, payload):
    """Read to the end of the stream."""
    position = 0
    async for chunk in stream:
        if chunk != payload[position : position + len(chunk)]:
            raise DamageError("corrupt")
        position += len(chunk)
    if position < len(payload):
        raise DamageError("silently truncated")


async def _exchange(stream, seed, size, *, dialled):
    """Both directions at once, spread over enough time for faults to fall in the middle."""
    dice = random.Random(seed)
    payloads, pause = [dice.randbytes(size), dice.randbytes(size)], dice.uniform(0, 0.1)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(expect, stream, payloads[not dialled])
        step = size // _CHUNKS + 1
        for start in range(0, size, step):
            await stream.send_all(payloads[dialled][start : start + step])
            await trio.sleep(pause)
        await stream.send_eof()
    return size


async def _lead(stream, dice):
    seed, size = dice.getrandbits(64), int(10 ** dice.uniform(2, 6.7))
    await stream.send_all(_HEADER.pack(seed, size))
    return await _exchange(stream, seed, size, dialled=True)


async def _follow(stream):
    header = b""
    while len(header) < _HEADER.size:
        if not (chunk := await stream.receive_some(_HEADER.size - len(header))):
            raise DamageError("silently truncated")
        header += chunk
    return await _exchange(stream, *_HEADER.unpack(header), dialled=False)


class Talker:
    """One node's part. Each stream is counted at both its ends."""

    def __init__(self, factory):
        self.tally = Tally()
        self._factory = factory
        self._stopping = False
        self._running = 0

    async def listen(self):
        for kind, port in PORTS.items():
            serve = partial(self._judge, kind, "accepted", _follow)
            self._factory.node.nursery.start_soon(
                trio.serve_listeners, serve, [await self._factory.listen(port)]
            )

    async def start(self, peers, seed):
        for number, kind in enumerate(2 * list(PORTS)):
            dice = random.Random(f"{seed} {self._factory.name} {number}")
            self._factory.node.nursery.start_soon(self._keep_dialling, kind, peers, dice)

    async def finish(self):
        self._stopping = True
        while self._running:
            await trio.sleep(0.05)
        return self.tally

    async def _keep_dialling(self, kind, peers, dice):
        self._running += 1
        while not self._stopping:
            peer = dice.choice(peers)
            try:
                with trio.fail_after(HANG_SECONDS):
                    stream = await self._factory.connect(peer, PORTS[kind], resume=kind == "resumable")
            except gridnet.ConnectError:
                self.tally.counts["connects that raised"] += 1
                await trio.sleep(0.2)
            except trio.TooSlowError:
                self.tally.fail("hung", f"{self._factory.name} connecting to {peer}")
            else:
                self.tally.counts[str(stream.path.method)] += 1
                await self._judge(kind, "dialled", partial(_lead, dice=dice), stream)
        self._running -= 1

    async def _judge(self, kind, role, transfer, stream):
        tally, started = self.tally, trio.current_time()
        which = f"{kind} stream that {self._factory.name} {role} at {datetime.now():%T.%f}, "
        which += f"with {stream.peer} by {stream.path.method}"
        self._running += 1
        tally.counts[f"{kind} {role}"] += 1
        try:
            with trio.fail_after(HANG_SECONDS):
                size = await transfer(stream)
                await stream.aclose()
            tally.counts.update({"bytes": size, f"{kind} {role} complete": 1})
        except* DamageError as group:
            tally.fail(str(group.exceptions[0]), which)
        except* trio.TooSlowError:
            tally.fail("hung", which)
        except* trio.BrokenResourceError as group:
            if kind == "resumable":
                tally.fail("resumable broken", f"{which}: {group.exceptions[0]}")
        stream.close(clean=False)
        tally.slowest = max(tally.slowest, trio.current_time() - started)
        self._running -= 1


async def talker(factory, step, *arguments):
    """For `NodeProcess.do`: take one step of this node's `Talker`."""
    if not hasattr(factory, "talker"):
        factory.talker = Talker(factory)
    return await step(factory.talker, *arguments)
