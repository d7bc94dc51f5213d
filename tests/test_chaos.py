"""A short chaos run, and proof that its checks can fail."""

import pytest
import trio.testing

from tools.chaos.faults import KINDS
from tools.chaos.run import run
from tools.chaos.traffic import DamageError, expect


@pytest.mark.timeout(600)
def test_nothing_is_damaged_lost_or_miscounted(lab, home):
    result = run(lab, home, seed=7, faults=30, queens=14, failovers=1)
    counts = result.tally.counts
    assert result.tally.failures == []
    assert result.faults.keys() == KINDS.keys()
    assert counts["resumable dialled"] == counts["resumable accepted complete"] > 0
    assert counts["ordinary dialled complete"] and counts["counts"] > 1


@pytest.mark.parametrize(
    ("arriving", "verdict"), [(b"abd", "corrupt"), (b"abcd", "corrupt"), (b"ab", "silently truncated")]
)
async def test_damage_is_noticed(arriving, verdict):
    sender, receiver = trio.testing.memory_stream_one_way_pair()
    await sender.send_all(arriving)
    await sender.aclose()
    with pytest.raises(DamageError, match=verdict):
        await expect(receiver, b"abc")
