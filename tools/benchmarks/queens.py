"""N-Queens: the kernel against C on one core, and two workers against one."""

import json
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from gridnet.demo.queens.search import load, parts
from gridnet.demo.queens.symmetric import count_symmetric
from gridnet.demo.queens.vector import LANES
from tools.benchmarks.scorecard import main, score
from tools.benchmarks.targets import AtLeast


def kernel(n):
    count_part = load(n)
    started = time.perf_counter()
    solutions = sum(map(count_part, range(parts(n))))
    return (solutions, (solutions + count_symmetric(n)) // 8), time.perf_counter() - started


def baseline(program, n):
    solutions, unique, seconds = subprocess.check_output([program, str(n)]).split()
    return (int(solutions), int(unique)), float(seconds)


def command(n, workers):
    arguments = [sys.executable, "-m", "gridnet", "nqueens", str(n), "--workers", str(workers), "--json"]
    report = json.loads(subprocess.check_output(arguments))
    return (report["solutions"], report["unique"]), report["seconds"]


def interleave(rounds, *contestants):
    """The median seconds of each. All must give the same counts."""
    results = [[contestant() for contestant in contestants] for _ in range(rounds)]
    assert len({counts for row in results for counts, _ in row}) == 1, results
    return [statistics.median(seconds for _, seconds in column) for column in zip(*results, strict=True)]


def against_c(n, rounds):
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("queens_baseline.c"), Path(folder, "baseline")
        subprocess.run(["cc", "-O3", "-march=native", "-o", program, source], check=True)
        c, ours, whole = interleave(
            rounds, lambda: baseline(program, n), lambda: kernel(n), lambda: command(n, 1)
        )
    print(f"N={n}, one core: C takes {c:.3f} s")
    score(f"the kernel, {LANES} lanes, {ours:.3f} s", c / ours, AtLeast(3), "x")
    score(f"`gridnet nqueens`, {whole:.3f} s", c / whole, AtLeast(3), "x")


def n16():
    against_c(16, rounds=3)


def n17():
    against_c(17, rounds=3)


def side_by_side(processes, n, copies):
    """Whole searches in separate processes that never communicate: the best that this machine can scale."""
    results = processes.map(kernel, [n] * copies, chunksize=1)
    return results[0][0], statistics.harmonic_mean(seconds for _, seconds in results)


def two_workers(n=17, rounds=9):
    with multiprocessing.Pool(2, initializer=load, initargs=(n,)) as processes:
        contestants = [partial(command, n, 1), partial(command, n, 2)]
        contestants += [partial(side_by_side, processes, n, copies) for copies in (1, 2)]
        one, two, alone, beside = interleave(rounds, *contestants)
    print(f"N={n}: one worker {one:.3f} s, two {two:.3f} s; independent processes scale {alone / beside:.1%}")
    score("efficiency of two workers", 100 * one / two / 2, AtLeast(97), "%")


if __name__ == "__main__":
    main(__doc__, n16, n17, two_workers)
