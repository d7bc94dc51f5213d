"""Objects and code as bytes. The user's own code travels by value; what is installed travels by name."""

import io
import marshal
import mmap
import pickle
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import _lru_cache_wrapper, lru_cache
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, Self, TypeVar

import cloudpickle

from gridnet.pool.errors import PoolError, PythonVersionError
from gridnet.pool.users_code import by_value, is_users

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
LARGE = 64 * 2**10  # from this size, buffers are sent from where they lie
_HUGE = 4 * 2**20

Buffer = bytes | bytearray | memoryview
CachedFunction = _lru_cache_wrapper  # pickles by name, even from a script


@dataclass(frozen=True, slots=True)
class Packed:
    """A pickle in `pieces`, and the large `buffers` that were kept out of it."""

    pieces: list[Buffer]
    buffers: list[Buffer]

    @property
    def is_borrowed(self) -> bool:
        """Whether it refers to memory that its sender could still change."""
        return bool(self.buffers) or any(type(piece) is not bytes for piece in self.pieces)

    def copy(self) -> "Packed":
        return Packed([bytes(each) for each in self.pieces], [_copy(each) for each in self.buffers])

    def unpack(self) -> Any:
        data = self.pieces[0] if len(self.pieces) == 1 else b"".join(self.pieces)
        return pickle.loads(data, buffers=self.buffers)

    def __reduce__(self) -> tuple[Any, ...]:
        """Inside another message, the buffers stay out of that pickle too."""
        return Packed, (self.pieces, list(map(pickle.PickleBuffer, self.buffers)))


def allocate(size: int) -> bytearray | memoryview:
    """Room for a buffer. Filling a big one is mostly page faults, unless its pages are huge."""
    if size < _HUGE:
        return bytearray(size)
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(memory)


def _copy(buffer: Buffer) -> Buffer:
    copy = allocate(len(buffer))
    copy[:] = buffer
    return copy


def dumps(thing: object) -> bytes:
    with io.BytesIO() as file:
        Pickler(file).dump(thing)
        return file.getvalue()


loads = pickle.loads


def pack(thing: object) -> Packed:
    """Pickle once, to send to many."""
    return thing if isinstance(thing, Packed) else Packed([dumps(thing)], [])


def lend(thing: object, make_pickler: Callable[..., Any] | None = None) -> Packed:
    """Like `pack`, but large buffers are referred to instead of copied."""
    if isinstance(thing, Packed):
        return thing
    packed = Packed([], [])

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < LARGE:
            return True
        packed.buffers.append(buffer.raw())
        return False

    file = SimpleNamespace(write=packed.pieces.append)
    (make_pickler or Pickler)(file, buffer_callback=is_small).dump(thing)
    return packed


class RemoteTraceback(Exception):
    """Where an exception was raised in another process."""


@dataclass(frozen=True, slots=True)
class Failure:
    """An exception in a form that always survives the trip."""

    pickled: bytes
    summary: str
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        pickled = b""
        if isinstance(error, Exception):  # somebody else's SystemExit is not ours
            with suppress(Exception):
                pickled = dumps(error)
        summary = "".join(traceback.format_exception_only(error)).strip()
        return cls(pickled, summary, "".join(traceback.format_exception(error)))

    def exception(self) -> Exception:
        """The original, or a `PoolError` with its text if it can't be rebuilt here."""
        error: Exception = PoolError(self.summary)
        with suppress(Exception):
            error = loads(self.pickled)
        error.__cause__ = RemoteTraceback(f"\n{self.traceback}")
        return error


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends the modules beside the script by value, and marks code with its version of Python."""

    def reducer_override(self, thing: object) -> Any:
        if isinstance(thing, CodeType):
            return _load_code, (PYTHON, marshal.dumps(thing))
        if isinstance(thing, ModuleType) and thing.__name__ != "__main__" and is_users(thing.__name__):
            # Made first and filled afterwards, so that modules may import each other.
            contents = {key: value for key, value in vars(thing).items() if key not in _IMPORT_MACHINERY}
            return ModuleType, (thing.__name__,), contents
        if not (isinstance(thing, _DEFINITIONS) and is_users(thing.__module__)):
            return super().reducer_override(thing)
        if isinstance(thing, CachedFunction):
            return _cache, (thing.__wrapped__, thing.cache_parameters())
        with by_value(thing.__module__):  # cloudpickle keeps its way with a TypeVar in the table
            return self.dispatch_table.get(type(thing), super().reducer_override)(thing)


_DEFINITIONS = FunctionType, type, CachedFunction, TypeVar
_IMPORT_MACHINERY = {"__builtins__", "__loader__", "__spec__"}


def _load_code(python: str, code: bytes) -> Any:
    if python != PYTHON:
        raise PythonVersionError(
            f"code from Python {python} cannot run on Python {PYTHON}: use one version throughout the pool"
        )
    return marshal.loads(code)


def _cache(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)
