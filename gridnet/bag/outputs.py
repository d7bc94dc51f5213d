"""Committing a task's outputs: all of them or none, whenever the run is killed.

They are fetched under temporary names beside their places. A record in the journal then decides that they
count, and the renaming that follows can be completed by a later run.
"""

import asyncio
import posixpath
from contextlib import suppress
from pathlib import Path

from gridnet.bag import files
from gridnet.bag.errors import BagError, TaskError
from gridnet.bag.files import File, Reader
from gridnet.bag.journal import Journal, Record, make_durable
from gridnet.bag.task import Job, Task
from gridnet.bag.workshop import Receipt


def results_of(job: Job, task: Task) -> str:
    return f"{job.results}/{task.number}"


async def fetch_printed(journal: Journal, task: Task, receipt: Receipt, read: Reader) -> list[Path]:
    for stream in ("stdout", "stderr"):  # a copy that failed may have been here first
        journal.printed(task, "grid", stream).unlink(missing_ok=True)
    copies = [(file, journal.printed(task, "grid", file.name)) for file in receipt.printed]
    await files.copy_all(copies, read)
    return [path for _, path in copies]


async def stage(
    job: Job, task: Task, put: list[File], receipt: Receipt, read: Reader
) -> list[tuple[str, str]]:
    """Fetch the outputs, and return the moves that would put them in place."""
    copies: list[tuple[File, Path]] = []
    moves: list[tuple[str, str]] = []
    sent = {(file.path, file.size, file.modified) for file in put}
    for name, found in receipt.outputs.items():
        for file in found:
            path = posixpath.normpath(f"{task.get.get(name) or results_of(job, task)}/{file.name}")
            if file.is_folder:
                copies.append((file, job.folder / path))
                continue
            if (job.folder / path).is_dir():
                raise TaskError(f"its output {path} can't be written: a folder has that name")
            if (str(job.folder / path), file.size, file.modified) in sent and _has_changed(job, path, file):
                continue  # the task left its copy alone, which mustn't undo an edit of the original
            staged = posixpath.join(posixpath.dirname(path), f".gridnet-{task.key}-{len(moves)}.part")
            copies.append((file, job.folder / staged))
            moves.append((staged, path))
    try:
        await files.copy_all(copies, read)
    except BaseException:
        for staged, _ in moves:
            with suppress(OSError):
                (job.folder / staged).unlink()
        raise
    return moves


def _has_changed(job: Job, path: str, then: File) -> bool:
    original = job.folder / path
    return original.exists() and original.stat().st_mtime_ns != then.modified


async def commit(job: Job, journal: Journal, record: Record, printed: list[Path]) -> None:
    def write() -> None:
        make_durable([*printed, *(job.folder / staged for staged, _ in record.moves)])
        journal.add(record)
        move_into_place(job, record)

    await asyncio.to_thread(write)


def move_into_place(job: Job, record: Record) -> None:
    for staged, path in record.moves:
        with suppress(FileNotFoundError):  # moved already
            (job.folder / staged).replace(job.folder / path)


def check_still_valid(job: Job, journal: Journal) -> None:
    """Raise `BagError` if a finished task might give something else today, or its output is gone."""
    records = journal.fetched.values()
    written = {path for record in records for _, path in record.moves}
    stamps: dict[str, str] = {}
    for task in job.tasks:
        if not (record := journal.fetched.get(task.key)):
            continue
        for path, then in record.read.items():
            if path not in written and (job.folder / path).exists():
                if path not in stamps:
                    stamps[path] = files.stamp(files.walk(".", job.folder / path))
                if stamps[path] != then:
                    raise _doubt(f"{path} has changed since task {task.number} used it")
        for _, path in record.moves:
            if "final" not in task.steps and not (job.folder / path).exists():
                raise _doubt(f"{path} is gone since task {task.number} made it")


def _doubt(reason: str) -> BagError:
    return BagError(
        f"{reason} in an earlier run of this job: pass --fresh to start over, "
        "or --resume to run only the unfinished tasks"
    )
