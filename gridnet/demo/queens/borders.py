"""The ways to place the queens of the board's four edges, one for each class of symmetric placements.

Turning or mirroring a board maps the solutions inside one border onto those inside another, so an eighth
of the borders is enough. Queens placed first also prune every row of the search from its start.
"""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.int64]


@functools.cache
def borders(n: int) -> Table:
    """Rows of (top queen's column, bottom's column, left queen's row, right's row, size of the class).

    A queen in a corner serves two edges. Checkpoints depend on the choice and order of these rows.
    """
    last = n - 1
    top, bottom, left, right = np.ix_(*[np.arange(n)] * 4)
    peaceful = np.ones((n,) * 4, dtype=bool)
    queens: list[tuple[Any, Any]] = [(0, top), (last, bottom), (left, 0), (right, last)]
    for (row, column), (other_row, other_column) in itertools.combinations(queens, 2):
        down, across = np.abs(row - other_row), np.abs(column - other_column)
        same = (down == 0) & (across == 0)
        peaceful &= same | ((down != 0) & (across != 0) & (down != across))

    edges = top, bottom, left, right = np.nonzero(peaceful)
    images = []
    for _ in range(4):
        top, bottom, left, right = last - left, last - right, bottom, top  # a quarter turn
        images += [(top, bottom, left, right), (left, right, top, bottom)]
    ranks = np.array([_rank(n, *image) for image in images])
    unchanged = ranks == _rank(n, *edges)
    chosen = ranks.min(axis=0) == _rank(n, *edges)
    table: Table = np.column_stack([*edges, 8 // unchanged.sum(axis=0)])[chosen]
    return table


def _rank(n: int, top: Table, bottom: Table, left: Table, right: Table) -> Table:
    """Orders a class. A top queen near the middle and a bottom one near a corner give the smallest search."""
    lean = np.abs(2 * top - n + 1) - np.abs(2 * bottom - n + 1)
    rank: Table = (((lean * n + top) * n + bottom) * n + left) * n + right
    return rank
