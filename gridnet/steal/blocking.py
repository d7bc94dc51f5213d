"""Starting a run from an ordinary script or notebook."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import trio

from gridnet.steal.errors import StealError
from gridnet.steal.master import Outcome, compute
from gridnet.steal.scheduler import current

T = TypeVar("T")


def run(
    function: Callable[..., T],
    /,
    *args: object,
    pool: str | None = None,
    workers: int | None = None,
    **options: Any,
) -> T:
    """Returns `function(*args)`, computed by workers that steal what it spawns.

    Without `pool`, it starts `workers` processes on this machine, one per core by default. With it, it
    uses that pool's workers, plus `workers` local ones. The other options are those of `compute`.
    """
    return measure(function, *args, pool=pool, workers=workers, **options).value


def measure(
    function: Callable[..., T],
    /,
    *args: object,
    pool: str | None = None,
    workers: int | None = None,
    **options: Any,
) -> Outcome[T]:
    """Like `run`, but gives the run's statistics along with its value."""
    from gridnet.local import open_pool  # Workers import this module too, and need no router's code.

    if hasattr(current, "stack"):
        raise StealError("a job cannot start a run of its own: use spawn()")
    if trio.lowlevel.in_trio_run():
        raise StealError("this would block trio's loop: use `await steal.compute(pool, ...)`")
    if unknown := sorted(options.keys() - inspect.signature(compute).parameters.keys()):
        raise StealError(
            f"a run has no option {unknown[0]!r}: bind your function's keywords with functools.partial"
        )
    if pool is None and workers == 0:
        raise StealError("a run without a pool needs at least one worker")

    async def main() -> Outcome[T]:
        async with open_pool(pool, workers=workers) as members:
            return await compute(members, function, *args, **options)

    return trio.run(main)
