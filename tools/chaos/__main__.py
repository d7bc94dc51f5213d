"""Checked traffic and N-Queens in the lab, under faults drawn from a seed. Exits with 1 on any miss."""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from gridnet import Method
from gridnet.lab import Lab
from tools.benchmarks.scorecard import isolate
from tools.chaos.run import run

FAILOVER_TARGET = 2


def report(result):
    """Prints it, and returns whether every target was met."""
    counts = result.tally.counts
    print(f"{result.faults.total():,} faults in {result.seconds:.0f} s")
    for kind, number in result.faults.most_common():
        print(f"  {number:6,}  {kind}")
    print(f"connections: {', '.join(f'{counts[method]:,} {method}' for method in Method)}", end="; ")
    print(f"{counts['connects that raised']:,} more raised ConnectError")
    print(f"{counts['bytes'] / 1e6:,.0f} MB checked; the slowest stream took {result.tally.slowest:.0f} s")
    for kind, target in ("ordinary", "the rest raised an error"), ("resumable", "target: all"):
        print(
            f"{kind} streams: {counts[f'{kind} dialled complete']:,} of {counts[f'{kind} dialled']:,}",
            end=" ",
        )
        print(f"complete ({target})")
    print(f"N-Queens: {counts['counts']:,} counts, {counts['jobs redone']:,} jobs redone")
    for failure in "corrupt", "silently truncated", "hung", "wrong count", "resumable broken":
        print(f"{failure}: {counts[failure]} (target: 0)")
    for death, times in result.failover.items():
        if times:
            print(
                f"a new connection works after a router is {death}: median {statistics.median(times):.2f} s, "
                f"worst of {len(times)} {max(times):.2f} s (target: {FAILOVER_TARGET} s)"
            )
    print(*sorted(result.tally.failures), sep="\n")
    slow = any(seconds > FAILOVER_TARGET for times in result.failover.values() for seconds in times)
    return not result.tally.failures and not slow


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tools.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=1100, help="about two fall each second")
    parser.add_argument("--queens", type=int, default=16, choices=range(8, 19), help="the board's size")
    parser.add_argument("--failovers", type=int, default=9, help="deaths of each kind to time, afterwards")
    options = parser.parse_args()
    isolate()
    folder = Path(tempfile.mkdtemp(prefix="gridnet-chaos-"))
    print(f"Seed {options.seed}. Logs are in {folder}, and stay there after a miss.", flush=True)
    with Lab() as lab:
        met = report(run(lab, folder, **vars(options)))
    if met:
        shutil.rmtree(folder)
    sys.exit(not met)
