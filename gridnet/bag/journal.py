"""What a job has achieved, kept so that a killed run can resume. docs/bags.md describes the format."""

import fcntl
import hashlib
import json
import os
import shutil
import threading
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from gridnet.bag.errors import BagError
from gridnet.bag.task import Job, Task
from gridnet.settings import home_folder

VERSION = 1
STREAMS = ("stdout", "stderr")


class Record(Struct, omit_defaults=True):
    """A task's outputs are safe at home; or, with `done` alone, its final step has succeeded too."""

    task: str
    read: dict[str, str] = {}  # a stamp for each path that it was sent
    moves: list[tuple[str, str]] = []  # each output's temporary path, and its real one
    done: bool = False


def usual_folder(job: Job) -> Path:
    """The same job, started from the same folder, finds the same journal."""
    place = hashlib.sha256(os.fsencode(job.folder)).hexdigest()[:8]
    return home_folder() / "journals" / f"{job.key}-{place}"


def make_durable(paths: Iterable[Path]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Journal:
    """Only one run at a time can have it open. Records may be added from any thread."""

    def __init__(self, folder: Path, fresh: bool = False) -> None:
        self.folder = folder.absolute()
        self.fetched: dict[str, Record] = {}  # by task key; those that are done are among them
        self.done: set[str] = set()
        self._lock = threading.Lock()
        if folder.is_file():
            raise BagError(f"a journal is a folder, and {folder} is a file: name another")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file = (folder / "journal.jsonl").open("a+b")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if fresh:
                self._file.truncate(0)
            self._read()
        except BaseException as error:
            self.close()
            if isinstance(error, BlockingIOError):
                raise BagError(
                    f"this job is running already: another run holds the journal {folder}"
                ) from None
            raise

    def printed(self, task: Task, step: str, stream: str) -> Path:
        """The file with what a step wrote to "stdout" or "stderr". It may be missing if that was nothing."""
        return self.folder / f"{task.key}.{step}.{stream}"

    def forget_printed(self, task: Task) -> None:
        for step in task.steps:
            for stream in STREAMS:
                self.printed(task, step, stream).unlink(missing_ok=True)

    def add(self, record: Record) -> None:
        self._append(msgspec.to_builtins(record))
        self._take(record)

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def remove(self) -> None:
        (self.folder / "journal.jsonl").unlink(missing_ok=True)  # first, so that it never lacks an output
        shutil.rmtree(self.folder, ignore_errors=True)

    def _take(self, record: Record) -> None:
        self.fetched.setdefault(record.task, record)
        if record.done:
            self.done.add(record.task)

    def _append(self, line: object) -> None:
        with self._lock:
            self._file.write(json.dumps(line).encode() + b"\n")  # json, as file names need not be UTF-8
            self._file.flush()
        os.fsync(self._file)

    def _read(self) -> None:
        self._file.seek(0)
        whole = (data := self._file.read())[: data.rfind(b"\n") + 1]  # a kill may have torn the last line
        lines = whole.splitlines()
        try:
            if lines and json.loads(lines[0])["version"] != VERSION:
                raise BagError(f"the journal {self.folder} is from a later gridnet: upgrade, or pass --fresh")
            for line in lines[1:]:
                self._take(msgspec.convert(json.loads(line), Record))
        except (ValueError, KeyError, TypeError, RecursionError, msgspec.ValidationError):
            raise BagError(f"the journal {self.folder} is damaged: pass --fresh to start over") from None
        self._file.truncate(len(whole))
        if not lines:
            self._append({"version": VERSION})
