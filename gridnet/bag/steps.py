"""One task's way through its init, grid and final steps. For the cluster's loop only."""

import asyncio
import os
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from gridnet.bag import files, outputs
from gridnet.bag.errors import TaskError
from gridnet.bag.files import File
from gridnet.bag.journal import STREAMS, Journal, Record, make_durable
from gridnet.bag.mirrors import Mirrors
from gridnet.bag.replication import WorkQueue
from gridnet.bag.task import Job, Task
from gridnet.bag.workshop import Order, Receipt, run_command
from gridnet.engine.attributes import parse_requires
from gridnet.engine.cluster import Cluster, Server
from gridnet.engine.sandbox import Sandbox, open_sandbox


class Steps(AsyncExitStack):
    def __init__(self, job: Job, journal: Journal, cluster: Cluster, queue: WorkQueue) -> None:
        super().__init__()
        self._job = job
        self._journal = journal
        self._cluster = cluster
        self._queue = queue
        self._mirrors = Mirrors(cluster, job.folder)
        self._turns = {"init": asyncio.Lock(), "final": asyncio.Lock()}
        self._sandboxes: dict[str, Sandbox] = {}
        cluster.scheduler.handlers["read_block"] = files.read_block

    async def init_and_grid(self, task: Task) -> str:
        """Return the name of the worker whose outputs were committed."""
        self._journal.forget_printed(task)
        if "init" in task.steps:
            await self._at_home(task, "init")
        for path in [*task.put.values(), *task.mirror.values()]:
            if not (self._job.folder / path).exists():
                raise TaskError(f"there is no {path} in {self._job.folder} to send")
        named = {name: name for name in task.mentioned() if os.path.isfile(self._job.folder / name)}  # noqa: PTH113
        sent = {
            name: list(files.walk(name, self._job.folder / path)) for name, path in (named | task.put).items()
        }
        stamps = {path: files.stamp(sent[name]) for name, path in (named | task.put).items()}
        stamps |= {path: files.stamp(self._mirrors.original(path)) for path in task.mirror.values()}
        if task.input and task.input.startswith("/") and os.path.isfile(task.input):  # noqa: PTH113
            stamps[task.input] = files.stamp(
                files.walk(".", Path(task.input))
            )  # read through a shared folder
        attempt = partial(self._attempt, task, [file for each in sent.values() for file in each])
        requires = parse_requires(task.template.requires)
        server, moves, printed = await self._queue.run(attempt, requires, task.template.repeatable)
        # The worker has its next task by now, and needn't wait for our disk.
        record = Record(task.key, stamps, moves, done="final" not in task.steps)
        await outputs.commit(self._job, self._journal, record, printed)
        return server.member.name

    async def final(self, task: Task) -> None:
        if "final" in task.steps:
            await self._at_home(task, "final")

    async def _attempt(
        self, task: Task, put: list[File], server: Server, win: Callable[[], None]
    ) -> tuple[Server, list[tuple[str, str]], list[Path]]:
        for path in task.mirror.values():
            await self._mirrors.provide(path, server)
        get = None if task.template.get is None else list(task.get)
        order = Order(
            task.steps["grid"],
            task.variables,
            files.with_content(put),
            task.mirror,
            get,
            task.template.timeout,
        )
        receipt: Receipt = await self._cluster.run(server, run_command, order)
        if not receipt.error:
            win()
        read = partial(self._cluster.ask, server, "read_block")
        printed = await outputs.fetch_printed(self._journal, task, receipt, read)
        if receipt.error:
            raise receipt.error
        return server, await outputs.stage(self._job, task, put, receipt, read), printed

    async def _at_home(self, task: Task, step: str) -> None:
        """Steps of one kind take turns, so that they can share files."""
        variables = task.variables | {"GRIDNET_RESULTS": outputs.results_of(self._job, task)}
        printed = [self._journal.printed(task, step, stream) for stream in STREAMS]
        async with self._turns[step]:
            if step not in self._sandboxes:
                folder = Path(tempfile.mkdtemp(prefix="gridnet-bag-"))
                self._sandboxes[step] = await self.enter_async_context(open_sandbox(folder))
            if status := await self._sandboxes[step].run_shell(
                task.steps[step], variables, self._job.folder, *printed
            ):
                raise TaskError.of_step(step, status)
            await asyncio.to_thread(make_durable, [path for path in printed if path.stat().st_size])
            if step == "final":
                await asyncio.to_thread(self._journal.add, Record(task.key, done=True))
