"""What a job calls."""

from collections.abc import Callable
from typing import Generic, ParamSpec, TypeVar

from gridnet.steal.errors import Aborted, StealError
from gridnet.steal.job import Call
from gridnet.steal.scheduler import Stack, current

P = ParamSpec("P")
T = TypeVar("T")

_OUTSIDE = "only a job can do this, on its own thread: start the outermost function with gridnet.steal.run()"


class Job(Call, Generic[T]):
    """A spawned call. Only the job that spawned it may use it."""

    __slots__ = ()

    def result(self) -> T:
        """Waits for the call, and returns or raises what it did."""
        stack = _parents_stack(self)
        stack.scheduler.wait(stack, self)
        self.parent.children.pop(self.index, None)
        if self.aborted:
            raise StealError("this job was aborted, so it has no result")
        if self.error is not None:
            raise self.error
        return self.value  # type: ignore[no-any-return]

    def abort(self) -> None:
        """Stops the call and all that it spawned, wherever they run. Doesn't wait for them."""
        _parents_stack(self).scheduler.abort(self)
        self.parent.children.pop(self.index, None)


def spawn(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Job[T]:
    """Offers `function(*args, **kwargs)` to idle workers. If none takes it, it runs here when needed.

    A job that returns first waits for the children it hasn't synced; one that raises aborts them.
    """
    try:
        stack = current.stack
    except AttributeError:
        raise StealError(_OUTSIDE) from None
    parent, scheduler = stack.job, stack.scheduler
    index = parent.spawned
    job: Job[T] = Job(function, args, kwargs, parent, index)
    parent.spawned = index + 1
    parent.children[index] = job
    scheduler.pending[job] = True
    if parent.aborted:  # Checked last: an abort that comes any later finds the new child.
        raise Aborted
    if scheduler.wanted:
        scheduler.wanted = False
        scheduler.ring()
    return job


def sync(*jobs: Job[T]) -> list[T]:
    """The results of `jobs`, in the order given. Raises the exception of the first that failed."""
    if jobs and not isinstance(jobs[0], Job):
        raise StealError(f"sync() takes jobs, not a {type(jobs[0]).__name__}: write sync(*jobs)")
    return [job.result() for job in jobs]


def first(*jobs: Job[T | None]) -> T | None:
    """The earliest result that isn't None, or None if there is none. The other jobs are aborted.

    An exception ends the race too, and is raised here.
    """
    stack = _stack()
    rivals: list[Call] = list(jobs)
    for job in jobs:
        _parents_stack(job)
        job.rivals = rivals
    if winner := next((job for job in jobs if job.has_answer), None):
        stack.scheduler.settle(winner)
    for job in jobs:
        stack.scheduler.wait(stack, job)
        job.parent.children.pop(job.index, None)
    return next((job.result() for job in jobs if job.has_answer), None)


def check_aborted() -> None:
    """Ends the calling job if it has been aborted. For long loops that neither spawn nor sync."""
    if _stack().job.aborted:
        raise Aborted


def report(value: object) -> None:
    """Sends `value` to the run's `on_report`, soon. When workers die, reports may repeat or go missing."""
    _stack().scheduler.journal.report(value)


def _stack() -> Stack:
    try:
        return current.stack  # type: ignore[no-any-return]
    except AttributeError:
        raise StealError(_OUTSIDE) from None


def _parents_stack(job: Call) -> Stack:
    stack = _stack()
    if stack.job is not job.parent:
        raise StealError("only the job that spawned a Job can wait for it or abort it")
    return stack
