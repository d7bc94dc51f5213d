"""Virtual ports, and the answering half of a connection, whichever way it came about."""

import random
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import trio

from gridnet.address import MAX_PORT, Address, Method, Path
from gridnet.errors import PortInUseError
from gridnet.transport import handshake
from gridnet.transport.conduits import Conduit, SecureConduit
from gridnet.transport.handshake import Credential
from gridnet.transport.keeper import Keeper
from gridnet.transport.sockets import ClosedOnError, as_endpoint
from gridnet.transport.stream import SocketStream, Stream
from gridnet.wire.control import Holder
from gridnet.wire.members import PROBE_PORT, Hello, Refusal, Welcome
from gridnet.wire.preamble import Preamble
from gridnet.wire.records import Ciphers

BACKLOG = 8192
_AUTOMATIC_PORTS = range(49152, MAX_PORT + 1)


class Listener(trio.abc.Listener[Stream]):
    """Accepts connections to one virtual port. `str(listener.address)` can be given to `connect`."""

    def __init__(self, address: Address, encrypt: bool, on_close: Callable[[], object]) -> None:
        self.address = address
        self.encrypt = encrypt
        self._on_close = on_close
        self._inlet, self._outlet = trio.open_memory_channel[Stream](BACKLOG)
        self._closed = False

    async def accept(self) -> Stream:
        with suppress(trio.EndOfChannel):
            return await self._outlet.receive()
        raise trio.ClosedResourceError("this listener is closed")

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._on_close()
            self._inlet.close()
            with suppress(trio.EndOfChannel):
                while True:
                    self._outlet.receive_nowait().close(clean=False)

    async def aclose(self) -> None:
        self.close()
        await trio.lowlevel.checkpoint()

    def is_full(self) -> bool:
        return self._inlet.statistics().current_buffer_used >= BACKLOG

    def enqueue(self, stream: Stream) -> None:
        try:
            self._inlet.send_nowait(stream)
        except (trio.WouldBlock, trio.ClosedResourceError):
            stream.close(clean=False)


def open_stream(
    sock: socket.socket,
    ciphers: Ciphers | None,
    keeper: Keeper,
    peer: str,
    method: Method,
    via: tuple[str, ...],
) -> Stream:
    with ClosedOnError(sock):
        try:
            remote = as_endpoint(sock.getpeername())
        except OSError:
            remote = None  # already reset, but what arrived before that can still be read
        path = Path(method, via, as_endpoint(sock.getsockname()), remote)
        return SocketStream(SecureConduit(sock, ciphers) if ciphers else Conduit(sock), keeper, peer, path)


class Resumption(Protocol):
    def expect(self, token: bytes) -> None: ...

    def knows(self, token: bytes) -> bool: ...

    def carry(self, token: bytes, carrier: Stream) -> Stream | None: ...


class Ports:
    def __init__(
        self,
        holder: Holder,
        credential: Credential,
        keeper: Keeper,
        resumption: Resumption,
        name_lost: Callable[[], bool],
    ) -> None:
        self._name_lost = name_lost
        self._holder = holder
        self._credential = credential
        self._keeper = keeper
        self._resumption = resumption
        self._listeners: dict[int, Listener] = {}

    def free_port(self) -> int:
        first = random.choice(_AUTOMATIC_PORTS)
        for offset in range(len(_AUTOMATIC_PORTS)):
            if (port := _AUTOMATIC_PORTS[(first + offset) % len(_AUTOMATIC_PORTS)]) not in self._listeners:
                return port
        raise PortInUseError("every automatic port has a listener: close some, or choose a port")

    def listen(self, address: Address, *, encrypt: bool = True) -> Listener:
        if address.port in self._listeners:
            raise PortInUseError(f"{address.name} already listens on port {address.port}: choose another")
        listener = Listener(address, encrypt, lambda: self._listeners.pop(address.port))
        self._listeners[address.port] = listener
        return listener

    def close(self) -> None:
        for listener in list(self._listeners.values()):
            listener.close()

    async def answer(
        self,
        sock: socket.socket,
        method: Method,
        routers: tuple[str, ...] = (),
        opening: Preamble | None = None,
    ) -> None:
        """Take the socket over, and return once the dialler has picked it and its stream is delivered."""
        with ClosedOnError(sock):
            opening = opening or await handshake.receive_preamble(sock)
            hello, ciphers = await handshake.respond(
                sock, opening, self._credential, Hello, lambda hello: self._decide(hello, method, routers)
            )
        stream = open_stream(
            sock, ciphers if hello.encrypt else None, self._keeper, hello.sender, method, routers
        )
        listener = self._listeners.get(hello.port)
        if hello.resume and self._resumption.knows(hello.resume):
            if not (begun := self._resumption.carry(hello.resume, stream)):
                return
            stream = begun
        elif hello.resume:
            listener = None
        if listener and listener.encrypt == hello.encrypt:
            listener.enqueue(stream)
        else:
            stream.close(clean=False)

    def _decide(self, hello: Hello, method: Method, routers: tuple[str, ...]) -> Welcome | Refusal:
        name = self._holder.name
        if hello.wanted != name:
            return Refusal(f"the node at that address is {name}, not {hello.wanted}", wrong_node=True)
        if hello.instance not in (None, self._holder.instance):
            return Refusal(f"the node at that address is another run of {name}", wrong_node=True)
        if hello.instance and not hello.resuming and self._name_lost():
            return Refusal(f"the node at that address has lost the name {name}", wrong_node=True)
        objection = self._objection(hello, method)
        if hello.resume and not objection:
            self._resumption.expect(hello.resume)
        return Refusal(f"{name} {objection}") if objection else Welcome(routers)

    def _objection(self, hello: Hello, method: Method) -> str | None:
        if not hello.encrypt and (method is Method.RELAY or hello.resume or hello.port == PROBE_PORT):
            return "takes such a connection only if it is encrypted"
        if hello.resume and hello.resuming:
            return None if self._resumption.knows(hello.resume) else "no longer has the stream to resume"
        listener = self._listeners.get(hello.port)
        if listener is None:
            return f"has no listener on port {hello.port}"
        if listener.encrypt != hello.encrypt:
            return f"listens on port {hello.port} with encrypt={listener.encrypt}; both ends must agree"
        return (
            f"has {BACKLOG} connections waiting for accept() on port {hello.port}"
            if listener.is_full()
            else None
        )
