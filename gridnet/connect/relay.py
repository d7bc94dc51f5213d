"""Relay: each node opens a leg to its own router, and the routers join the legs."""

import secrets

from gridnet.address import Method
from gridnet.connect.attachment import Attachment
from gridnet.connect.node import Call, Node, Won
from gridnet.connect.uplink import Sighting
from gridnet.transport import handshake
from gridnet.transport.race import Turn
from gridnet.wire.control import Relay
from gridnet.wire.preamble import TOKEN_SIZE


async def dial(call: Call, sighting: Sighting, turn: Turn) -> Won:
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
