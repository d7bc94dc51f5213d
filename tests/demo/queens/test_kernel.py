import os
import platform
import random
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import gridnet
from gridnet.demo.queens import vector
from gridnet.demo.queens.borders import borders
from gridnet.demo.queens.kernel import count_pieces
from gridnet.demo.queens.search import LARGEST, load, parts
from gridnet.demo.queens.symmetric import count_symmetric
from tests.demo.queens.published import SOLUTIONS, UNIQUE


@pytest.mark.parametrize("n", range(1, 19))
def test_counts_match_the_published_ones(n):
    solutions = sum(map(load(n), range(parts(n))))
    assert (solutions, (solutions + count_symmetric(n)) / 8) == (SOLUTIONS[n], UNIQUE[n])


@pytest.mark.parametrize("n", [19, 20])
def test_symmetric_solutions_of_larger_boards(n):
    assert count_symmetric(n) == 8 * UNIQUE[n] - SOLUTIONS[n]


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_finer_pieces_add_up_to_the_same(depth):
    table = borders(11)
    assert count_pieces(11, table, depth, 0, len(table) * 9**depth) == SOLUTIONS[11]


def safe_columns(n, queens, row):
    return [
        c for c in range(n) if all(c != column and abs(c - column) != abs(row - r) for r, column in queens)
    ]


def complete(n, queens, rows):
    if not rows:
        return 1
    return sum(complete(n, [*queens, (rows[0], c)], rows[1:]) for c in safe_columns(n, queens, rows[0]))


def test_pieces_of_the_largest_board_match_a_plain_search():
    n, depth, choices, found = LARGEST, 9, random.Random(5), []
    table = borders(n)
    while len(found) < 6:
        number = choices.randrange(len(table))
        top, bottom, left, right, weight = map(int, table[number])
        queens = [(0, top), (n - 1, bottom), (left, 0), (right, n - 1)]
        rows = [row for row in range(1, n - 1) if row not in (left, right)]
        piece = number * (n - 2) ** depth
        for level, row in enumerate(rows[:depth]):
            queens.append((row, choices.choice(safe_columns(n, queens, row))))
            piece += (queens[-1][1] - 1) * (n - 2) ** level
        found.append(count_pieces(n, table, depth, piece, piece + 1))
        assert found[-1] == weight * complete(n, queens, rows[depth:])
    assert any(found)


def test_the_kernel_lets_other_threads_run():
    table, ticks = borders(17), 0
    load(17)
    counter = threading.Thread(target=count_pieces, args=(17, table, 0, 0, len(table)))
    counter.start()
    while counter.is_alive():
        counter.join(0.001)
        ticks += 1
    assert ticks > 10


PROBE = """
from gridnet.demo.queens import kernel, search, vector
counts = [sum(map(search.load(n), range(search.parts(n)))) for n in range(1, 15)]
print(vector.LANES, len(kernel.count_pieces.stats.cache_hits), *counts)
"""


def probe(cwd=None, **environment):
    output = subprocess.check_output(
        [sys.executable, "-c", PROBE], env={**os.environ, **environment}, cwd=cwd
    )
    lanes, cache_hits, *counts = map(int, output.split())
    assert counts == [SOLUTIONS[n] for n in range(1, 15)]
    return lanes, cache_hits


def test_processors_without_vector_instructions(tmp_path):
    assert probe(NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path)) == (1, 0)


@pytest.mark.skipif(vector.LANES < 8, reason=f"this {platform.machine()} processor has no AVX2")
def test_processors_with_avx2_only(tmp_path):
    assert probe(NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES="+avx2", NUMBA_CACHE_DIR=str(tmp_path)) == (8, 0)


def test_a_read_only_install_caches_in_the_users_folder_or_does_without(tmp_path):
    shutil.copytree(
        Path(gridnet.__file__).parent, tmp_path / "gridnet", ignore=shutil.ignore_patterns("__pycache__")
    )
    blocked = tmp_path / "gridnet/demo/queens/__pycache__"
    blocked.touch()  # A file in the folder's place stops root too, which permissions would not.
    assert [probe(tmp_path, XDG_CACHE_HOME=str(tmp_path / "cache"))[1] for _ in range(2)] == [0, 1]
    assert probe(tmp_path, XDG_CACHE_HOME=str(blocked))[1] == 0
