"""Divide and conquer over a pool of workers, by work stealing.

def fib(n):
    return n if n < 2 else sum(steal.sync(steal.spawn(fib, n - 1), steal.spawn(fib, n - 2)))

print(steal.run(fib, 30))
"""

from gridnet.steal.api import Job, check_aborted, first, report, spawn, sync
from gridnet.steal.blocking import measure, run
from gridnet.steal.errors import Aborted, StealError
from gridnet.steal.master import Outcome, compute
from gridnet.steal.shared import Shared
from gridnet.steal.statistics import Statistics

__all__ = [
    "Aborted",
    "Job",
    "Outcome",
    "Shared",
    "Statistics",
    "StealError",
    "check_aborted",
    "compute",
    "first",
    "measure",
    "report",
    "run",
    "spawn",
    "sync",
]
