from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gridnet.errors import GridnetError, ProtocolError
from gridnet.wire.codec import decode
from gridnet.wire.control import FromNode
from tests.parsers import PARSERS


@st.composite
def damaged(draw, samples):
    data = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data = data[:start] + draw(st.binary(max_size=4)) + data[start + draw(st.integers(0, 4)) :]
    return data


@pytest.mark.parametrize("name", PARSERS)
def test_samples_are_accepted(name):
    parse, samples = PARSERS[name]
    assert all(parse(sample) for sample in samples)


@pytest.mark.parametrize("name", PARSERS)
@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_bad_input_raises_only_our_own_errors(name, data):
    parse, samples = PARSERS[name]
    with suppress(GridnetError):
        parse(data.draw(damaged(samples) | st.binary(max_size=200)))


def test_deep_nesting_in_a_field_from_a_later_version_is_refused():
    ping_with_one_more_field = b"\x92\xa4Ping"
    assert decode(ping_with_one_more_field + b"\x91\x91\x00", FromNode)
    with pytest.raises(ProtocolError):
        decode(ping_with_one_more_field + b"\x91" * 100_000 + b"\x00", FromNode)
