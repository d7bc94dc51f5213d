"""Jobs and results as bytes.

The user's functions, classes and shared objects reach each worker once, at the start of the run, and are
referred to by number afterwards. That keeps a steal small, and gives all jobs on a worker the same globals.
"""

import hashlib
import io
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from gridnet.pool import shipping
from gridnet.steal.job import Call
from gridnet.steal.shared import Replicas, Shared

_loading: ContextVar["Codec"] = ContextVar("codec")


def find_code(*things: object) -> list[Any]:
    """The functions, classes, modules and shared objects that `things` need."""
    found: list[Any] = []

    def note(thing: object) -> None:
        if isinstance(thing, FunctionType | type | ModuleType | Shared | shipping.CachedFunction):
            found.append(thing)

    _Pickler(SimpleNamespace(write=lambda _: None), note).dump(things)
    return found


class Codec:
    """Pickles for one member of one run. `code` is its copy of what `find_code` gave the master."""

    def __init__(self, code: list[Any], replicas: Replicas) -> None:
        self._code = code
        self._replicas = replicas
        self._numbers = {id(thing): number for number, thing in enumerate(code)}
        for thing in code:
            if isinstance(thing, Shared):
                replicas.adopt(thing)

    def dumps(self, thing: object, limit: int | None = None) -> bytes:
        """Raises `OverflowError` as soon as the pickle passes `limit` bytes."""
        file = io.BytesIO() if limit is None else _Limited(limit)
        _Pickler(file, self._reduce).dump(thing)
        return file.getvalue()

    def pack(self, thing: object) -> shipping.Packed:
        """For what may be large: arrays are copied once, and never into a pickle."""
        return shipping.lend(thing, partial(_Pickler, reduce=self._reduce)).copy()

    def loads(self, data: bytes | shipping.Packed) -> Any:
        token = _loading.set(self)
        try:
            return shipping.loads(data) if isinstance(data, bytes) else data.unpack()
        finally:
            _loading.reset(token)

    def digest(self, job: Call, limit: int) -> bytes:
        """Tells different calls apart, and is the same on every worker for the same call."""
        file = _Limited(limit)
        pickler = _Pickler(file, self._identify)
        pickler.fast = True  # Without the memo, it doesn't matter which equal objects are identical.
        pickler.dump((job.function, job.args, job.kwargs))
        return hashlib.blake2b(file.getvalue(), digest_size=16).digest()

    def _reduce(self, thing: object) -> Any:
        if isinstance(thing, Shared):
            return _replica, self._replicas.adopt(thing).__reduce__()
        number = self._numbers.get(id(thing))
        return None if number is None else (_numbered, (number,))

    def _identify(self, thing: object) -> Any:
        if isinstance(thing, Shared):
            return _numbered, (thing._key,)
        if isinstance(thing, FunctionType) and "<" in thing.__qualname__ and id(thing) not in self._numbers:
            # Made by a job: it is told by where it was written and what it captured, apart from itself.
            captured = [
                cell.cell_contents for cell in thing.__closure__ or () if cell.cell_contents is not thing
            ]
            code = thing.__code__
            source = code.co_filename, code.co_firstlineno, code.co_code, code.co_consts, code.co_names
            return _numbered, (source, captured, thing.__defaults__, thing.__kwdefaults__)
        return self._reduce(thing)


def _numbered(number: int) -> Any:
    return _loading.get()._code[number]


def _replica(rebuild: Callable[..., Shared[Any]], state: tuple[Any, ...]) -> Shared[Any]:
    return _loading.get()._replicas.adopt(rebuild(*state))


class _Pickler(shipping.Pickler):
    """Lets `reduce` replace any object; where it gives None, the object is pickled as usual."""

    def __init__(self, file: Any, reduce: Callable[[object], Any], **options: Any) -> None:
        super().__init__(file, **options)
        self._reduce = reduce

    def reducer_override(self, thing: object) -> Any:
        return self._reduce(thing) or super().reducer_override(thing)


class _Limited(io.BytesIO):
    def __init__(self, limit: int) -> None:
        self._limit = limit

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > self._limit:
            raise OverflowError(f"more than {self._limit} bytes")
        return super().write(data)
