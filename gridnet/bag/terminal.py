"""A run as a person or a script sees it: the tasks' output in order, failures at once, and a summary."""

import shutil
import sys
import time
import warnings
from dataclasses import asdict
from typing import Any, BinaryIO

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from gridnet.bag.errors import TaskError
from gridnet.bag.run import Outcome, Run
from gridnet.logs import printable

SOME_FAILED, ALL_FAILED = 3, 4
LISTED = 10  # failed tasks that the summary names


class Terminal:
    def __init__(self, run: Run, quiet: bool = False, relay: bool = True) -> None:
        """With `quiet`, only failures are told. Without `relay`, the tasks' output is kept for `report`."""
        self._run, self._quiet, self._relay = run, quiet, relay
        self._outcomes: dict[int, Outcome] = {}
        self._failed: list[Outcome] = []
        self._next = 1  # the number of the task whose output is due
        self._started = time.monotonic()
        self._line_open = False
        console = Console(stderr=True)
        self._progress = Progress(
            *(
                BarColumn(),
                MofNCompleteColumn(),
                TimeElapsedColumn(),
                TimeRemainingColumn(),
                "{task.description}",
            ),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=quiet or not console.is_terminal,
        )

    def follow(self) -> int:
        """Run the job, and return the exit status."""
        total, earlier = len(self._run.job.tasks), len(self._run.journal.done)
        if earlier:
            self._note(f"{earlier:,} of {total:,} tasks were done in an earlier run (--fresh starts over)")
        bar = self._progress.add_task("", total=total)
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: self._say(str(message))
                self._show_bar()
                for outcome in self._run:
                    self._take(outcome)
                    failures = f"[red]{len(self._failed):,} failed" if self._failed else ""
                    self._progress.update(bar, advance=1, description=failures)
        except KeyboardInterrupt:
            done = len(self._run.journal.done)
            self._say(f"interrupted with {done:,} of {total:,} tasks done: run it again to resume")
            raise
        finally:
            self._hide_bar()
        self._summarise()
        return 0 if not self._failed else ALL_FAILED if len(self._failed) == total else SOME_FAILED

    def report(self) -> dict[str, Any]:
        tasks = [_describe(outcome) for _, outcome in sorted(self._outcomes.items())]
        seconds = time.monotonic() - self._started
        return {
            "failed": len(self._failed),
            "seconds": seconds,
            **asdict(self._run.statistics),
            "tasks": tasks,
        }

    def _take(self, outcome: Outcome) -> None:
        self._outcomes[outcome.task.number] = outcome
        if outcome.error:
            self._failed.append(outcome)
            self._say(f"task {outcome.task.number} ({_label(outcome)}) failed: {outcome.error}")
            self._copy(outcome, "stderr")
        while due := self._outcomes.get(self._next):
            self._copy(due, "stdout")
            if not due.error:
                self._copy(due, "stderr")
            self._next += 1

    def _copy(self, outcome: Outcome, stream: str) -> None:
        if not self._relay:
            return
        target: BinaryIO = getattr(sys, f"__{stream}__").buffer
        for path in outcome.printed(stream):
            on_screen = target.isatty()
            if on_screen:
                self._hide_bar()
            with path.open("rb") as file:
                shutil.copyfileobj(file, target)
                if file.tell() and (on_screen or stream == "stderr"):
                    file.seek(-1, 1)
                    self._line_open = file.read() != b"\n"
            target.flush()
            self._show_bar()

    def _show_bar(self) -> None:
        if not (self._progress.disable or self._line_open):  # it would wipe out an unfinished line
            self._progress.live.start(refresh=False)

    def _hide_bar(self) -> None:
        self._progress.live.stop()

    def _summarise(self) -> None:
        job, statistics = self._run.job, self._run.statistics
        if (job.folder / job.results).exists():
            self._note(f"the files that the tasks made are in {job.folder / job.results}")
        summary = f"{len(job.tasks) - len(self._failed):,} of {len(job.tasks):,} tasks done"
        summary += f" in {time.monotonic() - self._started:.1f} s"
        if statistics.replicas or statistics.restarts:
            summary += f"; {statistics.replicas} replicas and {statistics.restarts} restarts"
            summary += f" wasted {statistics.wasted_seconds:.1f} s of the workers' time"
        self._note(summary)
        if self._failed:
            listed = sorted(self._failed, key=lambda outcome: outcome.task.number)[:LISTED]
            names = ", ".join(map(_label, listed)) + ", …" * (len(self._failed) > LISTED)
            self._say(f"{len(self._failed):,} failed: {names}; running the job again retries only those")
            if any(b"No such file" in _tail(outcome) for outcome in listed):
                self._say(
                    "tasks run in a scratch folder: --put or --mirror brings other files and folders there"
                )

    def _note(self, message: str) -> None:
        if not self._quiet:
            self._say(message)

    def _say(self, message: str) -> None:
        print("\n" * self._line_open + f"gridnet: {message}", file=sys.stderr, flush=True)
        self._line_open = False


def _label(outcome: Outcome) -> str:
    return printable(outcome.task.label, 60)


def _tail(outcome: Outcome) -> bytes:
    for path in outcome.printed("stderr"):
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - 1000))
            if text := file.read():
                return text
    return b""


def _describe(outcome: Outcome) -> dict[str, Any]:
    task, error = outcome.task, outcome.error
    printed = {
        stream: b"".join(path.read_bytes() for path in outcome.printed(stream)).decode(errors="replace")
        for stream in ("stdout", "stderr")
    }
    status = error.status if isinstance(error, TaskError) else None if error else 0
    return {
        "number": task.number,
        "input": task.input,
        "status": status,
        "error": error and str(error),
        "worker": outcome.worker,
        **printed,
    }
