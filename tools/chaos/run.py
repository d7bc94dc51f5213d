"""A whole run, and what it has shown."""

import time
from collections import Counter
from typing import NamedTuple

from tools.chaos.failover import failover_seconds
from tools.chaos.faults import inflict, plan
from tools.chaos.grid import Grid
from tools.chaos.queens import keep_counting
from tools.chaos.traffic import HANG_SECONDS, Talker, Tally, talker


class Result(NamedTuple):
    faults: Counter
    seconds: float
    tally: Tally
    failover: dict


def run(lab, folder, *, seed, faults, queens, failovers):
    """Logs and the journal of faults are left in `folder`."""
    grid = Grid(lab, folder)
    master = grid.master.start(keep_counting, grid.public, queens, len(grid.workers))
    for node in grid.nodes.values():
        node.do(talker, Talker.listen)
    master.receive(timeout=2 * HANG_SECONDS)
    for name, node in grid.nodes.items():
        node.do(talker, Talker.start, [other for other in grid.nodes if other != name], seed)

    planned, started = plan(grid, seed, faults), time.monotonic()
    with (folder / "faults.log").open("w") as journal:
        inflict(grid, planned, journal)
    seconds = time.monotonic() - started

    master.send("stop")
    tally = master.result(timeout=2 * HANG_SECONDS)
    # Only once every node has stopped dialling can each have seen all its streams.
    for _ in range(2):
        for node in grid.nodes.values():
            node.begin(talker, Talker.finish)
        tallies = [node.finish() for node in grid.nodes.values()]
    for each in tallies:
        tally.add(each)
    if lost := tally.counts["resumable dialled"] - tally.counts["resumable accepted"]:
        tally.fail("resumable broken", f"{lost} more were dialled than accepted")
    grid.retry_workers()
    tally.failures += [failure for service in grid.services for failure in service.failures()]
    return Result(Counter(fault.kind for fault in planned), seconds, tally, failover_seconds(grid, failovers))
