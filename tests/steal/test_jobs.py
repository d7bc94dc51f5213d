import contextlib
import random
import threading
import time
import traceback

import numpy as np
import pytest
import trio

from gridnet import steal
from gridnet.pool import RoleLoadError
from tests.steal.grid import add_up, open_test_grid, stolen, wait_for


def fib(n):
    return n if n < 2 else sum(steal.sync(steal.spawn(fib, n - 1), steal.spawn(fib, n=n - 2)))


async def test_every_job_runs_once(grid):
    outcome = await grid.compute(fib, 22)
    assert outcome.value == 17711
    assert outcome.statistics.total.jobs == 2 * 28657 - 1


async def test_work_spreads_over_all_sites(grid):
    for _ in range(3):
        await grid.add_worker(site="there")
    outcome = await grid.compute(add_up, 0, 600, 0.01)
    statistics = outcome.statistics
    assert outcome.value == sum(range(600))
    assert all(worker.jobs for worker in statistics.workers)
    assert [(site.name, site.workers) for site in statistics.sites] == [("here", 3), ("there", 3)]
    assert 0 < statistics.total.wide_area_steals < statistics.total.steals <= statistics.total.steal_attempts
    assert statistics.total.busy_seconds >= 6
    assert all(0 < site.efficiency <= 1 for site in statistics.sites)
    assert [line.split()[0] for line in str(statistics).splitlines()] == ["site", "here", "there", "all"]


async def test_a_worker_runs_one_job_at_a_time(grid):
    running = []  # Each worker has its own copy.

    def tree(depth):
        if depth:
            return max(steal.sync(*[steal.spawn(tree, depth - 1) for _ in range(3)]))
        running.append(1)
        time.sleep(random.uniform(0, 0.004))
        most = len(running)
        running.pop()
        return most

    assert await grid.run(tree, 5) == 1


async def test_a_long_loop_is_stolen_in_batches(grid):
    def nap(number):
        time.sleep(0.001)
        return number

    outcome = await grid.compute(lambda: steal.sync(*[steal.spawn(nap, number) for number in range(2000)]))
    assert outcome.value == list(range(2000))
    assert all(worker.jobs > 100 for worker in outcome.statistics.workers)
    assert outcome.statistics.total.steals < 200


@pytest.mark.parametrize("cluster_aware", [True, False])
async def test_random_trees_match_a_serial_run(grid, cluster_aware):
    def tree(seed, depth, spawn):
        choices = random.Random(seed)
        time.sleep(choices.choice([0, 0, 0, 0.001]))
        results = [seed]
        for _ in range(choices.randrange(1, 3) if depth else 0):
            waits = [spawn(tree, choices.random(), depth - 1, spawn) for _ in range(choices.randrange(1, 4))]
            choices.shuffle(waits)
            results += [wait() for wait in waits]
        return results

    await grid.add_worker(site="there")
    for seed in range(4):
        value = await grid.run(
            tree, seed, 5, lambda *call: steal.spawn(*call).result, cluster_aware=cluster_aware
        )
        assert value == tree(seed, 5, lambda function, *args: lambda: function(*args))


async def test_a_worker_that_joins_mid_run_gets_work():
    def root():
        steal.report("started")
        return stolen(add_up, 0, 10).result()

    async with open_test_grid(workers=1) as grid:
        outcome = await grid.compute(root, on_report=lambda _: grid.nursery.start_soon(grid.add_worker))
    assert outcome.value == 45
    assert outcome.statistics.workers[1].jobs


async def test_a_run_waits_for_a_worker_with_the_required_attributes(grid):
    grid.nursery.start_soon(lambda: grid.add_worker(gpu="a100"))
    outcome = await grid.compute(add_up, 0, 20, 0.005, requires={"gpu": ""})
    assert (outcome.value, len(outcome.statistics.workers)) == (190, 1)


async def test_idle_workers_fall_silent(grid):
    outcome = await grid.compute(time.sleep, 1.5)
    assert outcome.statistics.total.steal_attempts <= 3 * 2


class Trouble(Exception):
    pass


def deepest():
    raise Trouble("no luck", 7)


def middle():
    return stolen(deepest).result()


async def test_an_exception_comes_back_with_the_frames_of_every_worker(grid):
    with pytest.raises(Trouble) as caught:
        await grid.run(lambda: stolen(middle).result())
    assert caught.value.args == ("no luck", 7)
    text = "".join(traceback.format_exception(caught.value))
    assert "in deepest" in text and "in middle" in text and 'raise Trouble("no luck", 7)' in text
    assert "scheduler.py" not in text


async def test_a_parent_catches_a_stolen_childs_exception(grid):
    def root():
        try:
            stolen(deepest).result()
        except Trouble:
            return add_up(0, 10)

    assert await grid.run(root) == 45


async def test_children_that_were_never_synced_still_run_and_raise(grid):
    def root():
        steal.spawn(deepest)

    with pytest.raises(Trouble):
        await grid.run(root)


async def test_classes_arrays_and_closures_make_the_round_trip(grid):
    class Box:
        def __init__(self, content):
            self.content = content

    def root(box):
        factor = 3
        return stolen(lambda: Box(box.content * factor)).result()

    box = await grid.run(root, Box(np.arange(500_000)))
    assert type(box) is Box
    assert (box.content == np.arange(500_000) * 3).all()


