"""A result that arrives later."""

from collections.abc import Generator
from typing import Any

import trio


class Future:
    """Await it for the value, or for the exception. The first outcome given is final."""

    def __init__(self) -> None:
        self._done = trio.Event()
        self._value: Any = None
        self._error: BaseException | None = None

    @property
    def done(self) -> bool:
        return self._done.is_set()

    def succeed(self, value: object) -> None:
        if not self.done:
            self._value = value
            self._done.set()

    def fail(self, error: BaseException) -> None:
        if not self.done:
            self._error = error
            self._done.set()

    async def result(self) -> Any:
        await self._done.wait()
        if self._error:
            raise self._error
        return self._value

    def __await__(self) -> Generator[Any, None, Any]:
        return self.result().__await__()
