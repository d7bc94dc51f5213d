"""Counts the few solutions that a rotation leaves unchanged, from which the unique count follows."""

import numpy as np

from gridnet.demo.queens.jit import compiled


def count_symmetric(n: int) -> int:
    """The sum, over the seven symmetries other than the identity, of the solutions that each preserves.

    By Burnside's lemma, that plus all solutions is eight times the unique ones. No reflection preserves
    a solution on more than one square: it would pair queens on one row, column or diagonal.
    """
    return 7 if n == 1 else _count_unchanged(n, 2) + 2 * _count_unchanged(n, 1)


@compiled
def _count_unchanged(n: int, quarter_turns: int) -> int:
    """Fills the highest empty row with a queen and all its images under the rotation, depth first."""
    last, everything = n - 1, (1 << n) - 1
    taken = np.zeros((n + 1, 4), np.int64)  # by depth: rows, columns, rising and falling diagonals
    next_column = np.zeros(n + 1, np.int64)
    if n % 2:  # Images come in pairs, so the odd queen out is in the centre.
        taken[0, 0] = taken[0, 1] = 1 << n // 2
        taken[0, 2] = taken[0, 3] = 1 << last
    found = depth = 0
    while depth >= 0:
        rows, columns, rising, falling = taken[depth, 0], taken[depth, 1], taken[depth, 2], taken[depth, 3]
        found += rows == everything
        row, column = 0, next_column[depth]
        while rows >> row & 1:
            row += 1
        attacked = columns | rising >> row | falling >> last - row if row < n else everything
        while column < n and attacked >> column & 1:
            column += 1
        if column == n:
            depth -= 1
            continue
        next_column[depth] = column + 1
        clashes = 0
        for _ in range(4 // quarter_turns):
            up, down = row + column, last - row + column
            clashes |= (rows >> row | columns >> column | rising >> up | falling >> down) & 1
            rows, columns = rows | 1 << row, columns | 1 << column
            rising, falling = rising | 1 << up, falling | 1 << down
            for _ in range(quarter_turns):
                row, column = column, last - row
        if not clashes:
            depth += 1
            taken[depth, 0], taken[depth, 1], taken[depth, 2], taken[depth, 3] = (
                rows,
                columns,
                rising,
                falling,
            )
            next_column[depth] = 0
    return found
