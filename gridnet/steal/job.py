"""A spawned call, and its place in the tree of calls."""

from collections.abc import Callable
from typing import Any, NoReturn

from gridnet.steal.errors import StealError
from gridnet.steal.saved import Path, Saved


class Call:
    """The scheduler's record of one job. Users hold it as a `Job`."""

    __slots__ = (
        *("function", "args", "kwargs", "parent", "index", "children", "spawned"),
        *("done", "aborted", "value", "error", "rivals", "saved", "wake"),
    )  # fmt: skip

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        parent: "Call",
        index: int,
    ) -> None:
        self.function = function
        self.args = args
        self.kwargs = kwargs
        self.parent = parent
        self.index = index
        self.children: dict[int, Call] = {}  # those whose results it has not yet taken
        self.spawned = 0
        self.done = self.aborted = False
        self.value: Any = None
        self.error: BaseException | None = None
        self.rivals: list[Call] | None = None  # aborted if this one is the first to have an answer
        self.saved: dict[int, Saved] | None = None  # its children's results from an earlier attempt
        self.wake: Callable[[], None] | None = None  # set while its thread waits for a child

    @property
    def path(self) -> Path:
        job, indexes = self, []
        while not isinstance(job, Outside):
            indexes.append(job.index)
            job = job.parent
        return (*job.known_path, *reversed(indexes))

    @property
    def name(self) -> str:
        return f"{getattr(self.function, '__name__', type(self.function).__name__)}()"

    @property
    def has_answer(self) -> bool:
        return self.done and not self.aborted and (self.value is not None or self.error is not None)

    def __reduce__(self) -> NoReturn:
        raise StealError("a Job stays with the function that spawned it: pass on its result() instead")


class Outside(Call):
    """Stands in for a parent that is not on this worker."""

    __slots__ = ("known_path",)

    def __init__(self, path: Path = ()) -> None:
        super().__init__(lambda: None, (), {}, self, 0)
        self.known_path = path

    def adopt(
        self, index: int, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Call:
        child = self.children[index] = Call(function, args, kwargs, self, index)
        self.spawned = max(self.spawned, index + 1)
        return child
