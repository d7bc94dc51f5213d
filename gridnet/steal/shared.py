"""Values that every job of a run can read and improve."""

import threading
import uuid
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from gridnet.pool.shipping import dumps

T = TypeVar("T")


class Shared(Generic[T]):
    """A value with a copy on every worker, such as the best solution found so far.

    Reading `value` is local and may lag behind other workers. `merge(old, new)` combines two values
    without changing either, and must give the same outcome in any order and however often it is repeated,
    as `min`, `max` and set union do. When a job's result arrives, so have all the updates it made.
    """

    def __init__(self, value: T, merge: Callable[[T, T], T], *, _key: bytes | None = None) -> None:
        self.value = value
        self._merge = merge
        self._key = _key or uuid.uuid4().bytes
        self._version = 1
        self._lock = threading.Lock()
        self._on_change: Callable[[], None] | None = None

    def update(self, value: T) -> None:
        """Merges `value` in: here at once, and soon on every other worker."""
        with self._lock:
            merged = self._merge(self.value, value)
            if _same(merged, self.value):
                return
            self.value = merged
            self._version += 1
        if self._on_change:
            self._on_change()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self._key, self.value, self._merge)

    def __repr__(self) -> str:
        return f"Shared({self.value!r})"


def _same(one: object, other: object) -> bool:
    try:
        return one is other or bool(one == other)
    except ValueError:  # Arrays compare element by element.
        return dumps(one) == dumps(other)


def _rebuild(key: bytes, value: T, merge: Callable[[T, T], T]) -> Shared[T]:
    return Shared(value, merge, _key=key)


class Replicas:
    """One member's copies of a run's shared objects, and who has been told which version."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._copies: dict[bytes, Shared[Any]] = {}
        self._told: dict[tuple[object, bytes], int] = {}

    def adopt(self, shared: Shared[T]) -> Shared[T]:
        """This member's one copy of `shared`, brought up to date with it."""
        copy = self._copies.setdefault(shared._key, shared)
        copy._on_change = self._on_change
        if copy is not shared:
            copy.update(shared.value)
        return copy

    def news_for(self, listener: object) -> list[Shared[Any]]:
        """The objects that changed since `listener` was last told. The caller tells it now."""
        news = []
        for key, copy in list(self._copies.items()):
            if self._told.get((listener, key), 0) != copy._version:
                self._told[listener, key] = copy._version
                news.append(copy)
        return news

    def heard_from(self, speaker: object, news: list[Shared[Any]]) -> None:
        """Merges `news` in, and notes where `speaker` needn't be told its own values back."""
        for shared in news:
            copy = self.adopt(shared)
            with copy._lock:
                if _same(copy.value, shared.value):
                    self._told[speaker, copy._key] = copy._version
