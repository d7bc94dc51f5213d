"""Records: Noise transport messages, each behind a two-byte length. An empty one ends the stream."""

from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from gridnet.errors import ProtocolError
from gridnet.wire.noise import NONCE_SIZE, TAG_SIZE, rekey

LENGTH_SIZE = 2
OVERHEAD = LENGTH_SIZE + TAG_SIZE
MAX_PAYLOAD = 65535 - TAG_SIZE
MAX_RECORD = MAX_PAYLOAD + OVERHEAD
NO_ROOM = memoryview(b"")
REKEY_INTERVAL = 2**16  # records, so at most 4 GiB under one key


class _CipherState:
    __slots__ = ("_cipher", "_n")

    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(key)
        self._n = 0

    def _next_nonce(self) -> bytes:
        """Call this before using `_cipher`, which it may replace."""
        n = self._n
        if n and not n % REKEY_INTERVAL:
            self._cipher = rekey(self._cipher)
        self._n = n + 1
        return n.to_bytes(NONCE_SIZE)


class Sealer(_CipherState):
    __slots__ = ()

    def seal(self, payload: bytes | memoryview) -> bytes:
        """Return one record."""
        nonce = self._next_nonce()
        return (len(payload) + TAG_SIZE).to_bytes(LENGTH_SIZE) + self._cipher.encrypt(nonce, payload, None)

    def seal_into(self, data: memoryview, buffer: memoryview) -> memoryview:
        """Write `data` as full records at the start of `buffer`, and return the part that they fill."""
        end = 0
        for offset in range(0, len(data), MAX_PAYLOAD):
            payload = data[offset : offset + MAX_PAYLOAD]
            size, start = len(payload) + TAG_SIZE, end + LENGTH_SIZE
            buffer[end:start] = size.to_bytes(LENGTH_SIZE)
            end = start + size
            nonce = self._next_nonce()
            self._cipher.encrypt_into(nonce, payload, None, buffer[start:end])
        return buffer[:end]


class Opener(_CipherState):
    __slots__ = ("ended",)

    def __init__(self, key: bytes) -> None:
        super().__init__(key)
        self.ended = False

    def open(self, received: memoryview, room: memoryview = NO_ROOM) -> tuple[int, bytes, bytes]:
        """Decrypt the whole records in `received`: straight into `room`, as long as they fit.

        Return how much of `room` is filled, the payload that follows, and the start of the next record.
        """
        payloads: list[bytes] = []
        filled, offset, available = 0, 0, len(received)
        while not self.ended and (start := offset + LENGTH_SIZE) <= available:
            end = start + (received[offset] << 8 | received[offset + 1])
            if end > available:
                break
            nonce, size, offset = self._next_nonce(), end - start - TAG_SIZE, end
            try:
                if 0 < size <= len(room) - filled and not payloads:
                    self._cipher.decrypt_into(nonce, received[start:end], None, room[filled : filled + size])
                    filled += size
                else:
                    payloads.append(self._cipher.decrypt(nonce, received[start:end], None))
            except InvalidTag:
                raise ProtocolError("a record failed authentication: it was altered on the way") from None
            self.ended = not size
        return filled, b"".join(payloads), b"" if self.ended else bytes(received[offset:])


class Ciphers(NamedTuple):
    sealer: Sealer
    opener: Opener
