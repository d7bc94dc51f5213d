import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridnet.errors import ProtocolError
from gridnet.pool import limits
from gridnet.pool.letters import Decoder, Letter
from gridnet.pool.shipping import LARGE, lend

sizes = st.lists(st.sampled_from([0, 1, LARGE - 1, LARGE, LARGE + 1]), max_size=3)


@given(
    st.lists(st.tuples(st.text(max_size=5), sizes), max_size=4), st.integers(1, 50), st.integers(1, 99_999)
)
def test_letters_survive_any_chunking(wanted, first, chunk):
    stream = b"".join(
        part
        for tag, sizes in wanted
        for part in Letter(tag, lend([pickle.PickleBuffer(bytearray(size)) for size in sizes])).encode(7)
    )
    decoder = Decoder()
    chunk = max(chunk, len(stream) // 500)
    chunks = [stream[:first], *(stream[at : at + chunk] for at in range(first, len(stream), chunk))]
    got = [each for data in chunks for each in decoder.feed(data)]
    assert [(letter.tag, list(map(len, letter.content.unpack()))) for letter, _ in got] == wanted
    assert all(acknowledged == 7 for _, acknowledged in got)


def test_an_absurd_size_is_refused_before_memory_is_taken():
    header = Letter("", lend(None)).encode(0)[0]
    with pytest.raises(ProtocolError, match="too large"):
        list(Decoder().feed(header[:-8] + limits.MESSAGE_BYTES.to_bytes(8)))
    with pytest.raises(ProtocolError, match="too many"):
        list(Decoder().feed(b"\xff" * 64))
