"""Messages between members, as bytes. No I/O.

A letter is a header, the size of each buffer, the tag, the pickle, and the buffers. Every header also
acknowledges the other direction; one with the number 0 does nothing else.
"""

import struct
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from gridnet.errors import ProtocolError
from gridnet.pool import limits
from gridnet.pool.errors import RefusedError
from gridnet.pool.shipping import LARGE, Buffer, Packed, allocate

_HEADER = struct.Struct("!QQQ?HIQ")  # number, acknowledged, reference, urgent, tag size, buffers, pickle size
_MOST_BUFFERS = limits.MESSAGE_BYTES // LARGE


@dataclass(slots=True)
class Letter:
    tag: str
    content: Packed
    reference: int = 0  # ties a reply to its call
    urgent: bool = False  # acknowledge at once
    number: int = 0
    size: int = 0

    def __post_init__(self) -> None:
        self.size = _HEADER.size + sum(map(len, self.content.pieces)) + sum(map(len, self.content.buffers))
        if self.size > limits.MESSAGE_BYTES:
            raise RefusedError(f"a message holds at most {limits.MESSAGE_BYTES} bytes: send it in parts")

    def encode(self, acknowledged: int) -> list[Buffer]:
        pieces, buffers, tag = self.content.pieces, self.content.buffers, self.tag.encode()
        sizes = len(tag), len(buffers), sum(map(len, pieces))
        head = _HEADER.pack(self.number, acknowledged, self.reference, self.urgent, *sizes)
        if buffers:
            head += struct.pack(f"!{len(buffers)}Q", *map(len, buffers))
        return [head + tag, *pieces, *buffers]


PING = "\0ping"  # tags that start with a NUL are the pool's own
NOTHING = Packed([], [])
RECEIPT = Letter("", NOTHING)


class Decoder:
    def __init__(self) -> None:
        self._rest = b""
        self._unfinished: tuple[Letter, int] | None = None
        self._holes: deque[memoryview] = deque()  # what the unfinished letter still lacks

    @property
    def room(self) -> memoryview | None:
        """Where the next bytes belong, if they are many. Put them there, and call `filled`."""
        return self._holes[0] if self._holes and len(self._holes[0]) >= LARGE else None

    def filled(self, size: int) -> Iterator[tuple[Letter, int]]:
        self._holes[0] = self._holes[0][size:]
        return self.feed(b"")

    def feed(self, data: bytes | bytearray) -> Iterator[tuple[Letter, int]]:
        """Yield each letter that `data` completes, with the number that it acknowledges."""
        view = memoryview(self._rest + data if self._rest else data)
        while True:
            if not self._unfinished:
                view = self._begin(view)
            view = self._fill(view)
            if self._holes or not self._unfinished:
                break
            finished, self._unfinished = self._unfinished, None
            yield finished
        self._rest = bytes(view)

    def _begin(self, view: memoryview) -> memoryview:
        if len(view) < _HEADER.size:
            return view
        number, acknowledged, reference, urgent, tag_size, count, pickle_size = _HEADER.unpack_from(view)
        if count > _MOST_BUFFERS:
            raise ProtocolError("a message has too many buffers")
        tag_start = _HEADER.size + 8 * count
        end = tag_start + tag_size
        if len(view) < end:
            return view
        sizes = (pickle_size, *struct.unpack_from(f"!{count}Q", view, _HEADER.size))
        if _HEADER.size + sum(sizes) > limits.MESSAGE_BYTES:
            raise ProtocolError("a message is too large")
        parts = [allocate(size) for size in sizes]
        self._holes.extend(map(memoryview, parts))
        tag = str(view[tag_start:end], errors="replace")
        self._unfinished = (
            Letter(tag, Packed([parts[0]], [*parts[1:]]), reference, urgent, number),
            acknowledged,
        )
        return view[end:]

    def _fill(self, view: memoryview) -> memoryview:
        while self._holes:
            hole = self._holes.popleft()
            size = min(len(hole), len(view))
            hole[:size], view = view[:size], view[size:]
            if size < len(hole):
                self._holes.appendleft(hole[size:])
                break
        return view
