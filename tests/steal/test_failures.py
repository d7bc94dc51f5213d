"""Workers that go away. Most are real processes, killed without warning."""

import collections
import os
import random
import signal
import time

import pytest
import trio

from gridnet import steal
from gridnet.local import open_pool
from gridnet.pool import RoleLoadError, shipping
from tests.pool.helpers import open_grid
from tests.steal.grid import add_up, open_test_grid, stolen, wait_for


def first_time(mark):
    if mark.exists():
        return False
    mark.touch()
    return True


def die():
    time.sleep(0.5)  # Results are sent to the master a few times a second.
    os.kill(os.getpid(), signal.SIGKILL)


def slow_square(log, number):
    time.sleep(0.03)
    with log.open("a") as file:
        print(number, file=file)
    return [number**2]


async def test_a_killed_worker_is_redone_from_its_saved_results(tmp_path):
    log = tmp_path / "log"

    def root():
        lists = steal.sync(*[steal.spawn(slow_square, log, number) for number in range(20)])
        for other in lists[1:]:
            lists[0] += other  # The saved result must not see this.
        if first_time(tmp_path / "mark"):
            die()
        return lists[0]

    async with open_pool(workers=2) as pool:
        outcome = await steal.compute(pool, root)
    assert outcome.value == [number**2 for number in range(20)]
    assert collections.Counter(log.read_text().split()) == {str(number): 1 for number in range(20)}
    assert outcome.statistics.total.redone == 1


async def test_a_redo_that_spawns_differently_gets_no_stale_results(tmp_path):
    def root():
        if first_time(tmp_path / "mark"):
            numbers, factor = [1, 2], 1
        else:
            numbers, factor = [2, 1], 10
        squares = [steal.spawn(slow_square, tmp_path / "log", number) for number in numbers]
        results = steal.sync(*squares, steal.spawn(lambda: time.sleep(0.03) or factor))
        return results if factor == 10 else die()

    async with open_pool(workers=2) as pool:
        assert (await steal.compute(pool, root)).value == [[4], [1], 10]


async def test_a_killed_thiefs_job_goes_back_to_its_victim_and_its_updates_survive(tmp_path):
    best = steal.Shared(0, max)

    def improve():
        time.sleep(0.03)
        best.update(7)

    def fragile():
        steal.spawn(improve).result()
        return die() if first_time(tmp_path / "mark") else "second attempt"

    async with open_pool(workers=2) as pool:
        outcome = await steal.compute(pool, lambda: stolen(fragile).result())
    assert (outcome.value, best.value) == ("second attempt", 7)


async def test_a_job_that_stops_every_worker_it_runs_on_ends_the_run():
    async with open_test_grid(workers=1) as grid:

        def replace(_):
            grid.remove_worker(grid.pool.workers[0])
            grid.nursery.start_soon(grid.add_worker)

        def poison():
            steal.report("here")
            time.sleep(5)

        with pytest.raises(steal.StealError, match=r"10 workers in a row died running poison\(\)"):
            await grid.run(poison, on_report=replace)


async def test_nothing_counts_twice_while_workers_come_and_go():
    choices = random.Random(1)

    async def churn():
        for _ in range(8):
            await trio.sleep(0.3)
            for worker in choices.sample(grid.pool.workers, 3):
                grid.remove_worker(worker)
                await grid.pool.wait_gone(worker)
            for _ in range(3):
                await grid.add_worker(site=choices.choice("ab"))

    async with open_test_grid(workers=6) as grid:
        grid.nursery.start_soon(churn)
        outcome = await grid.compute(add_up, 0, 1500, 0.01)
    assert outcome.value == sum(range(1500))
    assert outcome.statistics.total.redone


async def test_a_worker_deep_in_python_still_answers_thieves(tmp_path):
    mark = tmp_path / "stolen"

    def root():
        job = steal.spawn(lambda: mark.touch() or os.getpid())
        while not mark.exists():
            sum(number for number in range(3_000_000))
        return job.result() != os.getpid()

    async with open_pool(workers=2) as pool:
        with trio.fail_after(60):
            assert (await steal.compute(pool, root)).value


async def test_a_worker_deep_in_python_still_sends_heartbeats():
    def spin(seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            pass

    async with open_test_grid(workers=0) as grid:
        worker = await grid.add_worker(timeout=3)
        await grid.run(spin, 4.5)
        assert worker in grid.pool


async def test_another_version_of_python_is_named(monkeypatch):
    async with open_pool(workers=1) as pool:
        monkeypatch.setattr(shipping, "PYTHON", "3.99")
        with pytest.raises(RoleLoadError, match=f"Python 3.99 cannot run on Python {pool.workers[0].python}"):
            await steal.compute(pool, lambda: 1)


async def test_a_run_carries_on_through_a_restart_of_the_nameserver(tmp_path):
    restarted = tmp_path / "restarted"

    def root():
        steal.report("started")
        wait_for((tmp_path / "down").exists)
        meanwhile = stolen(add_up, 0, 50).result()
        steal.report("stolen while it was down")
        wait_for(restarted.exists)
        return meanwhile + stolen(add_up, 50, 100).result()

    async def restart():
        await reports.receive()
        await grid.stop(grid.first_nameserver)
        (tmp_path / "down").touch()
        await reports.receive()
        await grid.nameserver(settle=1)
        await owner.signal("back")
        restarted.touch()

    report, reports = trio.open_memory_channel(2)
    async with open_grid() as grid:
        owner, *_ = await grid.member(), await grid.worker(), await grid.worker()
        grid.nursery.start_soon(restart)
        outcome = await steal.compute(owner, root, prepare=int, on_report=report.send_nowait)
    assert (outcome.value, outcome.statistics.total.redone) == (sum(range(100)), 0)
