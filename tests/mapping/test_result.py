import numpy
from distributed.protocol import deserialize, serialize

from gridnet.mapping.result import Result


def test_large_buffers_are_not_copied():
    array, blob = numpy.arange(100_000), bytes(100_000)
    header, frames = serialize(Result("f", 0, ([array, blob],)), context={"pickle-protocol": 4})
    assert any(frame is blob for frame in frames)
    arrived = deserialize(header, frames).open()
    assert numpy.shares_memory(arrived[0], array) and arrived[1] == blob
