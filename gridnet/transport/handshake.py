"""The handshake on a socket, in both roles: hello, welcome or refusal, and the dialler's pick."""

import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from trio.lowlevel import wait_readable

from gridnet.errors import PortClosedError, ProtocolError, WrongNodeError
from gridnet.keys import key_id
from gridnet.transport import sockets
from gridnet.wire import preamble
from gridnet.wire.codec import Message, decode, encode
from gridnet.wire.members import Refusal
from gridnet.wire.noise import HandshakeState
from gridnet.wire.preamble import Preamble, Status, Suite
from gridnet.wire.records import LENGTH_SIZE, OVERHEAD, Ciphers, Opener, Sealer

_PICK = b"\x01"

HelloT = TypeVar("HelloT", bound=Message)
WelcomeT = TypeVar("WelcomeT", bound=Message)


class Credential:
    """A key, and the preamble that announces it."""

    def __init__(self, suite: Suite, key: bytes) -> None:
        self.key = key
        self.preamble = Preamble(suite, key_id(key))
        self.prologue = self.preamble.encode()


class Offer(NamedTuple, Generic[WelcomeT]):
    """A connection that the other end has welcomed, but won't accept until it is picked."""

    sock: socket.socket
    ciphers: Ciphers
    welcome: WelcomeT

    def pick(self) -> None:
        with sockets.ClosedOnError(self.sock):
            self.sock.sendall(self.ciphers.sealer.seal(_PICK))  # the buffer is empty, so this never waits

    def close(self) -> None:
        self.sock.close()


async def initiate(
    sock: socket.socket, credential: Credential, hello: Message, welcome_type: type[WelcomeT]
) -> Offer[WelcomeT]:
    """Say hello. A failure closes the socket and raises an `OSError` that names the cause."""
    with sockets.ClosedOnError(sock):
        state = HandshakeState(credential.key, credential.prologue, initiator=True)
        message = state.write_message(encode(hello))
        await sockets.send_all(sock, credential.prologue + len(message).to_bytes(LENGTH_SIZE) + message)
        await wait_readable(sock)
        try:
            status, size = preamble.decode_answer(await _receive_opening(sock, preamble.ANSWER_SIZE))
            body = await sockets.receive_exactly(sock, size)
            if status != Status.HANDSHAKE:
                raise preamble.refusal_error(status, body)
            reply: Any = decode(state.read_message(body), welcome_type | Refusal)
        except ProtocolError as error:
            raise WrongNodeError(str(error)) from None
        if isinstance(reply, Refusal):
            raise (WrongNodeError if reply.wrong_node else PortClosedError)(reply.reason)
        return Offer(sock, _ciphers(state), reply)


async def receive_preamble(sock: socket.socket) -> Preamble:
    opening = preamble.decode_preamble(await _receive_opening(sock, preamble.PREAMBLE_SIZE))
    if opening.version != preamble.VERSION:
        raise _refused(sock, Status.WRONG_VERSION, f"protocol version {opening.version} is not spoken here")
    return opening


async def respond(
    sock: socket.socket,
    opening: Preamble,
    credential: Credential,
    hello_type: type[HelloT],
    decide: Callable[[HelloT], Message],
) -> tuple[HelloT, Ciphers]:
    """Answer with what `decide` gives, and return once the dialler has picked this connection.

    A hello can be replayed, so `decide` must not act on it. A refusal raises `ConnectionRefusedError`.
    """
    if opening.suite != credential.preamble.suite:
        kind = "router" if credential.preamble.suite == Suite.ROUTER else "node"
        raise _refused(sock, Status.WRONG_SUITE, f"this address belongs to a {kind}, which wasn't asked for")
    if opening.identifier != credential.preamble.identifier:
        reason = (
            "the two ends have different grid keys: copy the file 'key' from one GRIDNET_HOME to the other"
        )
        raise _refused(sock, Status.WRONG_KEY, reason)
    size = preamble.checked_size(int.from_bytes(await sockets.receive_exactly(sock, LENGTH_SIZE)))
    state = HandshakeState(credential.key, credential.prologue, initiator=False)
    hello: HelloT = decode(state.read_message(await sockets.receive_exactly(sock, size)), hello_type)
    reply = decide(hello)
    await sockets.send_all(sock, preamble.encode_answer(Status.HANDSHAKE, state.write_message(encode(reply))))
    if isinstance(reply, Refusal):
        raise ConnectionRefusedError(reply.reason)
    await sockets.send_all(sock, bytes(getattr(hello, "ballast", 0)))
    ciphers = _ciphers(state)
    # Exactly one record is read, because what follows it may not be records at all.
    pick = await sockets.receive_exactly(sock, OVERHEAD + len(_PICK))
    if ciphers.opener.open(memoryview(pick)) != (0, _PICK, b""):
        raise ProtocolError("the dialler's first record is not its pick")
    return hello, ciphers


async def claim(sock: socket.socket, token: bytes) -> socket.socket:
    """Tell the other end which of the connections it expects this one is."""
    with sockets.ClosedOnError(sock):
        await sockets.send_all(sock, Preamble(Suite.CLAIM, token).encode())
    return sock


def _ciphers(state: HandshakeState) -> Ciphers:
    sending, receiving = state.split()
    return Ciphers(Sealer(sending), Opener(receiving))


async def _receive_opening(sock: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        data += await sockets.receive(sock, size - len(data))
        preamble.check_start(data)
    return data


def _refused(sock: socket.socket, status: Status, reason: str) -> ProtocolError:
    with suppress(OSError):
        sock.send(preamble.encode_answer(status, reason.encode()))
        sock.recv(2 * preamble.MAX_BODY)  # left unread, the hello would turn our close into a reset
    return ProtocolError(reason)
