"""Jobs that thieves have taken from this member.

A result counts only if its loan is still on the books. When a thief goes, its loans are struck off and
their jobs made pending again, so whatever happens, each job's parent gets exactly one result.
"""

import itertools
import math
from collections import defaultdict, deque
from dataclasses import dataclass

import trio

from gridnet.pool import Member, Packed
from gridnet.steal.errors import StealError
from gridnet.steal.job import Call
from gridnet.steal.messages import Loan, Recall, Recalled, Results, Withdraw
from gridnet.steal.office import Office
from gridnet.steal.scheduler import Scheduler

_GRACE = 0.1
"""Seconds between a thief's death and the redo, in which those who stole from it send in their results."""
_MOST_FRUITLESS_LOSSES = 10


@dataclass(slots=True)
class _Lent:
    thief: Member
    parent: Call
    jobs: dict[int, Call]


class Lender:
    def __init__(self, office: Office, scheduler: Scheduler) -> None:
        self._office, self._scheduler = office, scheduler
        self._next_ticket = itertools.count()
        self._loans: dict[int, _Lent] = {}
        self._tickets: dict[Call, int] = {}
        self._lost: deque[tuple[float, int]] = deque()  # when to recall which ticket
        self._fruitless: dict[Call, int] = {}  # by job: losses in a row that left nothing new saved

    @property
    def deadline(self) -> float:
        """When `attend` must next be called."""
        return self._lost[0][0] if self._lost else math.inf

    def lend(self, thief: Member) -> bool:
        """Sends `thief` some pending jobs. False if there are none."""
        while jobs := self._scheduler.give_away():
            try:
                calls = self._pickle(jobs)
            except Exception:
                if not (jobs := [job for job in jobs if self._can_travel(job)]):
                    continue
                calls = self._pickle(jobs)
            parent, ticket = jobs[0].parent, next(self._next_ticket)
            lent = self._loans[ticket] = _Lent(thief, parent, {job.index: job for job in jobs})
            self._tickets.update(dict.fromkeys(jobs, ticket))
            saved = {
                index: parent.saved[index] for index in lent.jobs if parent.saved and index in parent.saved
            }
            self._office.post(thief, Loan(ticket, parent.path, list(lent.jobs), calls, saved))
            return True
        return False

    def receive(self, thief: Member, results: Results) -> None:
        self._office.hear(thief, results.shared)
        for index, failure in results.failures.items():
            self._complete(results.ticket, index, None, failure.exception())
        try:
            values = self._office.codec.loads(results.values)
        except Exception as error:
            for index in results.indexes:
                self._complete(results.ticket, index, None, error)
        else:
            for index, value in zip(results.indexes, values, strict=True):
                self._complete(results.ticket, index, value, None)

    def lose(self, thief: Member) -> None:
        redo_at = trio.current_time() + _GRACE
        self._lost.extend((redo_at, ticket) for ticket, lent in self._loans.items() if lent.thief == thief)

    def redo(self, recalled: Recalled) -> None:
        if not (lent := self._loans.get(recalled.ticket)):
            return
        saved = lent.parent.saved = lent.parent.saved or {}
        for index, job in list(lent.jobs.items()):
            news = index in recalled.saved and recalled.saved[index] != saved.get(index)
            if news:
                saved[index] = recalled.saved[index]
            losses = 1 if news else self._fruitless.get(job, 0) + 1
            self._strike_off(recalled.ticket, index)
            self._office.counts.redone += 1
            if losses < _MOST_FRUITLESS_LOSSES:
                self._fruitless[job] = losses
                self._scheduler.put_back(job)
            else:
                problem = (
                    f"{losses} workers in a row died running {job.name}, the last being {lent.thief.name}"
                )
                self._scheduler.complete(
                    job, None, StealError(f"{problem}: does it crash or run out of memory?")
                )

    def attend(self) -> None:
        """Passes aborts on to the thieves, and starts the redoing of lost jobs."""
        aborted: dict[tuple[Member, int], list[int]] = defaultdict(list)
        while self._scheduler.withdrawn:
            job = self._scheduler.withdrawn.popleft()
            if (ticket := self._tickets.get(job)) is not None:
                aborted[self._loans[ticket].thief, ticket].append(job.index)
                self._strike_off(ticket, job.index)
        for (thief, ticket), indexes in aborted.items():
            self._office.post(thief, Withdraw(ticket, indexes))
        while self.deadline <= trio.current_time():
            ticket = self._lost.popleft()[1]
            if lent := self._loans.get(ticket):
                self._office.post(self._office.role.owner, Recall(ticket, lent.parent.path, list(lent.jobs)))

    def _pickle(self, jobs: list[Call]) -> Packed:
        return self._office.codec.pack([(job.function, job.args, job.kwargs) for job in jobs])

    def _can_travel(self, job: Call) -> bool:
        try:
            self._pickle([job])
        except Exception as error:
            self._scheduler.complete(job, None, StealError(f"cannot send {job.name} to a worker: {error}"))
        return not job.done

    def _complete(self, ticket: int, index: int, value: object, error: BaseException | None) -> None:
        if ticket in self._loans and index in self._loans[ticket].jobs:
            self._scheduler.complete(self._strike_off(ticket, index), value, error)

    def _strike_off(self, ticket: int, index: int) -> Call:
        job = self._loans[ticket].jobs.pop(index)
        if not self._loans[ticket].jobs:
            del self._loans[ticket]
        del self._tickets[job]
        self._fruitless.pop(job, None)
        return job
