"""N-Queens: the kernel against C on one core, and two workers against one."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import trio

from gridnet.demo.queens import count_queens
from gridnet.demo.queens.search import load, parts
from gridnet.demo.queens.symmetric import count_symmetric
from gridnet.demo.queens.vector import LANES
from gridnet.local import open_pool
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
    against_c(17, rounds=2)


def machine_scaling(n):
    """Two whole searches at once against one, with nothing between them: the best that two cores give."""
    with ThreadPoolExecutor(2) as threads:  # the kernel releases the GIL
        return kernel(n)[1] / statistics.harmonic_mean(seconds for _, seconds in threads.map(kernel, [n, n]))


async def one_and_two(n, rounds):
    async with open_pool(workers=1) as one, open_pool(workers=2) as two:
        return [
            (await count_queens(one, n), await count_queens(two, n), machine_scaling(n))
            for _ in range(rounds)
        ]


def two_workers(n=17, rounds=15):
    ones, twos, ceilings = zip(*trio.run(one_and_two, n, rounds), strict=True)
    assert len({(count.solutions, count.unique) for count in ones + twos}) == 1
    one, two = (statistics.median(count.seconds for count in counts) for counts in (ones, twos))
    busy = statistics.median(count.total.efficiency for count in twos)
    print(f"N={n}: one worker {one:.3f} s, two {two:.3f} s, of which they spend {busy:.1%} in jobs")
    print(f"  two independent searches at once: {statistics.median(ceilings):.1%} efficient")
    score("efficiency of two workers", 100 * one / two / 2, AtLeast(97), "%")


def two_workers_n18():
    two_workers(18, rounds=3)


if __name__ == "__main__":
    main(__doc__, n16, n17, two_workers, two_workers_n18)
