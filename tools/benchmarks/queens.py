"""N-Queens: the kernel against C on one core, and two workers against one."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gridnet.demo.queens.search import load, parts
from gridnet.demo.queens.symmetric import count_symmetric
from gridnet.demo.queens.vector import LANES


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
    print(
        f"N={n}, one core: C {c:.3f} s; kernel ({LANES} lanes) {ours:.3f} s, {c / ours:.1f}x;"
        f" `gridnet nqueens` {whole:.3f} s, {c / whole:.1f}x (target 3x)"
    )


def two_workers(n, rounds):
    one, two = interleave(rounds, lambda: command(n, 1), lambda: command(n, 2))
    print(
        f"N={n}: one worker {one:.3f} s, two {two:.3f} s, {one / two / 2:.1%} efficient (target 97% at N=17)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["c", "workers"])
    only = parser.parse_args().only
    if only != "workers":
        against_c(16, rounds=3)
        against_c(17, rounds=3)
    if only != "c":
        two_workers(17, rounds=7)
        two_workers(18, rounds=3)
