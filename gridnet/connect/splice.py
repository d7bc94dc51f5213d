"""Splice: both gateways pass only outgoing connections, so make each believe that this is one.

The *opener* sends a SYN to the other side's port, and listens on its own. That leaves a hole in its
gateway, which the other side then dials through. With a short TTL the SYN dies between the gateways,
before the far one can answer with a reset that would close the hole. With an ordinary TTL it gets past
gateways at any depth, and is timed to cross the other side's SYN halfway.
"""

import errno
import socket
from contextlib import AsyncExitStack
from functools import partial

import trio

from gridnet.address import MAX_PORT, Endpoint, Method
from gridnet.connect.attachment import Attachment, Conversation
from gridnet.connect.node import Call, Node, Won
from gridnet.connect.outside import observe
from gridnet.connect.uplink import Sighting
from gridnet.errors import ConnectError
from gridnet.transport import sockets
from gridnet.transport.attempts import reason_of
from gridnet.transport.interfaces import is_among, source_towards
from gridnet.transport.race import Turn, handshake_patience, patience, race
from gridnet.wire.members import Nat, Opening, Refusal, SpliceAnswer, SpliceOffer, SpliceOpened

_LADDER = (
    [Opening(by_dialler=False, ttl=2)],
    [Opening(by_dialler=True, ttl=2)],
    [Opening(by_dialler=False, ttl=None)],
    [Opening(by_dialler=False, ttl=ttl) for ttl in (3, 5, 8)] + [Opening(by_dialler=True, ttl=3)],
)


async def dial(call: Call, sighting: Sighting, turn: Turn) -> Won:
    node, far = call.node, sighting.advert
    attachment = await node.uplink.attached()
    nats = attachment.outside.nat, far.nat
    if Nat.RANDOM in nats:
        whose = "this node" if nats[0] is Nat.RANDOM else far.name
        raise call.attempts.skip(Method.SPLICE, "", f"{whose} is behind a NAT with random ports")
    try:
        _source_towards(node, far.outside.host)
    except OSError as error:
        raise call.attempts.skip(Method.SPLICE, far.outside.host, reason_of(error)) from None
    ladder = list(_LADDER)
    if known := node.opening_to_site.get(sighting.site):
        ladder.insert(0, [known])
    async with AsyncExitStack() as stack:
        if Nat.SEQUENTIAL in nats:
            ladder = [[opening] for rung in ladder for opening in rung]
            turn.end_in(1)
            await stack.enter_async_context(node.predicting)
            turn.end_in(node.settings.timeouts.splice)
        attempt = partial(_attempt, call, attachment, sighting)
        return await race(([partial(attempt, opening) for opening in rung] for rung in ladder), turn)


async def _attempt(
    call: Call, attachment: Attachment, sighting: Sighting, opening: Opening, turn: Turn
) -> Won:
    node, far = call.node, sighting.advert
    how = f"{node.name if opening.by_dialler else far.name} opens with TTL {opening.ttl or 'as usual'}"
    with call.attempts.trying(
        Method.SPLICE, "", f"{far.outside.host} ({how})", node.settings.timeouts.splice
    ):
        with (
            attachment.converse(sighting.place, Method.SPLICE) as conversation,
            _Port(node, far.outside) as port,
        ):
            conversation.send(SpliceOffer(await port.foretell(attachment), opening, call.round_trip))
            turn.end_in(handshake_patience(call.round_trip))
            answered: SpliceAnswer = await conversation.receive(SpliceAnswer)
            if opening.by_dialler:
                port.open(answered.endpoint, opening)
                conversation.send(SpliceOpened())
                turn.end_in(patience(call.round_trip) + call.round_trip / 2)
                sock = await port.await_dial(answered.endpoint, opening, call.round_trip)
            else:
                turn.end_in(patience(call.round_trip))
                sock = await port.dial(answered.endpoint)
        won = await call.greet(sock, Method.SPLICE, turn)
        node.opening_to_site[sighting.site] = opening
        return won


async def answer(node: Node, attachment: Attachment, conversation: Conversation, offer: SpliceOffer) -> None:
    try:
        with trio.fail_after(node.settings.timeouts.splice), _Port(node, offer.endpoint) as port:
            endpoint = await port.foretell(attachment)
            if offer.opening.by_dialler:
                conversation.send(SpliceAnswer(endpoint))
                await conversation.receive(SpliceOpened)
                sock = await port.dial(offer.endpoint)
            else:
                port.open(offer.endpoint, offer.opening)
                conversation.send(SpliceAnswer(endpoint))
                sock = await port.await_dial(offer.endpoint, offer.opening, offer.round_trip)
    except OSError as error:
        conversation.send(Refusal(f"{node.name} can't dial back: {reason_of(error)}"))
    else:
        await node.ports.answer(sock, Method.SPLICE)


def _source_towards(node: Node, host: str) -> str:
    source = source_towards(host)
    if is_among(host, node.settings.forbid_networks) or is_among(source, node.settings.forbid_networks):
        raise ConnectError("forbid_networks rules that network out")
    return source


class _Port:
    """A fresh local port, which several sockets share so that it can both dial and listen."""

    def __init__(self, node: Node, towards: Endpoint) -> None:
        self._node = node
        self._local = Endpoint(_source_towards(node, towards.host), 0)
        self._holder = self._new_socket()
        self._local = sockets.as_endpoint(self._holder.getsockname())

    def __enter__(self) -> "_Port":
        return self

    def __exit__(self, *_: object) -> None:
        self._holder.close()

    async def foretell(self, attachment: Attachment) -> Endpoint:
        """The address that this port's first SYN will have on the other side of our gateway."""
        outside, port = attachment.outside, self._local.port
        host = self._local.host if outside.nat in (Nat.NONE, Nat.UNKNOWN) else outside.host
        if outside.nat is Nat.SEQUENTIAL:
            last = await observe(self._node.uplink.dialler, attachment.door)
            port = min(last.outside.port + outside.step, MAX_PORT)
        declared = self._node.settings.outside_address
        return Endpoint(declared.host if declared else host, port)

    async def dial(self, far: Endpoint) -> socket.socket:
        with sockets.ClosedOnError(self._new_socket()) as sock:
            await sockets.connect(sock, far)
            return sock

    def open(self, far: Endpoint, opening: Opening) -> None:
        self._holder.listen()
        if opening.ttl:
            with self._new_socket() as sock:
                if sock.family == socket.AF_INET:
                    sock.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, opening.ttl)
                else:
                    sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS, opening.ttl)
                if (code := sock.connect_ex(far)) in (errno.ENETUNREACH, errno.EPERM):
                    raise OSError(code, "the SYN can't leave this host")

    async def await_dial(self, far: Endpoint, opening: Opening, round_trip: float) -> socket.socket:
        async def accept(turn: Turn) -> socket.socket:
            turn.end_in(round_trip / 2)  # by then our signal has arrived, and the other side dials
            return await sockets.accept(self._holder)

        async def cross(turn: Turn) -> socket.socket:
            return await self.dial(far)

        return await race([[accept]] if opening.ttl else [[accept], [cross]])

    def _new_socket(self) -> socket.socket:
        with sockets.ClosedOnError(sockets.new_socket(sockets.family_of(self._local.host))) as sock:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            sock.bind(self._local)
            return sock
