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

    def open(self, received: memoryview) -> tuple[bytes, bytes]:
        """Return the payload of the whole records in `received`, and the start of the next record."""
        payloads: list[bytes] = []
        offset, available = 0, len(received)
        while (start := offset + LENGTH_SIZE) <= available:
            end = start + (received[offset] << 8 | received[offset + 1])
            if end > available:
                break
            nonce = self._next_nonce()
            try:
                payload = self._cipher.decrypt(nonce, received[start:end], None)
            except InvalidTag:
                raise ProtocolError("a record failed authentication: it was altered on the way") from None
            if not payload:
                self.ended = True
                return b"".join(payloads), b""
            payloads.append(payload)
            offset = end
        return b"".join(payloads), bytes(received[offset:])


class Ciphers(NamedTuple):
    sealer: Sealer
    opener: Opener
