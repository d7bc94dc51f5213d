"""A job's output and changes of state, as they happen."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from gridnet.deploy.orders import JobReport, Output
from gridnet.deploy.site.job import Job

_CHUNK = 256 * 1024
_QUICKEST, _SLOWEST = 0.02, 0.5


def follow(job: Job) -> Iterator[JobReport | Output]:
    told, pause = None, _QUICKEST
    offsets: dict[str, int] = {}
    while True:
        report = job.report()
        if report != told and not report.ended:
            yield (told := report)
        # Whole lines, so that those of several processes don't mingle.
        by_line = report.processes > 1 and not report.ended
        for output in _news(job.folder / "ranks", offsets, by_line):
            pause = _QUICKEST
            yield output
        if report.ended:
            yield report
            return
        yield Output()
        time.sleep(pause)
        pause = min(1.2 * pause, _SLOWEST)


def _news(folder: Path, offsets: dict[str, int], by_line: bool) -> Iterator[Output]:
    for name in sorted(os.listdir(folder), key=lambda name: (len(name), name)):  # noqa: PTH208
        rank, _, stream = name.partition(".")
        if stream not in ("out", "err"):
            continue
        with (folder / name).open("rb") as file:  # on NFS, only opening shows how long it is now
            size = os.fstat(file.fileno()).st_size
            while (offset := offsets.get(name, 0)) < size:
                data = os.pread(file.fileno(), _CHUNK, offset)
                if len(data) == _CHUNK or by_line:
                    data = data[: data.rfind(b"\n") + 1] or (data if len(data) == _CHUNK else b"")
                if not data:
                    break
                offsets[name] = offset + len(data)
                yield Output(int(rank), "out" if stream == "out" else "err", data)
