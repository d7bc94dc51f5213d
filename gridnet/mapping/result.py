"""A task's value, as Dask stores and moves it."""

from dataclasses import dataclass
from typing import Any

from distributed.protocol.serialize import dask_deserialize, dask_serialize

from gridnet.mapping.errors import MappingError
from gridnet.pool import Failure, Packed
from gridnet.pool.shipping import Buffer, lend

Header = tuple[str, int, int]  # the producer, the size, and how many of the frames are the pickle


@dataclass(eq=False, repr=False)
class Result:
    """Always survives the trip, as Dask would wait for ever for a value that doesn't.

    The value is pickled only if it moves, and unpickled only when it is opened.
    """

    producer: str
    size: int
    content: tuple[Any] | Failure | Packed  # the tuple tells a value of those types from ours

    def open(self) -> Any:
        if isinstance(content := self.content, Packed):
            try:
                self.content = content = content.unpack()
            except Exception as error:
                raise MappingError(
                    f"the result of {self.producer} can't be unpickled where it is needed: {error!r}"
                ) from error
        if isinstance(content, Failure):
            raise MappingError(
                f"the result of {self.producer} can't be pickled to leave its worker: {content.summary}"
            ) from content.exception()
        return content[0]

    def __sizeof__(self) -> int:
        return self.size


def _to_frames(result: Result) -> tuple[Header, list[Buffer]]:
    """Not by `__reduce__`: towards its scheduler Dask uses pickle's protocol 4, which copies buffers."""
    try:
        packed = lend(result.content)
    except Exception as error:
        packed = lend(Failure.of(error))
    return (result.producer, result.size, len(packed.pieces)), [*packed.pieces, *packed.buffers]


def _from_frames(header: Header, frames: list[Buffer]) -> Result:
    producer, size, pieces = header
    buffers = [bytearray(each) if memoryview(each).readonly else each for each in frames[pieces:]]
    return Result(producer, size, Packed(list(frames[:pieces]), buffers))


dask_serialize.register(Result, _to_frames)  # type: ignore[no-untyped-call]
dask_deserialize.register(Result, _from_frames)  # type: ignore[no-untyped-call]
