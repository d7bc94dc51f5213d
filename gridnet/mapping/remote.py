"""Results that stay where they were made."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from distributed.sizeof import safe_sizeof

from gridnet.engine.cluster import Server
from gridnet.mapping.errors import MappingError
from gridnet.mapping.recovery import report_if_suspect
from gridnet.mapping.result import Result
from gridnet.mapping.task import Task
from gridnet.pool import dumps, loads

if TYPE_CHECKING:
    from gridnet.mapping.mapper import Group

_met: ContextVar[dict["Remote", int]] = ContextVar("met")  # while a call is pickled
_inputs: ContextVar[tuple[Result, ...]] = ContextVar("inputs")  # while it is unpickled


class Remote:
    """The result of a call. Pass it to further calls, anywhere in their arguments, or fetch it.

    `nbytes` is its size by the cost model. The workers keep it for as long as this object lives.
    """

    def __init__(self, group: "Group", task: Task, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.group, self.task = group, task
        met: dict[Remote, int] = {}
        token = _met.set(met)
        try:
            self.call = Call(task.name, dumps(partial(task.function, *args, **kwargs)))
        finally:
            _met.reset(token)
        self.needs = list(met)
        self.cost = task.estimate("cost", args, kwargs)
        if task.output is None:
            self.nbytes: int = max([len(self.call.pickled), *(need.nbytes for need in self.needs)])
        else:
            self.nbytes = round(task.estimate("output", args, kwargs))
        self.abandoned = False
        # From when it is mapped:
        self.server: Server | None = None  # by the plan: after a loss, Dask knows better
        self.due = 0.0  # when it should end, on the monotonic clock
        self.dask: Any = None  # its future
        self._fetching: Future[Any] | None = None

    def result(self, timeout: float | None = None) -> Any:
        """Wait for the value, and bring it home. This starts what its group has described so far."""
        deadline = None if timeout is None else time.monotonic() + timeout
        self.ensure_started(deadline)
        self._fetching = self._fetching or self.group.fetch(self)
        result, error = self._fetching.result(seconds_until(deadline))
        if error is not None:
            raise error
        return result.open()

    def ensure_started(self, deadline: float | None = None) -> None:
        if self.dask is None and not self.abandoned:
            self.group.start(deadline)
        if self.abandoned:
            raise MappingError(f"{self.task.name} was given up, as its group ended with an error")

    def done(self) -> bool:
        """Whether the call has ended, well or not."""
        return bool(self.dask is not None and self.dask.done())

    def __bool__(self) -> NoReturn:
        raise MappingError(f"the result of {self.task.name} isn't here: branch on its .result()")

    def __eq__(self, other: object) -> bool:
        return self is other if isinstance(other, Remote) else bool(self)

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Callable[[int], Any], tuple[int]]:
        if (met := _met.get(None)) is None:
            raise MappingError(f"the result of {self.task.name} isn't here: use its .result()")
        return _input, (met.setdefault(self, len(met)),)

    def __repr__(self) -> str:
        return f"<result of {self.task.name}>"


@dataclass(frozen=True)
class Call:
    name: str
    pickled: bytes


def seconds_until(deadline: float | None) -> float | None:
    return None if deadline is None else max(0.0, deadline - time.monotonic())


def perform(call: Call, *inputs: Result) -> Result:
    """On a worker. Dask has brought the `inputs` from the workers that made them."""
    report_if_suspect()
    token = _inputs.set(inputs)
    try:
        function = loads(call.pickled)
    finally:
        _inputs.reset(token)
    try:
        value = function()
    except (SystemExit, KeyboardInterrupt, StopIteration, asyncio.CancelledError) as error:
        raise RuntimeError(f"the task raised {error!r}") from error  # these would end a worker or its loop
    return Result(call.name, safe_sizeof(value), (value,))


def _input(place: int) -> Any:
    return _inputs.get()[place].open()
