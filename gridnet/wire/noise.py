"""`Noise_NNpsk0_25519_AESGCM_SHA256`, under the names that the Noise specification uses.

-> psk, e
<- e, ee
"""

import hmac
from hashlib import sha256

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from gridnet.errors import ProtocolError

PROTOCOL_NAME = b"Noise_NNpsk0_25519_AESGCM_SHA256"  # exactly HASHLEN bytes, so it is the first hash as it is
DHLEN = 32
TAG_SIZE = 16
NONCE_SIZE = 12
_FIRST_NONCE = bytes(NONCE_SIZE)  # each handshake key seals one payload


def rekey(cipher: AESGCM) -> AESGCM:
    return AESGCM(cipher.encrypt((2**64 - 1).to_bytes(NONCE_SIZE), bytes(32), None)[:32])


class HandshakeState:
    """One side of a handshake. The initiator writes and then reads; the responder reads and then writes."""

    def __init__(self, psk: bytes, prologue: bytes, *, initiator: bool) -> None:
        self._initiator = initiator
        self._ck = self._h = PROTOCOL_NAME
        self._mix_hash(prologue)
        self._ck, temp_h, self._k = self._hkdf(psk, 3)
        self._mix_hash(temp_h)

    def write_message(self, payload: bytes) -> bytes:
        self._e = X25519PrivateKey.generate()
        public = self._e.public_key().public_bytes_raw()
        self._mix_ephemeral(public, then_ee=not self._initiator)
        ciphertext = AESGCM(self._k).encrypt(_FIRST_NONCE, payload, self._h)
        self._mix_hash(ciphertext)
        return public + ciphertext

    def read_message(self, message: bytes) -> bytes:
        public, ciphertext = message[:DHLEN], message[DHLEN:]
        try:
            self._re = X25519PublicKey.from_public_bytes(public)
            self._mix_ephemeral(public, then_ee=self._initiator)
            payload = AESGCM(self._k).decrypt(_FIRST_NONCE, ciphertext, self._h)
        except (InvalidTag, ValueError):
            raise ProtocolError("the handshake failed authentication") from None
        self._mix_hash(ciphertext)
        return payload

    def split(self) -> tuple[bytes, bytes]:
        """Return the key for sending and the key for receiving."""
        first, second = self._hkdf(b"", 2)
        return (first, second) if self._initiator else (second, first)

    def _mix_ephemeral(self, public: bytes, *, then_ee: bool) -> None:
        self._mix_hash(public)
        self._ck, self._k = self._hkdf(public, 2)
        if then_ee:
            try:
                self._ck, self._k = self._hkdf(self._e.exchange(self._re), 2)
            except ValueError:
                raise ProtocolError("the handshake has an invalid public key") from None

    def _mix_hash(self, data: bytes) -> None:
        self._h = sha256(self._h + data).digest()

    def _hkdf(self, input_key_material: bytes, num_outputs: int) -> list[bytes]:
        temp_key = hmac.digest(self._ck, input_key_material, "sha256")
        outputs = [b""]
        for index in range(1, num_outputs + 1):
            outputs.append(hmac.digest(temp_key, outputs[-1] + bytes([index]), "sha256"))
        return outputs[1:]
