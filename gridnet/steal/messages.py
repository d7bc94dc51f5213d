"""Everything that the members of a run say to each other. Users' objects travel as `Codec` made them."""

from typing import NamedTuple

from gridnet.pool import Failure, Packed
from gridnet.steal.saved import Path, Saved, SavedResult
from gridnet.steal.statistics import Counts


class Steal(NamedTuple):
    """Thief to victim. Answered with a `Loan`, or a `Refusal`."""


class Refusal(NamedTuple):
    """No job to spare. The victim sends an `Offer` when it has one, so the thief needn't ask again."""


class Offer(NamedTuple):
    """Worth asking now."""


class Loan(NamedTuple):
    """Children of the job at `path`, with a (function, args, kwargs) in `calls` for each index."""

    ticket: int
    path: Path
    indexes: list[int]
    calls: Packed
    saved: dict[int, Saved]


class Results(NamedTuple):
    """Thief to victim: how some of a loan's jobs ended, and the shared objects that they may have changed."""

    ticket: int
    indexes: list[int]
    values: Packed
    failures: dict[int, Failure]
    shared: bytes


class Withdraw(NamedTuple):
    """Victim to thief: these jobs are aborted."""

    ticket: int
    indexes: list[int]


class Ready(NamedTuple):
    """Worker to master: the code is loaded and prepared."""


class Progress(NamedTuple):
    """Worker to master, now and then. The one with `last` answers `Finish`."""

    counts: Counts
    results: dict[Path, SavedResult]
    reports: list[bytes]
    last: bool


class Share(NamedTuple):
    """Between worker and master: shared objects that have changed."""

    shared: bytes


class Recall(NamedTuple):
    """To the master, about a loan whose thief has gone: what is saved of these jobs?"""

    ticket: int
    path: Path
    indexes: list[int]


class Recalled(NamedTuple):
    ticket: int
    saved: dict[int, Saved]


class Finish(NamedTuple):
    """Master to worker: the root job has ended."""
