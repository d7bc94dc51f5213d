"""What a run cost, by worker and by site."""

from collections.abc import Sequence
from typing import Any, Self

import msgspec


class Counts(msgspec.Struct, kw_only=True):
    jobs: int = 0
    """Jobs executed, redone and aborted ones included."""
    steal_attempts: int = 0
    steals: int = 0
    wide_area_steals: int = 0
    """The steals whose victim was at another site."""
    messages: int = 0
    wide_area_messages: int = 0
    redone: int = 0
    """Jobs taken back from thieves that died or left."""
    busy_seconds: float = 0.0


class Usage(Counts, kw_only=True):
    seconds: float
    """How long the workers were available during the run, summed."""
    efficiency: float
    """The part of `seconds` spent in jobs."""

    @classmethod
    def summing(cls, parts: Sequence[Counts], seconds: float, **others: Any) -> Self:
        columns = {name: [getattr(part, name) for part in parts] for name in Counts.__struct_fields__}
        sums = {name: sum(column) for name, column in columns.items()}
        efficiency = min(1.0, sums["busy_seconds"] / seconds) if seconds else 0.0
        return cls(**sums, seconds=seconds, efficiency=efficiency, **others)


class WorkerUsage(Usage, kw_only=True):
    name: str
    site: str


class SiteUsage(Usage, kw_only=True):
    name: str
    workers: int


class Statistics(msgspec.Struct):
    """`str()` gives a table. A worker that died is counted up to its last word to the master."""

    seconds: float
    """From handing out the root job to getting its result."""
    total: Usage
    """Includes the master's own messages, and its redoing of the root job."""
    sites: list[SiteUsage]
    workers: list[WorkerUsage]

    @classmethod
    def of(cls, seconds: float, workers: list[WorkerUsage], master: Counts) -> Self:
        sites = []
        for site in sorted({worker.site for worker in workers}):
            there = [worker for worker in workers if worker.site == site]
            sites.append(
                SiteUsage.summing(there, sum(w.seconds for w in there), name=site, workers=len(there))
            )
        total = Usage.summing([*workers, master], sum(w.seconds for w in workers))
        return cls(seconds, total, sites, workers)

    def __str__(self) -> str:
        rows: list[tuple[str, int, Usage]] = [(site.name, site.workers, site) for site in self.sites]
        if len(rows) > 1:
            rows.append(("all", len(self.workers), self.total))
        width = max(len("site"), *(len(name) for name, _, _ in rows))
        lines = [f"{'site':{width}}  workers         jobs   steals  wide-area   messages  redone  efficiency"]
        lines += [
            f"{name:{width}} {workers:8,} {use.jobs:12,} {use.steals:8,} {use.wide_area_steals:10,}"
            f" {use.messages:10,} {use.redone:7,} {use.efficiency:11.1%}"
            for name, workers, use in rows
        ]
        return "\n".join(lines)
