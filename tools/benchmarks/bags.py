"""Bags of tasks: what a task costs, what 22 workers gain, and what replication gains and wastes.

Workers are processes on this machine, so tasks sleep rather than compute.
"""

import contextlib
import itertools
import math
import os
import random
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean, median

from gridnet.bag import Executor, Policy
from tests.engine.grid import Grid
from tests.support import GRIDNET
from tools.benchmarks.scorecard import main, score
from tools.benchmarks.targets import AtLeast, AtMost, markdown_table

MAP = [*GRIDNET, "map", "--quiet"]


def open_grid():
    return contextlib.closing(Grid(Path(os.environ["GRIDNET_HOME"])))


def seconds_of(function, *args, **options):
    started = time.perf_counter()
    function(*args, **options)
    return time.perf_counter() - started


def time_command(*command, count):
    inputs = map(str, range(count))
    return seconds_of(subprocess.run, [*command, ":::", *inputs], check=True, stdout=subprocess.DEVNULL)


def task_cost():
    """One worker, so that nothing overlaps. A run of one task is subtracted from a run of 251."""
    print("a task that does nothing, on one local worker")
    commands = {"gridnet map": [*MAP, "-j1", "echo {}"]}
    if shutil.which("parallel"):
        commands["GNU parallel"] = ["parallel", "-j1", "echo {}"]
    times = {(name, count): [] for name in commands for count in (1, 251)}
    for _, (name, count) in itertools.product(range(2), times):
        times[name, count].append(time_command(*commands[name], count=count))
    for name in commands:
        one, many = median(times[name, 1]), median(times[name, 251])
        print(f"  {name}: {4 * (many - one):.2f} ms a task, after {one:.2f} s for a run of one")
    score(
        "gridnet map",
        4 * (median(times["gridnet map", 251]) - median(times["gridnet map", 1])),
        AtMost(20),
        " ms",
    )

    def round_trip(executor):
        return 1000 * median(seconds_of(lambda: executor.submit(int).result()) for _ in range(300))

    with ProcessPoolExecutor(1) as executor:
        print(f"  ProcessPoolExecutor, submit to result: {round_trip(executor):.2f} ms")
    with Executor(workers=1) as executor:
        score("Executor, submit to result", round_trip(executor), AtMost(20), " ms")


def large_files():
    print("500 MB to a local worker and back, journalled")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("large").write_bytes(os.urandom(1_000_000) * 500)
        idle = time_command(*MAP, "echo", count=1)
        busy = time_command(*MAP, "--get={}.out", "mv large {}.out", count=1)
    print(f"  {1000 / (busy - idle):.0f} MB/s")


def speed_up():
    print("22 tasks that sleep, on 22 standing workers")
    with open_grid() as grid:
        grid.worker("p", "w", count=22)
        time_command(
            *MAP, "--pool=p", "sleep 1; : {}", count=22
        )  # the workers import Dask in their first run
        with Executor("p") as executor:
            list(executor.map(time.sleep, [1] * 22))
            seconds = seconds_of(lambda: list(executor.map(time.sleep, [5] * 22)))
        score("a running Executor, 5 s each", 22 * 5 / seconds, AtLeast(21), "x")
        seconds = time_command(*MAP, "--pool=p", "sleep 55; : {}", count=22)
        score(
            "gridnet map from start to exit, 55 s each as in GridCrafty", 22 * 55 / seconds, AtLeast(21), "x"
        )


def replication():
    """Eight workers whose speeds are spread evenly on a log scale. Tasks differ by up to half their mean.

    As in MyGrid's study, the same amount of work is cut into few or many tasks.
    """
    print("tasks that sleep, on 8 workers of uneven speed; time, and wasted over useful worker time")
    cases = list(itertools.product([4, 16], [0.5, 1, 2, 5]))
    results = {}

    def sleep(seconds, spread):
        time.sleep(seconds * spread ** (int(os.environ["RANK"]) / 7))

    with open_grid() as grid:
        for rank in random.Random(0).sample(range(8), 8):
            grid.worker("p", f"w{rank}", RANK=str(rank))
        for replicas in (1, 2, 3, 4):
            with Executor("p", repeatable=True, policy=Policy(replicas, max_load=math.inf)) as executor:
                list(executor.options(repeatable=False).map(sleep, [0.5] * 8, [1] * 8))
                for spread, share in cases:
                    chance, counts = random.Random(spread + share), executor.statistics
                    lengths = [chance.uniform(0.25, 0.75) / share for _ in range(int(8 * share))]
                    counts.useful_seconds = counts.wasted_seconds = 0
                    seconds = seconds_of(list, executor.map(sleep, lengths, itertools.repeat(spread)))
                    time.sleep(0.2)  # for the last copies to be killed and counted
                    results[spread, share, replicas] = seconds, counts.wasted_seconds / counts.useful_seconds
    rows = [
        [
            f"{spread}x",
            str(share),
            *("{:.2f} s, {:.0%}".format(*results[spread, share, n]) for n in (1, 2, 3, 4)),
        ]
        for spread, share in cases
    ]
    print(
        markdown_table(
            ["spread", "tasks per worker", "plain queue", "2 copies", "3 copies", "4 copies"], rows
        )
    )
    plain, replicated = (fmean(results[*case, replicas][0] for case in cases) for replicas in (1, 3))
    score("mean time, plain over 3 copies", plain / replicated, AtLeast(2), "x")


if __name__ == "__main__":
    main(__doc__, task_cost, large_files, speed_up, replication)
