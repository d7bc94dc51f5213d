"""N-Queens in plain Python, on every core: `python examples/queens.py 11 [POOL]`."""

import sys

from gridnet import steal


def solutions(n, queens=()):
    """The ways to fill the board below `queens`, the columns taken in the rows so far."""
    row = len(queens)
    if row == n:
        return 1
    attacked = {column + (row - above) * slope for above, column in enumerate(queens) for slope in (-1, 0, 1)}
    boards = [(*queens, column) for column in range(n) if column not in attacked]
    if n - row < 8:  # Too little is left to be worth sharing.
        return sum(solutions(n, board) for board in boards)
    return sum(steal.sync(*[steal.spawn(solutions, n, board) for board in boards]))


if __name__ == "__main__":
    print(steal.run(solutions, int(sys.argv[1]), pool=sys.argv[2] if len(sys.argv) > 2 else None))
