"""Links to other routers: flooding link state, passing on routed messages, and asking everyone."""

import itertools
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

import trio

from gridnet.address import Endpoint
from gridnet.errors import ProtocolError
from gridnet.logs import log
from gridnet.tasks import Changes, open_service_nursery
from gridnet.transport.doors import Door
from gridnet.transport.link import LINK_LOST, Heartbeat, Link
from gridnet.wire.control import (
    MAX_ROUTER_LINKS,
    Answer,
    Ask,
    Cargo,
    Contest,
    Describe,
    Find,
    Found,
    LinkReport,
    LinkState,
    Ping,
    Pong,
    Relay,
    Routed,
    RouterReport,
)
from gridnet.wire.preamble import TOKEN_SIZE
from gridnet_router.topology import DOUBTFUL_COST, Route, Topology

_HOP_COST = 0.0005  # what a router adds, so that equally near routes go by the fewest
_FORGET_SECONDS = 60
_REGROUPING_SECONDS = 1.5  # a lost router's nodes need a moment to attach elsewhere


@dataclass(eq=False)
class Peer:
    id: bytes
    name: str
    link: Link
    door: Door | None  # if this end dialled, and so must dial the legs too
    round_trip: float
    outside: Endpoint | None = None  # where the peer sees this router, if that is not where it is
    doubtful: bool = False

    @property
    def cost(self) -> float:
        return self.round_trip + _HOP_COST + DOUBTFUL_COST * self.doubtful

    def report(self) -> LinkReport:
        return LinkReport(self.id, self.name, self.round_trip, str(self.door or ""), self.doubtful)


@dataclass
class _Inquiry:
    silent: set[bytes]
    findings: list[Found | RouterReport] = field(default_factory=list)
    progress: Changes = field(default_factory=Changes)


OnMessage = Callable[[Peer, Routed | Relay], None]


class Mesh:
    def __init__(self, *, relaying: bool, dead_after: float) -> None:
        self.id = secrets.token_bytes(TOKEN_SIZE)
        self.peers: list[Peer] = []
        self.topology = Topology(self.id)
        self.changed = Changes()
        self._relaying = relaying
        self._dead_after = dead_after
        self._serials = itertools.count()
        self._inquiries: dict[int, _Inquiry] = {}
        self._reachable: set[bytes] = set()
        self._unsure_until = -float("inf")
        self._announce()

    def peer(self, router: bytes) -> Peer | None:
        """The best link to a neighbour. Two routers that name each other have two."""
        return min(
            (peer for peer in self.peers if peer.id == router), key=lambda peer: peer.cost, default=None
        )

    def send(self, to: bytes, cargo: Cargo) -> bool:
        route = self.topology.route(to)
        return bool(route) and self._pass_on(Routed(self.id, route or (), cargo))

    async def ask(
        self, question: Find | Contest | Describe, seconds: float
    ) -> tuple[list[Found | RouterReport], bool]:
        """Return what the other routers found, and whether that is all there is to find."""
        serial = next(self._serials)
        inquiry = self._inquiries[serial] = _Inquiry(self.topology.reachable())
        routes: dict[bytes, Route | None] = {}

        def ask_the_silent() -> None:
            """Again if the route has changed: a frozen router on the old one may hold the question."""
            for router in inquiry.silent:
                if routes.get(router) != (route := self.topology.route(router)):
                    routes[router] = route
                    self.send(router, Ask(serial, question))

        try:
            ask_the_silent()
            with trio.move_on_after(seconds):
                # A claim doesn't wait for a doubtful router: `Holders` sorts things out when it is back.
                while inquiry.silent & self.topology.reachable(promptly=isinstance(question, Contest)):
                    if inquiry.findings and not isinstance(question, Describe):
                        break
                    await inquiry.progress.wait()
                    ask_the_silent()
        finally:
            del self._inquiries[serial]
        return inquiry.findings, not inquiry.silent and trio.current_time() > self._unsure_until

    async def serve(self, peer: Peer, on_message: OnMessage) -> None:
        """Use a link until it ends. `on_message` gets what is meant for this router's nodes."""

        def note_heartbeat() -> None:
            peer.round_trip, peer.doubtful = heartbeat.round_trip, heartbeat.doubtful
            self._announce()

        heartbeat = Heartbeat(peer.link, peer.round_trip, note_heartbeat)
        async with peer.link.running(), open_service_nursery() as nursery:
            if len(self.peers) >= MAX_ROUTER_LINKS:
                return
            nursery.start_soon(heartbeat.run, self._dead_after)
            log.info("linked to the router %s", peer.name)
            self.peers.append(peer)
            try:
                for state in self.topology.states.values():
                    peer.link.post(state)
                self._announce()
                async for message in peer.link:
                    if isinstance(message, Pong):
                        heartbeat.note_pong()
                    else:
                        self._handle(peer, message, on_message)
                log.info("the router %s has left", peer.name)
            except (*LINK_LOST, ProtocolError) as error:
                log.info("lost the router %s: %s", peer.name, error)
            finally:
                self.peers.remove(peer)
                self._announce()

    async def forget_strays(self) -> NoReturn:
        while True:
            strays = self.topology.strays()
            await trio.sleep(_FORGET_SECONDS)
            for router in strays & self.topology.strays():
                del self.topology.states[router]

    def _handle(self, peer: Peer, message: Ping | LinkState | Routed | Relay, on_message: OnMessage) -> None:
        match message:
            case Ping():
                peer.link.post(Pong())
            case LinkState():
                if message.id != self.id:
                    self._flood(message, source=peer)
            case Routed(ahead=ahead) if ahead:
                self._pass_on(message)
            case Routed(cargo=Answer() as answer):
                if (inquiry := self._inquiries.get(answer.serial)) and message.origin in inquiry.silent:
                    inquiry.silent.remove(message.origin)
                    inquiry.findings += answer.findings
                    inquiry.progress.announce()
            case _:
                on_message(peer, message)

    def _pass_on(self, routed: Routed) -> bool:
        if peer := self.peer(routed.ahead[0]):
            peer.link.post(Routed(routed.origin, routed.ahead[1:], routed.cargo))
        return peer is not None

    def _announce(self) -> None:
        """Flood this router's links, if they have changed by more than noise."""
        costs = {peer.id: peer.cost for peer in sorted(self.peers, key=lambda peer: -peer.cost)}
        known = self.topology.states.get(self.id)
        if known and known.costs.keys() == costs.keys():
            if all(abs(cost - known.costs[to]) < 0.0005 + cost / 10 for to, cost in costs.items()):
                return
        self._flood(LinkState(self.id, next(self._serials), self._relaying, costs))

    def _flood(self, state: LinkState, source: Peer | None = None) -> None:
        if not self.topology.update(state):
            return
        for peer in self.peers:
            if peer is not source:
                peer.link.post(state)
        before, self._reachable = self._reachable, self.topology.reachable()
        # Routers beyond us may have forgotten those that are back, whose states are no news here.
        for router, peer in itertools.product(self._reachable - before - {state.id}, self.peers):
            if peer is not source:
                peer.link.post(self.topology.states[router])
        if before - self._reachable:
            self._unsure_until = trio.current_time() + _REGROUPING_SECONDS
        for inquiry in self._inquiries.values():
            inquiry.progress.announce()
        self.changed.announce()
