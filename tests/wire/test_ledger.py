"""Two ledgers, joined by carriers that break at any byte."""

from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from gridnet.wire import ledger

steps = st.tuples(st.sampled_from(["write", "carry", "read", "break"]), st.booleans(), st.integers(1, 60))


class End:
    def __init__(self):
        self.ledger = ledger.Ledger()
        self.written = self.received = self.in_flight = b""

    def write(self, size):
        data = bytes((len(self.written) + n) % 251 for n in range(min(size, self.ledger.room)))
        self.written += data
        if data:
            self.ledger.write(data)

    def carry(self, other, size):
        self.in_flight += self.ledger.next_frames()
        other.ledger.feed(self.in_flight[:size])
        self.in_flight = self.in_flight[size:]

    def read(self, size):
        self.received += self.ledger.read(size)


@mock.patch.multiple(ledger, WINDOW=100, _ACKNOWLEDGE_EVERY=12)
@given(st.lists(steps, max_size=60))
def test_no_byte_is_lost_or_repeated(steps):
    ends = End(), End()
    for action, side, size in steps:
        end, other = ends[side], ends[not side]
        if action == "break":
            for each in ends:
                each.in_flight = b""
                each.ledger.rewind()
        elif action == "carry":
            end.carry(other, size)
        else:
            getattr(end, action)(size)
        assert other.written.startswith(end.received)
        assert len(other.written) - len(end.received) <= ledger.WINDOW
    for _ in range(100):
        for end, other in ends, ends[::-1]:
            end.ledger.ending = True
            end.carry(other, 10_000)
            other.read(10_000)
    for end, other in ends, ends[::-1]:
        assert end.received == other.written and end.ledger.ended and end.ledger.delivered
