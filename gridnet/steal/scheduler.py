"""Runs one worker's jobs. It knows nothing of the network.

Jobs are ordinary blocking functions, so they run on threads. A job that needs a child's result calls the
child itself, unless a thief has taken it; only then does its thread park, and another takes up the next
job. No job is ever buried under unrelated work, and its thread goes on the moment the result is in. A
thread starts a job only while no other is running, so a worker uses one core.

The path through spawn, `wait` and `execute` takes no lock: whoever removes a job from `pending` owns it.
"""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from time import perf_counter

import trio

from gridnet.steal.errors import Aborted
from gridnet.steal.job import Call, Outside
from gridnet.steal.journal import WORTH_SAVING, Journal

_SIBLING_WINDOW = 2048
"""A thief looks this far for siblings of the oldest job, which bounds the size of one loan."""


class Scheduler:
    def __init__(self, ring: Callable[[], None], journal: Journal) -> None:
        """`ring` is called, from any thread, when the network's side has something to attend to."""
        self.ring = ring
        self.journal = journal
        self.pending: OrderedDict[Call, bool] = OrderedDict()  # spawned and not started, oldest first
        self.finished: deque[Call] = deque()  # borrowed jobs whose results must go back
        self.withdrawn: deque[Call] = deque()  # aborted after leaving `pending`, so perhaps lent
        self.wanted = False  # whether to ring at the next spawn
        self.running = 0  # threads that are not parked
        self.jobs = 0
        self._busy = self._busy_since = 0.0
        self._lock = threading.RLock()

    @property
    def idle(self) -> bool:
        return not self.running and not self.pending

    @property
    def busy_seconds(self) -> float:
        with self._lock:
            return self._busy + (perf_counter() - self._busy_since if self.running else 0)

    def submit(self, jobs: list[Call]) -> None:
        """Takes on borrowed jobs. One starts at once, or thieves could pass it round for ever."""
        with self._lock:
            self.pending.update(dict.fromkeys(jobs, True))
            self.start()

    def start(self) -> None:
        """Puts a thread to work if there are jobs and none is running."""
        with self._lock:
            if not self.running and self.pending:
                job = self.pending.popitem()[0]
                self._count_running(+1)
                trio.lowlevel.start_thread_soon(lambda: self._work(job), lambda outcome: outcome.unwrap())

    def give_away(self) -> list[Call]:
        """Takes out the oldest job, likely the largest, and every second one of its pending siblings.

        So a long loop of spawns spreads over the workers as fast as a tree does.
        """
        with self._lock:
            try:
                oldest = self.pending.popitem(last=False)[0]
            except KeyError:
                return []
            window = range(oldest.index + 1, min(oldest.parent.spawned, oldest.index + _SIBLING_WINDOW))
            siblings = [job for job in map(oldest.parent.children.get, window) if job in self.pending]
            return [oldest, *(job for job in siblings[1::2] if job and self.pending.pop(job, False))]

    def put_back(self, job: Call) -> None:
        with self._lock:
            if not job.aborted:
                self.pending[job] = True
                self.pending.move_to_end(job, last=False)

    def complete(self, job: Call, value: object, error: BaseException | None) -> None:
        """Records how a job ended that its parent's thread did not run."""
        with self._lock:
            if not job.done:
                job.value, job.error, job.done = value, error, True
                self._announce(job)

    def abort(self, job: Call) -> None:
        """Gives up on `job` and its descendants. Those running notice at their next spawn or sync."""
        with self._lock:
            doomed = [job]
            for each in doomed:
                each.aborted = each.done = True
                doomed += list(each.children.values())
                if not self.pending.pop(each, False):
                    self.withdrawn.append(each)
                self._wake(each)
            self._wake(job.parent)
        if self.withdrawn:
            self.ring()

    def settle(self, job: Call) -> None:
        """Aborts the unfinished rivals of `job`, if it has an answer."""
        with self._lock:
            if job.has_answer:
                for rival in job.rivals or ():
                    if not rival.done:
                        self.abort(rival)

    def wait(self, stack: "Stack", job: Call) -> None:
        """Returns when `job`, a child of the job on top of `stack`, is done."""
        parent = job.parent
        while not job.done:
            if self.running <= 1 and self.pending.pop(job, False):
                self.execute(stack, job)
            elif sibling := self._take_or_park(job):
                self.execute(stack, sibling)
        if parent.aborted:
            raise Aborted

    def execute(self, stack: "Stack", job: Call) -> None:
        parent = job.parent
        if parent.saved is None or not self.journal.restore(job, parent.saved):
            outer, stack.job = stack.job, job
            started = perf_counter()
            try:
                job.value = job.function(*job.args, **job.kwargs)
                if job.children:
                    self.collect(stack, list(job.children.values()))
            except BaseException as error:
                job.error = error
                for child in list(job.children.values()):
                    self.abort(child)
            finally:
                stack.job = outer
            self.jobs += 1
            if perf_counter() - started > WORTH_SAVING:
                self.journal.save(job)
        job.done = True
        if job.rivals:
            self.settle(job)

    def collect(self, stack: "Stack", jobs: list[Call]) -> list[object]:
        """The results of `jobs`, or the exception of the first that failed."""
        for job in jobs:
            self.wait(stack, job)
            job.parent.children.pop(job.index, None)
            if job.error is not None:
                raise job.error
        return [job.value for job in jobs]

    def _take_or_park(self, job: Call) -> Call | None:
        """A sibling to run while `job` is away. Failing that, None, once some sibling has ended."""
        with self._lock:
            if job.done:
                return None
            if (
                self.running <= 1
                and self.pending
                and (newest := next(reversed(self.pending))).parent is job.parent
            ):
                del self.pending[newest]
                return newest
            gate = threading.Lock()
            gate.acquire()
            job.parent.wake = gate.release
            self._stop_running()
        gate.acquire()
        return None

    def _work(self, job: Call) -> None:
        stack = current.stack = Stack(self)
        while True:
            self.execute(stack, job)
            with self._lock:
                self._announce(job)
                if self.running > 1 or not self.pending:
                    del current.stack
                    return self._stop_running()
                job = self.pending.popitem()[0]

    def _announce(self, job: Call) -> None:
        self.settle(job)
        self._wake(job.parent)
        if isinstance(job.parent, Outside):
            self.finished.append(job)
            self.ring()

    def _wake(self, job: Call) -> None:
        if release := job.wake:
            job.wake = None
            self._count_running(+1)
            release()

    def _stop_running(self) -> None:
        self._count_running(-1)
        self.start()
        if not self.running:
            self.ring()

    def _count_running(self, change: int) -> None:
        self._busy, self._busy_since = self.busy_seconds, perf_counter()
        self.running += change


class Stack:
    """The jobs that one thread is in the middle of; `job` is the innermost."""

    __slots__ = ("job", "scheduler")

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.job: Call = Outside()


current = threading.local()
"""`current.stack` is set on the threads that run jobs."""
