"""Which parts of a search are finished, and the file that keeps this between runs."""

import bisect
import itertools
import json
import os
from pathlib import Path
from typing import Annotated, Self

import msgspec

from gridnet.demo.queens.errors import QueensError
from gridnet.demo.queens.search import parts

_VERSION = 1
"""Covers the layout of the file, and the numbering of borders, pieces and parts."""


class Checkpoint(msgspec.Struct, tag_field="format", tag="gridnet-nqueens"):
    version: int
    n: int
    solutions: Annotated[int, msgspec.Meta(ge=0)]
    """In the finished parts."""
    finished: list[tuple[int, int]]
    """Ranges of parts as (start, stop), in order and not touching."""

    @classmethod
    def empty(cls, n: int) -> Self:
        return cls(_VERSION, n, 0, [])

    @classmethod
    def load(cls, file: Path, n: int) -> Self:
        """What `file` holds, or an empty checkpoint if there is no such file."""
        remedy = "delete it to start again, or name another file"
        try:
            fields = json.loads(file.read_bytes())
            if (version := fields["version"]) > _VERSION:
                raise QueensError(f"{file} is a version {version} checkpoint: upgrade gridnet to resume it")
            checkpoint = msgspec.convert(fields, cls)
        except FileNotFoundError:
            return cls.empty(n)
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise QueensError(f"{file} is not an N-Queens checkpoint ({error}): {remedy}") from None
        if checkpoint.n != n:
            raise QueensError(f"{file} is a checkpoint of N={checkpoint.n}, not of N={n}: {remedy}")
        edges = [-1, *itertools.chain(*checkpoint.finished), parts(n) + 1]
        if any(before >= after for before, after in itertools.pairwise(edges)):
            raise QueensError(f"{file} is damaged (its ranges overlap or are out of bounds): {remedy}")
        return checkpoint

    def save(self, file: Path) -> None:
        """Replaces `file` in one step, so that a crash leaves the old checkpoint or the new."""
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(f".{file.name}.{os.getpid()}")
        with draft.open("wb") as output:
            output.write(msgspec.json.encode(self))
            output.flush()
            os.fsync(output.fileno())
        draft.replace(file)

    def add(self, part: int, solutions: int) -> None:
        """Records a part, unless it is known already: a dead worker's parts may be reported twice."""
        after = before = bisect.bisect(self.finished, part, key=lambda each: each[0])
        start, stop = part, part + 1
        if before and self.finished[before - 1][1] > part:
            return
        if before and self.finished[before - 1][1] == part:
            before -= 1
            start = self.finished[before][0]
        if after < len(self.finished) and self.finished[after][0] == stop:
            stop = self.finished[after][1]
            after += 1
        self.finished[before:after] = [(start, stop)]
        self.solutions += solutions

    @property
    def fraction(self) -> float:
        return sum(stop - start for start, stop in self.finished) / parts(self.n)

    def remaining(self) -> list[range]:
        edges = [0, *itertools.chain(*self.finished), parts(self.n)]
        return [
            range(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True) if start < stop
        ]
