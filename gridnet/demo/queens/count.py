"""A whole count: the run, its progress and its checkpoint."""

import functools
from collections.abc import Callable
from pathlib import Path

import msgspec
import trio

from gridnet import steal
from gridnet.demo.queens.checkpoint import Checkpoint
from gridnet.demo.queens.errors import QueensError
from gridnet.demo.queens.search import LARGEST, load, search
from gridnet.pool import Pool
from gridnet.tasks import open_service_nursery

_SHOW_EVERY, _SAVE_EVERY = 0.1, 1.0


class Count(steal.Statistics):
    """The answer, with the statistics of the run. `seconds` is the search, without start-up."""

    n: int
    solutions: int
    unique: int
    """Solutions that differ other than by rotation and reflection."""
    resumed_at: float
    """The fraction of the search that came from a checkpoint."""


def starting_point(n: int, checkpoint: Path | None) -> Checkpoint:
    """Raises `QueensError` for an impossible `n` or an unusable checkpoint."""
    if not 1 <= n <= LARGEST:
        raise QueensError(f"the board's size must be from 1 to {LARGEST}, not {n}")
    return Checkpoint.load(checkpoint, n) if checkpoint else Checkpoint.empty(n)


async def count_queens(
    pool: Pool,
    n: int,
    *,
    on_progress: Callable[[float], object] | None = None,
    checkpoint: Path | None = None,
) -> Count:
    """Counts on the workers of `pool`, once those present have loaded the kernel.

    on_progress: called several times a second with the fraction done, and with 1 at the end.
    checkpoint: a file to resume from, if it exists. It is written every second and when the count is
        cut short, and removed when the count is complete.
    """
    progress = starting_point(n, checkpoint)
    resumed_at, earlier = progress.fraction, progress.solutions
    try:
        async with open_service_nursery() as nursery:
            if on_progress:
                nursery.start_soon(_show, progress, on_progress)
            if checkpoint:
                nursery.start_soon(_keep_saving, progress, checkpoint)
            outcome = await steal.compute(
                pool,
                search,
                n,
                progress.remaining(),
                prepare=functools.partial(load, n),
                on_report=lambda report: progress.add(*report),
            )
    except BaseException:
        if checkpoint and progress.fraction > resumed_at:
            progress.save(checkpoint)
        raise
    if checkpoint and checkpoint.exists():
        checkpoint.unlink()
    if on_progress:
        on_progress(1.0)
    found, symmetric = outcome.value
    solutions = earlier + found
    statistics = msgspec.structs.asdict(outcome.statistics)
    return Count(
        **statistics, n=n, solutions=solutions, unique=(solutions + symmetric) // 8, resumed_at=resumed_at
    )


async def _show(progress: Checkpoint, on_progress: Callable[[float], object]) -> None:
    while True:
        on_progress(progress.fraction)
        await trio.sleep(_SHOW_EVERY)


async def _keep_saving(progress: Checkpoint, file: Path) -> None:
    saved = progress.fraction
    while True:
        await trio.sleep(_SAVE_EVERY)
        if progress.fraction > saved:
            saved = progress.fraction
            snapshot = msgspec.structs.replace(progress, finished=list(progress.finished))
            await trio.to_thread.run_sync(snapshot.save, file)
