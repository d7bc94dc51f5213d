"""Everything that makes a node answer: a knock at its port, or a request through its router."""

import socket
from contextlib import suppress

import trio

from gridnet.address import Method
from gridnet.connect import relay, reverse, splice
from gridnet.connect.attachment import Attachment
from gridnet.connect.node import Node, Recent
from gridnet.errors import ProtocolError
from gridnet.transport.gate import HANDSHAKE_SECONDS
from gridnet.wire.control import Relay, Signal
from gridnet.wire.members import CallBack, Request, SpliceOffer
from gridnet.wire.preamble import Preamble, Suite

MAX_OPEN_REQUESTS = 4096


class Answerer:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._seen: Recent[bytes, None] = Recent()  # so that a router gains nothing by repeating a request
        self._open_requests = 0

    async def admit(self, sock: socket.socket, opening: Preamble) -> None:
        if opening.suite != Suite.CLAIM:
            await self._node.ports.answer(sock, Method.DIRECT, opening=opening)
            return
        attachment = self._node.uplink.attachment
        if not attachment or not attachment.deliver(opening.identifier, sock):
            sock.close()  # the race is over, or it was another node's

    def on_request(self, attachment: Attachment, message: Signal | Relay, request: Request | None) -> None:
        if message.token not in self._seen and self._open_requests < MAX_OPEN_REQUESTS:
            self._seen[message.token] = None
            self._open_requests += 1
            self._node.nursery.start_soon(self._answer, attachment, message, request)

    async def _answer(self, attachment: Attachment, message: Signal | Relay, request: Request | None) -> None:
        # Failures are the dialler's to report.
        with trio.move_on_after(HANDSHAKE_SECONDS), suppress(OSError, ProtocolError, trio.TooSlowError):
            if isinstance(message, Relay):
                await relay.answer(self._node, attachment, message)
            else:
                with attachment.converse(message.sender, message.method, message.token) as conversation:
                    if isinstance(request, CallBack):
                        await reverse.answer(self._node, conversation, request)
                    elif isinstance(request, SpliceOffer):
                        await splice.answer(self._node, attachment, conversation, request)
        self._open_requests -= 1
