"""A node's control link to one router, and the conversations that run over it."""

import itertools
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import trio

from gridnet.address import Method
from gridnet.connect.outside import Outside
from gridnet.errors import ConnectError, NameInUseError, NoRouterError, ProtocolError
from gridnet.logs import log
from gridnet.tasks import open_service_nursery
from gridnet.transport.doors import Reached
from gridnet.transport.link import LINK_LOST, Heartbeat, Link
from gridnet.wire.codec import Message
from gridnet.wire.control import Answer, Ask, Bounce, Denied, Describe, Find, Ping, Place, Pong, Relay, Signal
from gridnet.wire.members import MAX_ENDPOINTS, Envelopes, Refusal, Reply, Request
from gridnet.wire.preamble import TOKEN_SIZE

Arrival = Reply | Answer | Bounce | socket.socket


class RouterLostError(NoRouterError):
    """The control link ended while something depended on it."""


def denial_error(denied: Denied) -> ConnectError:
    return (NameInUseError if denied.name_in_use else NoRouterError)(denied.reason)


class Conversation:
    """What arrives under one token: replies, and connections that were claimed with it."""

    def __init__(self, token: bytes, send: Callable[[Message], None]) -> None:
        self.token = token
        self.send = send
        self._inlet, self._outlet = trio.open_memory_channel[Arrival](MAX_ENDPOINTS)

    def deliver(self, arrival: Arrival) -> bool:
        with suppress(trio.WouldBlock, trio.ClosedResourceError):
            self._inlet.send_nowait(arrival)
            return True
        return False

    async def receive(self, expected: Any) -> Any:
        """Return the next arrival. A refusal, a bounce or the loss of the router raises `ConnectError`."""
        try:
            arrival = await self._outlet.receive()
        except trio.EndOfChannel:
            raise RouterLostError("the link to the router was lost") from None
        if isinstance(arrival, expected):
            return arrival
        _discard(arrival)
        raise ConnectError(arrival.reason if isinstance(arrival, Refusal | Bounce) else "an unexpected reply")

    def end(self) -> None:
        self._inlet.close()
        with suppress(trio.EndOfChannel):
            while True:
                _discard(self._outlet.receive_nowait())


def _discard(arrival: Arrival) -> None:
    if isinstance(arrival, socket.socket):
        arrival.close()


OnRequest = Callable[["Attachment", Signal | Relay, Request | None], None]


class Attachment:
    def __init__(
        self, link: Link, reached: Reached, place: Place, outside: Outside, envelopes: Envelopes, pong: Pong
    ) -> None:
        self.link = link
        self.door = reached.door
        self.router_name = reached.offer.welcome.name
        self.round_trip = reached.round_trip
        self.place = place
        self.doubtful = False
        self.denial: ConnectError | None = None
        self._outside = outside
        self._envelopes = envelopes
        self._pong = pong
        self._conversations: dict[bytes | int, Conversation] = {}
        self._serials = itertools.count()
        self._ended = False

    @property
    def outside(self) -> Outside:
        return self._outside.behind(self.door, self._pong.outside)

    async def ask(self, question: Find | Describe) -> Answer:
        serial = next(self._serials)
        with self._expecting(serial, Conversation(b"", self.link.post)) as conversation:
            conversation.send(Ask(serial, question))
            answer: Answer = await conversation.receive(Answer)
            return answer

    @contextmanager
    def converse(self, other: Place, method: Method, token: bytes | None = None) -> Iterator[Conversation]:
        """Exchange sealed signals with another node, under its token or a new one."""
        chosen = token or secrets.token_bytes(TOKEN_SIZE)

        def send(message: Message) -> None:
            sealed = self._envelopes.seal(message, other.instance + chosen)
            self.link.post(Signal(other, self.place, method, chosen, sealed))

        with self._expecting(chosen, Conversation(chosen, send)) as conversation:
            yield conversation

    def deliver(self, key: bytes | int, arrival: Arrival) -> bool:
        conversation = self._conversations.get(key)
        return conversation is not None and conversation.deliver(arrival)

    async def serve(self, on_request: OnRequest, on_change: Callable[[], None], dead_after: float) -> None:
        """Return when the link has ended. `on_change` is called at each heartbeat."""

        def note_heartbeat() -> None:
            self.doubtful, self.round_trip = heartbeat.doubtful, heartbeat.round_trip
            on_change()

        heartbeat = Heartbeat(self.link, self.round_trip, note_heartbeat)
        async with self.link.running(), open_service_nursery() as nursery:
            nursery.start_soon(heartbeat.run, dead_after)
            try:
                while not self.denial:
                    self._handle(await self.link.receive(), heartbeat, on_request)
            except (*LINK_LOST, ProtocolError) as error:
                log.info("lost the router %s: %s", self.router_name, error)
            finally:
                self._ended = True
                for conversation in self._conversations.values():
                    conversation.end()

    def _handle(self, message: Message, heartbeat: Heartbeat, on_request: OnRequest) -> None:
        match message:
            case Ping():
                self.link.post(Pong())
            case Pong():
                self._pong, heartbeat.interval = message, max(message.interval, 0.1)
                heartbeat.note_pong()
            case Answer():
                self.deliver(message.serial, message)
            case Bounce():
                self.deliver(message.token, message)
            case Relay():
                on_request(self, message, None)
            case Denied():
                self.denial = denial_error(message)
            case Signal():
                # Any router may have forged it, so it says nothing against the one that we are attached to.
                with suppress(ProtocolError):
                    context = self.place.instance + message.token
                    content = self._envelopes.open(message.sealed, context, Request | Reply)
                    if isinstance(content, Request):
                        on_request(self, message, content)
                    else:
                        self.deliver(message.token, content)

    @contextmanager
    def _expecting(self, key: bytes | int, conversation: Conversation) -> Iterator[Conversation]:
        if self._ended:
            conversation.end()
        self._conversations[key] = conversation
        try:
            yield conversation
        finally:
            self._conversations.pop(key, None)
            conversation.end()
