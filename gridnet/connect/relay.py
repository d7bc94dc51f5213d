"""Relay: each node opens a leg to its own router, and the routers join the legs."""

import secrets

import trio

from gridnet.address import Method
from gridnet.connect.attachment import Attachment
from gridnet.connect.node import Call, Node, Won
from gridnet.connect.uplink import Sighting
from gridnet.transport import handshake
from gridnet.transport.race import Enter, Turn, first_of, handshake_patience
from gridnet.wire.control import Relay
from gridnet.wire.preamble import TOKEN_SIZE

_TRIES = 4


async def dial(call: Call, sighting: Sighting, turn: Turn) -> Won:
    """A request is lost in a router that has just frozen, so a silent one is followed by another."""
    ended = trio.Event()

    async def attempt(turn: Turn) -> Won:
        try:
            return await _attempt(call, sighting, turn)
        finally:
            ended.set()

    async def enter_attempts(enter: Enter[Won]) -> None:
        for _ in range(_TRIES):
            enter(attempt)
            with trio.move_on_after(0.1 + handshake_patience(call.round_trip)):
                await ended.wait()
                return

    return await first_of(enter_attempts)


async def _attempt(call: Call, sighting: Sighting, turn: Turn) -> Won:
    attachment = await call.node.uplink.attached()
    router = f"router {attachment.router_name}"
    with call.attempts.trying(Method.RELAY, "", router, call.node.settings.timeouts.relay):
        token = secrets.token_bytes(TOKEN_SIZE)
        attachment.link.post(Relay(sighting.place, call.node.name, token))
        return await call.greet(
            await handshake.claim(await attachment.door.dial(), token), Method.RELAY, turn
        )


async def answer(node: Node, attachment: Attachment, request: Relay) -> None:
    leg = await handshake.claim(await attachment.door.dial(), request.token)
    await node.ports.answer(leg, Method.RELAY, request.passed)
