"""The search as jobs. It is cut into numbered parts, and a job halves a range of them.

numpy and numba are imported where they are used: the caller of a run needs neither.
"""

import functools
from collections.abc import Callable

from gridnet import steal
from gridnet.demo.queens.errors import QueensError

LARGEST = 27


def parts(n: int) -> int:
    """Grows more slowly than the work: a part takes a millisecond at N=17, and about a minute at N=27."""
    return int(512 * 3 ** (n - 17)) if n > 11 else 1


@functools.cache
def load(n: int) -> Callable[[int], int]:
    """Compiles or loads the kernel, and gives the function that counts the solutions in one part."""
    try:
        from gridnet.demo.queens.borders import borders
        from gridnet.demo.queens.kernel import count_pieces
        from gridnet.demo.queens.symmetric import count_symmetric
    except ModuleNotFoundError as error:
        remedy = 'run `pip install ".[demo]"` in a clone of gridnet'
        raise QueensError(f"N-Queens needs {error.name}: {remedy}") from None
    table, depth = borders(n), max(0, n - 19)
    pieces, total = len(table) * (n - 2) ** depth, parts(n)
    count_pieces(n, table, depth, 0, 0)
    count_symmetric(2)
    return lambda part: count_pieces(n, table, depth, part * pieces // total, (part + 1) * pieces // total)


def search(n: int, ranges: list[range]) -> tuple[int, int]:
    """The solutions in these ranges of parts, and `count_symmetric(n)`."""
    jobs = [steal.spawn(_count, n, each.start, each.stop) for each in ranges]
    symmetric = steal.spawn(_count_symmetric, n).result()
    return sum(steal.sync(*jobs)), symmetric


def _count_symmetric(n: int) -> int:
    from gridnet.demo.queens.symmetric import count_symmetric

    return count_symmetric(n)


def _count(n: int, start: int, stop: int) -> int:
    if stop - start == 1:
        solutions = load(n)(start)
        steal.report((start, solutions))
        return solutions
    middle = (start + stop) // 2
    lower, upper = steal.spawn(_count, n, start, middle), steal.spawn(_count, n, middle, stop)
    return lower.result() + upper.result()
