import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.engine.grid import PATIENCE

EXAMPLE = Path(__file__).parents[2] / "examples/best_move.py"

pytestmark = pytest.mark.skipif(
    not shutil.which("stockfish", path=f"{os.environ['PATH']}:/usr/games") and not os.environ.get("CI"),
    reason="stockfish is not installed",
)


@pytest.mark.parametrize(
    ("fen", "verdict"),
    [
        ("kbK5/pp6/1P6/8/8/8/8/R7 w - - 0 1", "mate in 2  1. Ra6"),  # Morphy's problem
        ("rnbqkbnr/pppp1ppp/8/4p3/6P1/5P2/PPPPP2P/RNBQKBNR b KQkq - 0 2", "mate in 1  2...Qh4#"),
    ],
    ids=["morphy", "fools-mate"],
)
def test_it_finds_the_mate(fen, verdict):
    printed = subprocess.check_output(
        [sys.executable, EXAMPLE, fen, "--depth=12"], text=True, timeout=PATIENCE
    )
    assert printed.replace(" ", "").startswith(verdict.replace(" ", ""))
