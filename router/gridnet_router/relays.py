"""One relayed connection, from the request to the line in the log."""

import secrets
import socket
from contextlib import suppress
from typing import NamedTuple

import trio

from gridnet.errors import ConnectError
from gridnet.logs import log
from gridnet.settings import RouterPolicy
from gridnet.tasks import Changes, open_service_nursery
from gridnet.transport.attempts import reason_of
from gridnet.transport.doors import Door
from gridnet.transport.keeper import Keeper
from gridnet.transport.link import Link
from gridnet.wire.control import MAX_HOPS, Relay
from gridnet.wire.preamble import TOKEN_SIZE, Status, encode_answer
from gridnet_router.directory import Directory
from gridnet_router.legs import LEG_SECONDS, Legs
from gridnet_router.mesh import Mesh
from gridnet_router.pump import Pumps, SinkLostError

_MAX_REFUSING = 1024


class _Leg(NamedTuple):
    token: bytes
    door: Door | None


class Relays:
    def __init__(
        self,
        name: str,
        policy: RouterPolicy,
        mesh: Mesh,
        directory: Directory,
        keeper: Keeper,
        nursery: trio.Nursery,
    ) -> None:
        self.legs = Legs()
        self.pumps = Pumps(policy.max_megabytes_per_second)
        self.open = self.total = 0
        self._name = name
        self._policy = policy
        self._mesh = mesh
        self._directory = directory
        self._keeper = keeper
        self._nursery = nursery
        self._ended = Changes()
        self._refusing = 0

    async def wait_all_ended(self) -> None:
        while self.open:
            await self._ended.wait()

    def start(self, request: Relay, door: Door | None, *, first: bool) -> None:
        """Serve a request that came by a link which we dialled through `door`, or which was dialled to us."""
        inward = _Leg(request.token, door)
        try:
            onward = self._pass_on(request, first)
        except ConnectError as error:
            if self._refusing < _MAX_REFUSING:
                self._refusing += 1
                self._nursery.start_soon(self._refuse, inward, error)
        else:
            self.open += 1
            self._nursery.start_soon(self._carry, request, inward, onward)

    async def _refuse(self, inward: _Leg, error: ConnectError) -> None:
        with trio.move_on_after(LEG_SECONDS), suppress(OSError):
            self._keeper.close_after_delivery(await self.legs.obtain(*inward), self._refusal(error))
        self._refusing -= 1

    def _refusal(self, error: ConnectError) -> bytes:
        """The dialler reads this where it expected the handshake, whatever routers lie between."""
        return encode_answer(Status.NO_RELAY, f"the router {self._name} {error.reason}".encode())

    async def _carry(self, request: Relay, inward: _Leg, onward: _Leg) -> None:
        legs: dict[bytes, socket.socket] = {}
        refusal = b""
        try:
            await self._gather(legs, inward, onward)
            await self._join(request, legs[inward.token], legs[onward.token])
        except ConnectError as error:
            refusal = self._refusal(error)
        finally:
            for token, leg in legs.items():
                self._keeper.close_after_delivery(leg, refusal if token == inward.token else b"")
            self.open -= 1
            if not self.open:
                self.pumps.release_pipes()
            self._ended.announce()

    def _pass_on(self, request: Relay, first: bool) -> _Leg:
        if not self._policy.relay:
            raise ConnectError("doesn't relay (router.relay is false)")
        if self.open >= self._policy.max_relays:
            raise ConnectError(f"has its limit of {self._policy.max_relays} relays (router.max_relays)")
        ahead = self._mesh.topology.route(request.to.router, relaying=True) if first else request.ahead
        link: Link
        if ahead and len(request.passed) < MAX_HOPS and (peer := self._mesh.peer(ahead[0])):
            link, door = peer.link, peer.door
        elif guest := self._directory.at(request.to):
            link, door = guest.link, None
        else:
            raise ConnectError(f"has no route to {request.to.node} over routers that relay")
        token = secrets.token_bytes(TOKEN_SIZE)
        link.post(Relay(request.to, request.sender, token, (ahead or ())[1:], (*request.passed, self._name)))
        return _Leg(token, door)

    async def _gather(self, legs: dict[bytes, socket.socket], *wanted: _Leg) -> None:
        cause = "the other end didn't open it in time"

        async def obtain(token: bytes, door: Door | None) -> None:
            nonlocal cause
            try:
                legs[token] = await self.legs.obtain(token, door)
                self._keeper.watch(legs[token])
            except OSError as error:
                cause = reason_of(error)

        with trio.move_on_after(LEG_SECONDS):
            async with trio.open_nursery() as nursery:
                for token, door in wanted:
                    nursery.start_soon(obtain, token, door)
        if len(legs) < len(wanted):
            raise ConnectError(f"lacks a leg: {cause}")

    async def _join(self, request: Relay, inward: socket.socket, onward: socket.socket) -> None:
        """Streams half-close by a record, not by TCP. So when either leg ends, the relay is over."""
        started, moved = trio.current_time(), {inward: 0, onward: 0}

        async def pump(source: socket.socket, sink: socket.socket) -> None:
            def count(size: int) -> None:
                moved[source] += size

            try:
                await self.pumps.pump(source, sink, count)
            except SinkLostError:
                await self.pumps.discard(source)  # what the lost end sent before it went is still on its way
            nursery.cancel_scope.cancel()

        self.total += 1
        try:
            with trio.move_on_after(self._policy.max_relay_seconds or float("inf")):
                async with open_service_nursery() as nursery:
                    nursery.start_soon(pump, onward, inward)
                    await pump(inward, onward)
        finally:
            log.info(
                "relayed %s to %s: %d bytes there and %d back in %.1f s",
                *(
                    request.sender,
                    request.to.node,
                    moved[inward],
                    moved[onward],
                    trio.current_time() - started,
                ),
            )
