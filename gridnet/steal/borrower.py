"""Jobs that this worker has stolen."""

from collections import defaultdict
from types import TracebackType

from gridnet.pool import Failure, Member, Packed
from gridnet.steal.errors import StealError
from gridnet.steal.job import Call, Outside
from gridnet.steal.messages import Loan, Results, Withdraw
from gridnet.steal.office import Office
from gridnet.steal.scheduler import Scheduler

_PLUMBING = ("gridnet.steal.api", "gridnet.steal.scheduler")


class Borrower:
    def __init__(self, office: Office, scheduler: Scheduler) -> None:
        self._office, self._scheduler = office, scheduler
        self._parents: dict[tuple[Member, int], Outside] = {}
        self._tickets: dict[Call, tuple[Member, int]] = {}

    def accept(self, victim: Member, loan: Loan) -> None:
        try:
            calls = self._office.codec.loads(loan.calls)
        except Exception as error:
            failures = dict.fromkeys(loan.indexes, Failure.of(error))
            self._office.post(victim, Results(loan.ticket, [], self._office.codec.pack([]), failures, b""))
            return
        parent = self._parents[victim, loan.ticket] = Outside(loan.path)
        parent.saved = loan.saved or None
        self._tickets[parent] = victim, loan.ticket
        self._scheduler.submit([parent.adopt(i, *call) for i, call in zip(loan.indexes, calls, strict=True)])

    def withdraw(self, victim: Member, message: Withdraw) -> None:
        if parent := self._parents.get((victim, message.ticket)):
            self._abort(parent, message.indexes)

    def abandon(self, victim: Member | None = None) -> None:
        """Aborts the jobs from `victim`, or all jobs: nobody is left to take their results."""
        for (lender, _), parent in list(self._parents.items()):
            if victim in (None, lender):
                self._abort(parent, list(parent.children))

    def attend(self) -> None:
        """Sends back the results that are ready."""
        by_loan: dict[Call, list[Call]] = defaultdict(list)
        while self._scheduler.finished:
            job = self._scheduler.finished.popleft()
            if job.parent.children.pop(job.index, None):
                by_loan[job.parent].append(job)
        for parent, jobs in by_loan.items():
            victim, ticket = self._tickets[parent]
            try:
                indexes, values = self._pickle(jobs)
            except Exception:
                for job in jobs:
                    self._check_result(job)
                indexes, values = self._pickle(jobs)
            failures = {job.index: _failure(job.error) for job in jobs if job.error is not None}
            self._office.post(
                victim, Results(ticket, indexes, values, failures, self._office.news_for(victim))
            )
            self._close_if_done(parent)

    def _pickle(self, jobs: list[Call]) -> tuple[list[int], Packed]:
        returned = [job for job in jobs if job.error is None]
        return [job.index for job in returned], self._office.codec.pack([job.value for job in returned])

    def _check_result(self, job: Call) -> None:
        try:
            self._pickle([job])
        except Exception as error:
            job.error = StealError(f"cannot send back the result of {job.name}: {error}")

    def _abort(self, parent: Call, indexes: list[int]) -> None:
        for index in indexes:
            if job := parent.children.pop(index, None):
                self._scheduler.abort(job)
        self._close_if_done(parent)

    def _close_if_done(self, parent: Call) -> None:
        if not parent.children:
            del self._parents[self._tickets.pop(parent)]


def _failure(error: BaseException) -> Failure:
    """With a traceback that reads as if each job had called the next."""
    trace = None
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    for entry in reversed(entries):
        if entry.tb_frame.f_globals.get("__name__") not in _PLUMBING:
            trace = TracebackType(trace, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return Failure.of(error.with_traceback(trace))
