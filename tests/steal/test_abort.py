import time

import pytest
import trio

from gridnet import steal
from tests.steal.grid import stolen, wait_for


def spin(folder):
    """Runs until it is aborted, and leaves a mark at each end."""
    (folder / "started").touch()
    try:
        while True:
            steal.check_aborted()
            time.sleep(0.002)
    finally:
        (folder / "stopped").touch()


def spin_elsewhere(folder):
    stolen(spin, folder).result()


async def test_abort_follows_a_job_across_workers(grid, tmp_path):
    def root():
        job = stolen(spin_elsewhere, tmp_path)
        wait_for((tmp_path / "started").exists)
        job.abort()
        wait_for((tmp_path / "stopped").exists)
        job.result()

    with pytest.raises(steal.StealError, match="was aborted"):
        await grid.run(root)


async def test_an_exception_aborts_the_children(grid, tmp_path):
    def careless():
        stolen(spin, tmp_path)
        wait_for((tmp_path / "started").exists)
        raise KeyError

    def root():
        with pytest.raises(KeyError):
            steal.spawn(careless).result()
        wait_for((tmp_path / "stopped").exists)
        return "stopped"

    assert await grid.run(root) == "stopped"


async def test_a_remote_answer_interrupts_the_search_on_the_parents_own_thread(grid, tmp_path):
    def find():
        wait_for((tmp_path / "started").exists)
        return 0

    def root():
        finder = stolen(find)
        return steal.first(steal.spawn(spin, tmp_path), finder)

    assert await grid.run(root) == 0


async def test_first_ends_a_search_of_an_endless_tree(grid):
    def search(path):
        if path == (1, 0):
            return path
        if len(path) < 60:
            time.sleep(0.001)
            return steal.first(steal.spawn(search, (*path, 0)), steal.spawn(search, (*path, 1)))
        return None

    assert await grid.run(search, ()) == (1, 0)


async def test_first_without_an_answer_and_with_an_error(grid):
    assert await grid.run(lambda: steal.first(*[steal.spawn(time.sleep, 0.01) for _ in range(9)])) is None
    with pytest.raises(ZeroDivisionError):
        await grid.run(lambda: steal.first(steal.spawn(time.sleep, 0), steal.spawn(divmod, 1, 0)))


async def test_cancelling_the_run_stops_its_jobs(grid, tmp_path):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(grid.run, spin_elsewhere, tmp_path)
        await trio.to_thread.run_sync(wait_for, (tmp_path / "started").exists)
        nursery.cancel_scope.cancel()
    await trio.to_thread.run_sync(wait_for, (tmp_path / "stopped").exists)
    assert await grid.run(abs, -3) == 3
