"""The caller's part in a run. It computes nothing: it lends out the root job and keeps the books."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import trio

from gridnet.pool import EventKind, Member, Pool
from gridnet.steal import messages
from gridnet.steal.codec import find_code
from gridnet.steal.errors import StealError
from gridnet.steal.job import Call, Outside
from gridnet.steal.journal import Journal
from gridnet.steal.lender import Lender
from gridnet.steal.office import Office
from gridnet.steal.saved import SavedTree
from gridnet.steal.scheduler import Scheduler
from gridnet.steal.statistics import Counts, Statistics, WorkerUsage
from gridnet.steal.worker import serve
from gridnet.tasks import open_service_nursery

T = TypeVar("T")

_START_PATIENCE = 10.0
"""Seconds without one more prepared worker, after which the run starts without the rest."""
_FINISH_PATIENCE = 3.0
"""Seconds of silence after which the run ends without a worker's last statistics."""
_SHARES_PER_SECOND = 2000
"""To all workers together. Updates that come faster are merged before they are passed on."""


@dataclass(frozen=True)
class Outcome(Generic[T]):
    value: T
    statistics: Statistics


async def compute(
    pool: Pool,
    function: Callable[..., T],
    /,
    *args: object,
    requires: Mapping[str, str] | None = None,
    prepare: Callable[[], object] | None = None,
    on_report: Callable[[Any], object] | None = None,
    cluster_aware: bool = True,
) -> Outcome[T]:
    """Runs `function(*args)` and all that it spawns on the workers of `pool`, present and future.

    Raises what `function` raises. Waits while there are no workers; cancelling it aborts the jobs.

    requires: attributes that a worker needs to take part.
    prepare: called on each worker before its first job, to load libraries or data. The run starts when
        the workers present have done so. One on which it fails is left out.
    on_report: called here with each value that a job passes to `report`.
    cluster_aware: False steals at random from all sites alike, one request at a time.
    """
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise StealError(f"a job is a plain function followed by its arguments, not {function!r:.80}")
    try:
        code = find_code(function, args, prepare)
    except Exception as error:
        raise StealError(f"cannot send the function and its arguments to workers: {error}") from error
    root = Outside().adopt(0, function, args, {})
    async with (
        pool.run_role(serve, code, prepare, cluster_aware, requires=requires) as role,
        open_service_nursery() as nursery,
    ):
        nursery.start_soon(pool.ask_for_workers, role)
        office = Office(pool, role, code)
        with office.open():
            statistics = await _Master(office, on_report).run(root, wait_for_all=prepare is not None)
    if root.error is not None:
        raise root.error
    return Outcome(root.value, statistics)


@dataclass(slots=True)
class _Attendance:
    ready: float
    gone: float = math.inf
    counts: Counts = field(default_factory=Counts)


class _Master:
    def __init__(self, office: Office, on_report: Callable[[Any], object] | None) -> None:
        self._office, self._on_report = office, on_report
        self._scheduler = Scheduler(office.ring, Journal(office.codec))  # never started: it only lends
        self._lender = Lender(office, self._scheduler)
        self._saved = SavedTree()
        self._attendance: dict[Member, _Attendance] = {}
        self._active: dict[Member, None] = {}  # the one last heard from is last
        self._next_share = 0.0
        self._finishing = False

    async def run(self, root: Call, *, wait_for_all: bool) -> Statistics:
        await self._wait_for_workers()
        if wait_for_all:
            await self._wait_for_preparations()
        started = trio.current_time()
        self._scheduler.put_back(root)
        while not root.done:
            await self._wait_for_workers()
            self._lender.lend(next(reversed(self._active)))
            await self._serve_until(lambda: root.done or bool(self._scheduler.pending) or not self._active)
        ended = trio.current_time()
        await self._finish()
        return self._statistics(started, ended)

    async def _wait_for_workers(self) -> None:
        await self._serve_until(lambda: bool(self._active))

    async def _wait_for_preparations(self) -> None:
        unready = set(self._office.other_workers())

        def all_ready() -> bool:
            unready.difference_update(self._active, self._office.role.failed)
            return not any(worker in self._office.pool for worker in unready)

        with trio.move_on_after(_START_PATIENCE) as patience:
            while not all_ready():
                ready = len(self._attendance)
                with trio.move_on_after(0.1):  # The pool notes a failure without ringing.
                    await self._serve_until(all_ready)
                if len(self._attendance) > ready:
                    patience.relative_deadline = _START_PATIENCE

    async def _finish(self) -> None:
        self._finishing = True
        for worker in self._active:
            self._office.post(worker, messages.Finish())
        while waiting := len(self._active):
            with trio.move_on_after(_FINISH_PATIENCE) as patience:
                await self._serve_until(lambda: len(self._active) < waiting)
            if patience.cancelled_caught:
                return

    async def _serve_until(self, condition: Callable[[], bool]) -> None:
        while True:
            for sender, message in self._office.mail():
                self._handle(sender, message)
            self._lender.attend()
            deadline = min(self._lender.deadline, self._share())
            if condition():
                return
            await self._office.wait(deadline)

    def _handle(self, sender: Member, message: object) -> None:
        match message:
            case messages.Ready() if not self._finishing:
                self._attendance[sender] = _Attendance(trio.current_time())
                self._active[sender] = None
                if news := self._office.news_for(sender):
                    self._office.post(sender, messages.Share(news))
            case messages.Progress() if sender in self._active:
                self._note_progress(sender, message)
            case messages.Share():
                self._office.hear(sender, message.shared)
            case messages.Results():
                self._lender.receive(sender, message)
            case messages.Recall(ticket, path, indexes):
                saved = self._saved.below(path)
                self._office.post(
                    sender, messages.Recalled(ticket, {i: saved[i] for i in indexes if i in saved})
                )
            case messages.Recalled():
                self._lender.redo(message)
            case EventKind.LEFT | EventKind.DIED if sender in self._attendance:
                self._attendance[sender].gone = trio.current_time()
                self._active.pop(sender, None)
                self._lender.lose(sender)

    def _note_progress(self, worker: Member, progress: messages.Progress) -> None:
        self._attendance[worker].counts = progress.counts
        for path, result in progress.results.items():
            self._saved.add(path, result)
        if self._on_report:
            for report in progress.reports:
                self._on_report(self._office.codec.loads(report))
        del self._active[worker]
        if not progress.last:
            self._active[worker] = None

    def _share(self) -> float:
        """Passes changes of shared objects on to every worker, and says when to come back."""
        now = trio.current_time()
        if now < self._next_share:
            return self._next_share
        if news := self._office.news_for("everyone"):
            self._next_share = now + len(self._active) / _SHARES_PER_SECOND
            for worker in self._active:
                self._office.post(worker, messages.Share(news))
        return math.inf

    def _statistics(self, started: float, ended: float) -> Statistics:
        workers = []
        for member, stay in self._attendance.items():
            seconds = max(0.0, min(ended, stay.gone) - max(started, stay.ready))
            workers.append(WorkerUsage.summing([stay.counts], seconds, name=member.name, site=member.site))
        return Statistics.of(ended - started, workers, self._office.counts)
