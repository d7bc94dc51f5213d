"""Functions that carry a cost model."""

import math
from collections.abc import Callable
from functools import partial, update_wrapper
from numbers import Real
from typing import Any, overload

from gridnet.engine.attributes import Requires, parse_requires
from gridnet.mapping.errors import MappingError

Model = float | Callable[..., float]


class Task:
    """Calling it runs the function here. A `Mapper` runs it elsewhere."""

    def __init__(
        self,
        function: Callable[..., Any],
        cost: Model = 0.1,
        output: Model | None = None,
        requires: Requires = (),
    ) -> None:
        if not callable(function):
            raise MappingError(f"{function!r:.80} can't be called: pass the function, and then its arguments")
        update_wrapper(self, function, updated=())
        self.function, self.cost, self.output = function, cost, output
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self.requires = parse_requires(requires)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def estimate(self, what: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> float:
        """The "cost" or the "output" of one call."""
        model = getattr(self, what)
        try:
            value = model(*args, **kwargs) if callable(model) else model
        except Exception as error:
            raise MappingError(
                f"the {what} model of {self.name} raised {error!r}: it gets the call's arguments, "
                "and of another task's result it can use only .nbytes"
            ) from error
        if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
            raise MappingError(f"the {what} of {self.name} must be a number from 0 up, not {value!r:.80}")
        return float(value)


@overload
def task(function: Callable[..., Any], /) -> Task: ...
@overload
def task(
    *, cost: Model = ..., output: Model | None = ..., requires: Requires = ...
) -> Callable[[Callable[..., Any]], Task]: ...
def task(
    function: Callable[..., Any] | None = None,
    /,
    *,
    cost: Model = 0.1,
    output: Model | None = None,
    requires: Requires = (),
) -> Task | Callable[[Callable[..., Any]], Task]:
    """Give a function a cost model. Each part is a number, or a function of the call's arguments.

    `cost` is its seconds on a server of speed 1. `output` is the bytes of its result; by default, as many
    as its largest input. It runs only on workers with the attributes in `requires`.
    """
    mark = partial(Task, cost=cost, output=output, requires=requires)
    return mark if function is None else mark(function)


def as_task(function: Callable[..., Any]) -> Task:
    return function if isinstance(function, Task) else Task(function)
