import random

import pytest

from gridnet.demo.queens import QueensError
from gridnet.demo.queens.checkpoint import Checkpoint
from gridnet.demo.queens.search import load, parts
from tests.demo.queens.published import SOLUTIONS


def test_parts_count_once_in_any_order(tmp_path):
    checkpoint, choices, seen = Checkpoint.empty(16), random.Random(2), set()
    for part in choices.choices(range(parts(16)), k=1500):
        checkpoint.add(part, part + 1)
        seen.add(part)
        assert checkpoint.solutions == sum(seen) + len(seen)
        assert [part for each in checkpoint.remaining() for part in each] == sorted(
            set(range(parts(16))) - seen
        )
    checkpoint.save(tmp_path / "file")
    assert Checkpoint.load(tmp_path / "file", 16) == checkpoint


GOOD = '{"format":"gridnet-nqueens","version":1,"n":15,"solutions":671448,"finished":[[0,7],[20,31]]}'


def test_a_version_1_file_resumes_to_the_right_count(tmp_path):
    (tmp_path / "file").write_text("\ufeff" + GOOD + "\r\n", encoding="utf-8")
    checkpoint = Checkpoint.load(tmp_path / "file", 15)
    rest = sum(load(15)(part) for each in checkpoint.remaining() for part in each)
    assert checkpoint.solutions + rest == SOLUTIONS[15]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not an N-Queens checkpoint"),
        ("[1]", "not an N-Queens checkpoint"),
        (GOOD[:-9], "not an N-Queens checkpoint"),
        (GOOD.replace("gridnet-nqueens", "other"), "not an N-Queens checkpoint"),
        (GOOD.replace('"version":1', '"version":2'), "upgrade gridnet"),
        (GOOD.replace('"n":15', '"n":16'), "of N=16, not of N=15"),
        (GOOD.replace("[20,", "[5,"), "damaged"),
        (GOOD.replace("31]", "3100]"), "damaged"),
    ],
)
def test_an_unusable_file_is_explained(tmp_path, text, message):
    (tmp_path / "file").write_text(text)
    with pytest.raises(QueensError, match=message):
        Checkpoint.load(tmp_path / "file", 15)
