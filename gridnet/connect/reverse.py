"""Reverse: ask the node, through the routers, to dial us. The handshake keeps its usual roles."""

import itertools
import socket
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import trio

from gridnet.address import Attempt, Method, Outcome
from gridnet.connect.attachment import Conversation
from gridnet.connect.direct import ballast_for, targets_of
from gridnet.connect.node import Call, Node, Won
from gridnet.connect.uplink import Sighting
from gridnet.errors import ConnectError, ProtocolError, WrongNodeError
from gridnet.tasks import open_service_nursery
from gridnet.transport import handshake, sockets
from gridnet.transport.attempts import Attempts
from gridnet.transport.pairs import Pair, tiers_of_pairs
from gridnet.transport.race import Enter, Turn, first_of, handshake_patience, patience, race
from gridnet.wire.members import CallBack, Progress


async def dial(call: Call, sighting: Sighting, turn: Turn) -> Won:
    reported: Iterable[Attempt] = ()

    async def greet_callers(conversation: Conversation, enter: Enter[Won]) -> None:
        nonlocal reported
        ballast = ballast_for(sighting.advert.endpoints) if sighting.advert.endpoints[2:] else 0
        conversation.send(CallBack(call.node.uplink.advert(), call.round_trip))
        while True:
            arrival = await conversation.receive(socket.socket | Progress)
            if isinstance(arrival, socket.socket):
                enter(partial(call.greet, arrival, Method.REVERSE, ballast=ballast))
                continue
            reported = arrival.attempts
            turn.end()
            if arrival.failed:
                raise ConnectError(f"{sighting.place.node} can't dial this node")

    try:
        with call.attempts.trying(Method.REVERSE, "", "", call.node.settings.timeouts.reverse):
            attachment = await call.node.uplink.attached()
            turn.end_in(handshake_patience(call.round_trip))  # a frozen router may keep the signal
            with attachment.converse(sighting.place, Method.REVERSE) as conversation:
                return await first_of(partial(greet_callers, conversation))
    finally:
        call.attempts.extend(reported)


class _Picked(NamedTuple):
    pair: Pair

    def close(self) -> None:
        """The caller picks only one connection, and that is already with its listener."""


async def answer(node: Node, conversation: Conversation, request: CallBack) -> None:
    attempts = Attempts()
    under_way: dict[Pair, float] = {}

    async def call_back(pair: Pair, turn: Turn) -> _Picked:
        under_way[pair] = trio.current_time()
        try:
            with attempts.trying(Method.REVERSE, pair.source, pair.target, node.settings.timeouts.reverse):
                turn.end_in(patience(request.round_trip))
                sock = await handshake.claim(await sockets.dial(*pair), conversation.token)
                turn.end_in(handshake_patience(request.round_trip))
                try:
                    await node.ports.answer(sock, Method.REVERSE)
                except ProtocolError as error:
                    raise WrongNodeError(str(error)) from None
                return _Picked(pair)
        finally:
            under_way.pop(pair, None)

    async def report_when_stalled(turn: Turn) -> None:
        await turn.wait()
        silent = [
            Attempt(
                Method.REVERSE, pair.source, str(pair.target), Outcome.TIMED_OUT, trio.current_time() - since
            )
            for pair, since in under_way.items()
        ]
        if silent:
            conversation.send(Progress((*attempts, *silent), failed=False))

    targets = targets_of(request.caller)
    tiers: Iterable[list[Pair]] = tiers_of_pairs(targets, node.settings)
    if (known := node.pair_to_node.get(request.caller.name)) and known.target in targets:
        tiers = itertools.chain([[known]], ([pair for pair in tier if pair != known] for tier in tiers))
    async with open_service_nursery() as nursery:
        turn = Turn()
        nursery.start_soon(report_when_stalled, turn)
        try:
            picked = await race(([partial(call_back, pair) for pair in tier] for tier in tiers), turn)
            node.pair_to_node[request.caller.name] = picked.pair
        except OSError:
            conversation.send(Progress(tuple(attempts), failed=True))
