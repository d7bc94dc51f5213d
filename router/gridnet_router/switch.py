"""Questions, signals and relay requests: where each goes, whether a node or another router sent it."""

from collections.abc import Callable

import trio
from msgspec.structs import replace

from gridnet.address import Method
from gridnet.errors import ProtocolError
from gridnet.settings import RouterPolicy
from gridnet.wire.control import (
    Answer,
    Ask,
    Bounce,
    Contest,
    Describe,
    Find,
    Found,
    Holders,
    Relay,
    Routed,
    RouterReport,
    Signal,
)
from gridnet_router.directory import Directory, Guest
from gridnet_router.mesh import Mesh, Peer
from gridnet_router.relays import Relays

_FIND_SECONDS = 1  # a node asks again if that wasn't enough
_DESCRIBE_SECONDS = 3


class Switch:
    def __init__(
        self,
        policy: RouterPolicy,
        mesh: Mesh,
        directory: Directory,
        relays: Relays,
        report: Callable[[], RouterReport],
        nursery: trio.Nursery,
    ) -> None:
        self._policy = policy
        self._mesh = mesh
        self._directory = directory
        self._relays = relays
        self._report = report
        self._nursery = nursery

    def from_node(self, guest: Guest, message: Signal | Relay) -> None:
        if isinstance(message, Signal):
            self._route(replace(message, sender=guest.place))
        else:
            self._relays.start(Relay(message.to, guest.place.node, message.token), None, first=True)

    def from_peer(self, peer: Peer, message: Routed | Relay) -> None:
        match message:
            case Relay():
                self._relays.start(message, peer.door, first=False)
            case Routed(cargo=Ask(serial, Contest() as contest)):
                self._nursery.start_soon(self._judge, message.origin, serial, contest)
            case Routed(cargo=Ask(serial, Find() | Describe() as question)):
                self._mesh.send(message.origin, Answer(serial, self._look(question)))
            case Routed(cargo=Signal() | Bounce() as cargo):
                self._route(cargo)
            case Routed(cargo=Holders() as holders):
                self._directory.reconcile(holders)

    async def answer(self, ask: Ask) -> Answer:
        """Answer a node, with the help of the other routers."""
        question = ask.question
        if isinstance(question, Contest):
            raise ProtocolError("only routers contest names")
        here = self._look(question)
        if here and isinstance(question, Find):
            return Answer(ask.serial, here)
        seconds = _FIND_SECONDS if isinstance(question, Find) else _DESCRIBE_SECONDS
        elsewhere, complete = await self._mesh.ask(question, seconds)
        return Answer(ask.serial, (*(here or self._look(question)), *elsewhere), complete)

    def _look(self, question: Find | Describe) -> tuple[Found | RouterReport, ...]:
        if isinstance(question, Describe):
            return (self._report(),)
        guest = self._directory.named(question.name)
        return (guest.found(),) if guest else ()

    async def _judge(self, origin: bytes, serial: int, contest: Contest) -> None:
        rival = await self._directory.contest(contest.holder)
        self._mesh.send(origin, Answer(serial, (rival,) if rival else ()))

    def _route(self, message: Signal | Bounce) -> None:
        if isinstance(message, Signal) and message.method is Method.SPLICE and not self._policy.splice:
            problem = "a router doesn't allow splicing (router.splice is false)"
        elif guest := self._directory.at(message.to):
            guest.link.post(message)
            return
        elif self._mesh.send(message.to.router, message):
            return
        else:
            problem = f"{message.to.node} is no longer attached where it was"
        if isinstance(message, Signal):
            self._route(Bounce(message.sender, message.token, problem))
