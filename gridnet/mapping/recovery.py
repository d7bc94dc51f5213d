"""After a worker is lost: which task is to blame, and where the work is done again."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from distributed import SchedulerPlugin, get_worker

from gridnet.engine.cluster import Cluster

PATROL = 0.25  # seconds
SUSPECT = "suspect"  # the annotation of a task that has lost a worker


class Recovery(SchedulerPlugin):
    """For the cluster's loop only."""

    def __init__(self, cluster: Cluster) -> None:
        self.requires: dict[Any, Mapping[str, str]] = {}  # by Dask's key, while Dask may have to redo it
        self._cluster = cluster
        self._begun: dict[str, str] = {}  # by address, the last suspect to begin there

    async def patrol(self, turn: asyncio.Lock) -> None:
        """By the clock, as a task may still be on its way to the scheduler when its server goes."""
        self._cluster.scheduler.handlers["suspect_begins"] = self._suspect_begins
        self._cluster.scheduler.add_plugin(self)
        while True:
            await asyncio.sleep(PATROL)
            if self._cluster.scheduler.unrunnable:
                async with turn:  # or a benchmark could wait for these tasks, or be blamed for one
                    self._rehouse()

    def transition(self, key: Any, start: str, finish: str, *args: Any, **details: Any) -> None:
        if finish == "forgotten":
            self.requires.pop(key, None)

    def log_event(self, topic: str, msg: Any) -> None:
        """Only this event tells what a lost worker had been given."""
        if topic == "all" and isinstance(msg, dict) and msg.get("action") == "remove-worker":
            self._blame(msg["processing-tasks"], self._begun.pop(msg["worker"], None))

    def _suspect_begins(self, address: str, key: str) -> None:
        if address in self._cluster.servers:
            self._begun[address] = key

    def _blame(self, keys: set[str], begun: str | None) -> None:
        """Dask counts a loss against every task in the worker's queue. Take it back where we know better."""
        states = [self._cluster.scheduler.tasks[key] for key in keys]
        innocent = [state for state in states if SUSPECT in (state.annotations or ()) and state.key != begun]
        if len(innocent) < len(states):  # or an input that kills on arrival would be fetched for ever
            for state in innocent:
                state.suspicious -= 1
        for state in states:
            state.annotations = {**(state.annotations or {}), SUSPECT: True}

    def _rehouse(self) -> None:
        """Let Dask redo, on any worker that may, what was planned or stored on one that is gone."""
        scheduler = self._cluster.scheduler
        for key, state in scheduler.tasks.items():
            if key in self.requires and self._cluster.servers.keys().isdisjoint(
                state.worker_restrictions or ()
            ):
                if others := self._cluster.offering(self.requires[key]):
                    scheduler.set_restrictions({key: [server.address for server in others]})
                elif state.state == "no-worker":
                    self._cluster.note_absence(self.requires[key])
        for worker in scheduler.running:
            scheduler.transitions(scheduler.bulk_schedule_unrunnable_after_adding_worker(worker), "rehouse")


def report_if_suspect() -> None:
    """In a task, before it can do harm. This takes a round trip, which other tasks are spared."""
    worker = get_worker()
    key = worker.get_current_task()
    if SUSPECT in (worker.state.tasks[key].annotations or ()):
        report = worker.scheduler.suspect_begins(address=worker.address, key=key)
        with suppress(OSError):
            asyncio.run_coroutine_threadsafe(report, worker.loop.asyncio_loop).result()  # type: ignore[attr-defined]
