"""Telling a slow path from one that loses large packets, on a clock that jumps."""

import math

import pytest
import trio

from gridnet.doctor.measurements import probe_large_packets
from gridnet.doctor.reports import LargePackets
from gridnet.transport.channel import frame
from gridnet.wire.probes import Filler


class SlowPath:
    """Answers each probe after the time that 64 kbit/s takes, unless it is too large."""

    def __init__(self, largest):
        self.largest = largest

    async def send_all(self, data):
        await trio.sleep(2 * len(data) / 8000 if len(data) < self.largest else math.inf)

    async def receive_some(self):
        return frame(Filler(b""))

    def close(self, *, clean):
        pass


@pytest.mark.parametrize(
    ("largest", "expected"), [(math.inf, LargePackets(True)), (1340, LargePackets(False, 1400, 1440))]
)
async def test_a_slow_path(autojump_clock, largest, expected):
    async def way():
        return SlowPath(largest)

    assert await probe_large_packets(way, 0.001) == expected
