"""Running a job."""

import asyncio
import queue
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gridnet.bag import outputs
from gridnet.bag.errors import BagError
from gridnet.bag.journal import Journal, usual_folder
from gridnet.bag.replication import Policy, Statistics, WorkQueue
from gridnet.bag.steps import Steps
from gridnet.bag.task import Job, Task
from gridnet.bag.workshop import open_workshop
from gridnet.engine.attributes import parse_requires
from gridnet.engine.cluster import Cluster
from gridnet.engine.session import Session
from gridnet.errors import GridnetError
from gridnet.pool import count_cores


@dataclass(frozen=True, slots=True)
class Outcome:
    task: Task
    error: Exception | None
    worker: str | None  # None unless its grid step succeeded in this run
    journal: Journal

    def printed(self, stream: str) -> list[Path]:
        """The files with its steps' "stdout" or "stderr". They last until the run's block ends."""
        paths = (self.journal.printed(self.task, step, stream) for step in self.task.steps)
        return [path for path in paths if path.exists()]


class Run:
    """A context manager. Iterating over it runs the job, and gives each task's outcome as it ends.

    Tasks that the journal has as done come first. `fresh` forgets them, and `resume` keeps them even if
    their files have changed. Leaving the block kills whatever still runs.
    """

    def __init__(
        self,
        job: Job,
        pool: str | None = None,
        *,
        workers: int | None = None,
        policy: Policy = Policy(),  # noqa: B008
        journal: str | Path | None = None,
        fresh: bool = False,
        resume: bool = False,
    ) -> None:
        self.job = job
        self.statistics = Statistics()
        self._pool, self._workers, self._policy = pool, workers, policy
        self._keep_journal = journal is not None
        self._all_told = False
        self._ended = queue.SimpleQueue[Outcome | None]()
        with ExitStack() as stack:
            self.journal = Journal(usual_folder(job) if journal is None else Path(journal), fresh)
            stack.callback(self._close_journal)
            self._recover(trusting=resume)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._all_told &= kind is None
        self._stack.close()

    def __iter__(self) -> Iterator[Outcome]:
        done = self.journal.done
        unfinished = [task for task in self.job.tasks if task.key not in done]
        yield from [Outcome(task, None, None, self.journal) for task in self.job.tasks if task.key in done]
        if unfinished:
            workers = self._workers
            if workers is None and self._pool is None:
                workers = min(count_cores(), len(unfinished))
            session = Session(self._pool, workers, open_workshop)
            self._stack.callback(session.close)
            running = session.start(self._run(session.cluster, unfinished))
            running.add_done_callback(lambda _: self._ended.put(None))
            yield from iter(self._ended.get, None)
            running.result()
        self._all_told = True

    def _recover(self, trusting: bool) -> None:
        if self.journal.fetched.keys() - {task.key for task in self.job.tasks}:
            raise BagError(
                f"the journal {self.journal.folder} has finished tasks that are not in this job, or not in "
                "this order: name another, or pass --fresh to start over"
            )
        for record in self.journal.fetched.values():
            outputs.move_into_place(self.job, record)
        if not trusting:
            outputs.check_still_valid(self.job, self.journal)

    def _close_journal(self) -> None:
        complete = self._all_told and len(self.journal.done) == len(self.job.tasks)
        if not self._keep_journal and (complete or not self.journal.fetched):
            self.journal.remove()
        self.journal.close()

    async def _run(self, cluster: Cluster, tasks: list[Task]) -> None:
        lines = defaultdict(list)  # apart, so that tasks which wait for a worker hold no others up
        for task in tasks:
            lines[frozenset(parse_requires(task.template.requires).items())].append(task)
        for requires in lines:
            cluster.check_possible(dict(requires))
        work = WorkQueue(cluster, self._policy)
        self.statistics = work.statistics
        async with Steps(self.job, self.journal, cluster, work) as steps, asyncio.TaskGroup() as group:
            for line in lines.values():
                group.create_task(self._feed(cluster, steps, line, group))

    async def _feed(self, cluster: Cluster, steps: Steps, line: list[Task], group: asyncio.TaskGroup) -> None:
        """Start each task a little before a worker is free for it."""
        under_way: set[int] = set()
        changed = asyncio.Event()
        cluster.watchers.append(changed.set)

        async def run(task: Task) -> None:
            worker = error = None
            try:
                try:
                    if task.key not in self.journal.fetched:
                        worker = await steps.init_and_grid(task)
                finally:
                    under_way.remove(task.number)
                    changed.set()
                await steps.final(task)
            except (GridnetError, OSError) as failure:
                error = failure
            self._ended.put(Outcome(task, error, worker, self.journal))

        for task in line:
            while len(under_way) > 2 * len(cluster.servers):
                changed.clear()
                await changed.wait()
            under_way.add(task.number)
            group.create_task(run(task))
