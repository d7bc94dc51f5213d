"""The bookkeeping of a resumable stream: what to send again after a break, and what not to take twice.

Every byte has an offset, and the end of the stream has one too. A frame is a kind and two numbers.
"""

import struct
from collections import deque
from enum import IntEnum

from gridnet.errors import ProtocolError

WINDOW = 16 * 1024 * 1024  # what may be sent and not yet read; it bounds the buffers at both ends
MAX_CHUNK = 1024 * 1024
_ACKNOWLEDGE_EVERY = WINDOW // 8
_TINY = 2048
_HEADER = struct.Struct(">BQQ")


class _Kind(IntEnum):
    DATA = 0  # offset, size; the bytes follow. With none, it asks for an ACK
    END = 1  # offset
    ACK = 2  # how much has arrived, how much the application has read; also the heartbeat
    CLOSED = 3  # the other end wants nothing more


def _append(chunks: deque[bytes], data: bytes) -> None:
    if chunks and len(chunks[-1]) + len(data) < _TINY:
        chunks[-1] += data  # or a million one-byte writes would cost far more than a megabyte
    else:
        chunks.append(data)


class Ledger:
    def __init__(self) -> None:
        self.ending = False  # no more will be written
        self.ended = False  # no more will arrive
        self.closed_by_peer = False
        self.wants_ack = False  # of all that is written
        self.acknowledged = 0
        self._unsent: deque[bytes] = deque()
        self._unacknowledged: deque[bytes] = deque()
        self._oldest = self._sent = self._written = self._read_by_peer = 0
        self._end_sent = False
        self._unread: deque[bytes] = deque()
        self._taken = 0  # of the first unread chunk
        self.arrived = self._read = self._reported = 0
        self.rewind()

    def rewind(self) -> None:
        """Start again on a new carrier, from the last byte known to have arrived."""
        self._unsent.extendleft(reversed(self._unacknowledged))
        self._unacknowledged.clear()
        self._sent, self._end_sent = self._oldest, False
        self._header = b""
        self._frame_at = self._frame_end = 0
        self.owes_ack = True

    # Sending.

    @property
    def room(self) -> int:
        return min(MAX_CHUNK, WINDOW - (self._written - self._read_by_peer))

    @property
    def delivered(self) -> bool:
        return self.acknowledged == self._written + self.ending

    def write(self, data: bytes) -> None:
        _append(self._unsent, data)
        self._written += len(data)

    def next_frames(self) -> bytes:
        """What to put on the carrier now, if anything."""
        frames = []
        if self.owes_ack:
            frames.append(_HEADER.pack(_Kind.ACK, self.arrived + self.ended, self._read))
            self.owes_ack, self._reported = False, self.arrived + self._read
        size = 0
        while self._unsent and size < MAX_CHUNK // 4:
            chunk = self._unsent.popleft()
            self._unacknowledged.append(chunk)
            frames += _HEADER.pack(_Kind.DATA, self._sent, len(chunk)), chunk
            self._sent += len(chunk)
            size += len(chunk)
        if self.wants_ack and not self._unsent:
            frames.append(_HEADER.pack(_Kind.DATA, self._sent, 0))
            self.wants_ack = False
        if self.ending and not self._unsent and not self._end_sent:
            frames.append(_HEADER.pack(_Kind.END, self._sent, 0))
            self._end_sent = True
        return b"".join(frames)

    @staticmethod
    def closing_frame() -> bytes:
        return _HEADER.pack(_Kind.CLOSED, 0, 0)

    # Receiving.

    def read(self, limit: int) -> bytes:
        if not self._unread:
            return b""
        data = self._unread[0][self._taken : self._taken + limit]
        self._taken += len(data)
        if self._taken == len(self._unread[0]):
            self._unread.popleft()
            self._taken = 0
        self._read += len(data)
        self._note_progress()
        return data

    def feed(self, data: bytes) -> None:
        position = 0
        while position < len(data):
            if self._frame_at < self._frame_end:
                size = min(self._frame_end - self._frame_at, len(data) - position)
                if (repeated := self.arrived - self._frame_at) < size:
                    _append(self._unread, data[position + repeated : position + size])
                    self.arrived += size - repeated
                self._frame_at += size
            else:
                size = _HEADER.size - len(self._header)
                self._header += data[position : position + size]
                if len(self._header) == _HEADER.size:
                    header, self._header = self._header, b""
                    self._take_header(*_HEADER.unpack(header))
            position += size
        self._note_progress()

    def _note_progress(self) -> None:
        self.owes_ack |= self.arrived + self._read - self._reported >= _ACKNOWLEDGE_EVERY

    def _take_header(self, kind: int, first: int, second: int) -> None:
        limit = self.arrived if self.ended else self._read + WINDOW
        if kind == _Kind.DATA and first <= self.arrived and first + second <= limit:
            self._frame_at, self._frame_end = first, first + second
            self.owes_ack |= not second
        elif kind == _Kind.END and first == self.arrived:
            self.ended = self.owes_ack = True
        elif (
            kind == _Kind.ACK and second <= min(first, self._written) and first <= self._written + self.ending
        ):
            self.acknowledged = max(self.acknowledged, first)
            self._read_by_peer = max(self._read_by_peer, second)
            self._forget_acknowledged()
        elif kind == _Kind.CLOSED:
            self.closed_by_peer = True
        else:
            raise ProtocolError("a resumable stream's frame doesn't fit what came before")

    def _forget_acknowledged(self) -> None:
        for chunks in self._unacknowledged, self._unsent:
            while chunks and self._oldest + len(chunks[0]) <= self.acknowledged:
                self._oldest += len(chunks.popleft())
            if chunks:
                break
        self._sent = max(self._sent, self._oldest)