async def test_a_stolen_array_is_a_writable_copy(grid):
    def clear(array):
        array[:] = 0
        return array

    def root():
        array = np.ones(1_000_000)
        return stolen(clear, array).result().sum(), array.sum()

    assert await grid.run(root) == (0, 1_000_000)


async def test_jobs_on_one_worker_share_the_globals_that_it_prepared(grid):
    table = {}

    def look(key):
        return table[key]

    assert await grid.run(lambda: stolen(look, "a").result(), prepare=lambda: table.update(a=5)) == 5


async def test_a_worker_that_cannot_prepare_is_left_out(grid, tmp_path):
    def prepare():
        with contextlib.suppress(FileExistsError):
            (tmp_path / "first").mkdir()
            deepest()

    with pytest.warns(RuntimeWarning, match="no luck"):
        outcome = await grid.compute(add_up, 0, 50, prepare=prepare)
    assert (outcome.value, len(outcome.statistics.workers)) == (sum(range(50)), 2)


@pytest.mark.filterwarnings("ignore:.*could not prepare")
async def test_a_failure_to_prepare_on_every_worker_is_raised(grid):
    with pytest.raises(RoleLoadError, match="no luck"):
        await grid.run(fib, 3, prepare=deepest)


@pytest.mark.parametrize(
    ("root", "message"),
    [
        (lambda: stolen(id, threading.Lock()).result(), r"cannot send id\(\) to a worker: .*lock"),
        (lambda: stolen(lambda: threading.Lock()).result(), "cannot send back the result of .*lock"),
        (lambda: steal.spawn(int), "a Job stays with the function that spawned it"),
        (
            lambda: steal.spawn(steal.sync, steal.spawn(int)).result(),
            "job that spawned|function that spawned",
        ),
        (lambda: steal.run(int), "use spawn"),
        (lambda: steal.sync([steal.spawn(int)]), r"write sync\(\*jobs\)"),
        (trio.sleep_forever, "a plain function"),
    ],
)
async def test_misuse_is_explained(grid, root, message):
    with pytest.raises(steal.StealError, match=message):
        await grid.run(root)


async def test_unsendable_arguments_are_refused_before_the_run(grid):
    with pytest.raises(steal.StealError, match="cannot send the function and its arguments"):
        await grid.run(id, threading.Lock())


@pytest.mark.parametrize(("options", "message"), [({"base": 2}, "partial"), ({"workers": 0}, "one worker")])
def test_bad_options_are_refused_before_any_worker_starts(options, message):
    with pytest.raises(steal.StealError, match=message):
        steal.run(int, "1", **options)


def test_spawning_outside_a_run_says_how_to_start_one():
    with pytest.raises(steal.StealError, match=r"steal\.run"):
        fib(3)


async def test_spawns_nest_as_deep_as_plain_calls(grid):
    def chain(depth):
        return depth and 1 + steal.sync(steal.spawn(chain, depth - 1))[0]

    await grid.add_worker(alone="")
    assert await grid.run(chain, 900, requires={"alone": ""}) == 900


async def test_endless_recursion_is_an_ordinary_error(grid):
    def endless():
        return steal.spawn(endless).result()

    await grid.add_worker(alone="")
    with pytest.raises(RecursionError):
        await grid.run(endless, requires={"alone": ""})


async def test_runs_share_workers_without_mixing(grid):
    values = {}

    async def run(stop):
        values[stop] = await grid.run(add_up, 0, stop, 0.001)

    async with trio.open_nursery() as nursery:
        for stop in (100, 150, 200):
            nursery.start_soon(run, stop)
    assert values == {stop: sum(range(stop)) for stop in (100, 150, 200)}


best = steal.Shared(0, max)


async def test_an_update_reaches_a_job_that_is_already_running(grid):
    def listen():
        wait_for(lambda: best.value == 5)
        best.update(8)

    def root():
        listener = stolen(listen)
        best.update(5)
        best.update(2)
        listener.result()
        return best.value

    assert await grid.run(root) == best.value == 8


async def test_no_update_is_lost_to_a_concurrent_one(grid):
    def note(seen, number):
        time.sleep(0.001)
        seen.update({number})

    def root():
        seen = steal.Shared(frozenset(), frozenset.union)
        steal.sync(*[steal.spawn(note, seen, number) for number in range(200)])
        return seen.value

    assert await grid.run(root) == set(range(200))


async def test_shared_arrays_settle(grid):
    highest = steal.Shared(np.zeros(3), np.maximum)

    def root():
        stolen(highest.update, np.array([1, 0, 2])).result()
        highest.update(np.array([0, 4, 1]))
        time.sleep(0.3)

    outcome = await grid.compute(root)
    assert list(highest.value) == [1, 4, 2]
    assert outcome.statistics.total.messages < 100


async def test_a_late_worker_gets_the_current_shared_value():
    level = steal.Shared(0, max)

    def root():
        level.update(3)
        steal.report("updated")
        stolen(wait_for, lambda: level.value == 3).result()
        return "seen"

    async with open_test_grid(workers=1) as grid:
        assert await grid.run(root, on_report=lambda _: grid.nursery.start_soon(grid.add_worker)) == "seen"
