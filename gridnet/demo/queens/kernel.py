"""Counts the solutions in a range of pieces of the search.

A piece is a border together with a column for each of the first `depth` rows inside it. Pieces are
numbered, so that a job, the progress made and a checkpoint are all just ranges of integers. A piece whose
queens attack each other holds no solutions and costs next to nothing.
"""

import numpy as np
from numpy.typing import NDArray

from gridnet.demo.queens.borders import Table
from gridnet.demo.queens.jit import compiled
from gridnet.demo.queens.vector import BATCH, FIELD, LANES, advance

_LEVEL = 4 * FIELD


@compiled
def count_pieces(n: int, borders: Table, depth: int, start: int, stop: int) -> int:
    """The solutions in pieces `start` to `stop`, each counted once for every border in its class."""
    boards = np.empty((n + 1) * _LEVEL, np.uint32)
    sizes = np.empty(n + 1, np.int64)
    rows = np.empty(n + 1, np.int64)
    allowed = np.empty(n + 1, np.int64)
    per_border = 1
    for _ in range(depth):
        per_border *= n - 2
    solutions = 0
    for piece in range(start, stop):
        border = borders[piece // per_border]
        levels = _open_rows(n, border, rows, allowed)
        choices = piece % per_border
        for level in range(depth):
            allowed[level] &= 2 << choices % (n - 2)
            choices //= n - 2
        solutions += border[4] * _search(levels, rows, allowed, boards, sizes)
    return solutions


@compiled
def _open_rows(n: int, border: Table, rows: Table, allowed: Table) -> int:
    """Lists the rows that `border` leaves empty, with the columns it leaves safe; returns how many."""
    last, levels = n - 1, 0
    queens = ((0, border[0]), (last, border[1]), (border[2], 0), (border[3], last))
    for row in range(1, last):
        if row != border[2] and row != border[3]:
            attacked = 0
            for queen_row, column in queens:
                bit, distance = 1 << column, abs(row - queen_row)
                attacked |= bit | bit << distance | bit >> distance
            rows[levels], allowed[levels] = row, ~attacked & (1 << n) - 1
            levels += 1
    return levels


@compiled
def _search(levels: int, rows: Table, allowed: Table, boards: NDArray[np.uint32], sizes: Table) -> int:
    """The ways to put a queen in each of `rows`: depth first, but a batch of boards at a time.

    Each level has a stack of boards. A level is advanced when it holds a full batch, or when it is the
    highest that holds anything.
    """
    if levels == 0 or allowed[0] == 0:
        return int(levels == 0)
    for level in range(levels):
        sizes[level] = 0
    boards[0] = boards[FIELD] = boards[2 * FIELD] = 0
    boards[3 * FIELD], sizes[0] = allowed[0], 1
    solutions = level = highest = 0
    while highest < levels:
        if level == levels - 1:  # One column is left, so a board that has any to try is a solution.
            solutions += sizes[level]
            sizes[level] = 0
        else:
            base, below = level * _LEVEL, (level + 1) * _LEVEL
            stop = base + sizes[level]
            parents_end, children_end = max(base, stop - BATCH), below + sizes[level + 1]
            gap, columns = rows[level + 1] - rows[level], allowed[level + 1]
            for start in range(parents_end, stop, LANES):
                parents_end, children_end = advance(
                    boards, start, stop, parents_end, children_end, gap, columns
                )
            sizes[level], sizes[level + 1] = parents_end - base, children_end - below
            if sizes[level + 1] >= BATCH:
                level += 1
                continue
        while level > highest and sizes[level] < BATCH:
            level -= 1
        if sizes[level] == 0:
            level = highest = highest + 1
    return solutions
