"""A group's mapping, for people to read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    number: int  # from 1, in the order of description
    task: str
    worker: str
    site: str
    speed: float
    start: float  # seconds after the mapping
    end: float
    needs: tuple[int, ...]  # the steps whose results it takes


@dataclass(frozen=True)
class Plan:
    """What the model expects. `seconds` includes bringing home the results that no step needs."""

    steps: tuple[Step, ...]
    seconds: float

    def __str__(self) -> str:
        rows = [("step", "task", "worker", "site", "speed", "start", "end", "needs")]
        for step in self.steps:
            figures = f"{step.speed:.3g}", f"{step.start:.2f}", f"{step.end:.2f}"
            rows.append(
                (
                    str(step.number),
                    step.task,
                    step.worker,
                    step.site,
                    *figures,
                    " ".join(map(str, step.needs)),
                )
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        return "\n".join([*lines, f"expected to take {self.seconds:.2f} s"])
