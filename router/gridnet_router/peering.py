"""Keeping a link to each router that was named as a peer."""

import trio

from gridnet.address import RouterAddress
from gridnet.errors import ConnectError
from gridnet.logs import log, printable
from gridnet.tasks import Backoff, open_service_nursery
from gridnet.transport.attempts import Attempts
from gridnet.transport.doors import Reached, RouterDialler
from gridnet.transport.interfaces import parse_host
from gridnet.transport.keeper import Keeper
from gridnet.transport.link import Link
from gridnet.transport.sockets import as_endpoint
from gridnet.wire.control import BetweenRouters, RouterHello
from gridnet_router.mesh import Mesh, OnMessage, Peer


class Peering:
    def __init__(
        self, hello: RouterHello, dialler: RouterDialler, keeper: Keeper, mesh: Mesh, on_message: OnMessage
    ) -> None:
        self.complaints: dict[RouterAddress, str] = {}
        self._hello = hello
        self._dialler = dialler
        self._keeper = keeper
        self._mesh = mesh
        self._on_message = on_message

    async def keep_linked(self, address: RouterAddress, tried: trio.Event) -> None:
        """`tried` is set when the first try has failed, or has made the peer reachable."""
        backoff = Backoff(0.05, 1)
        try:
            while True:
                attempts = Attempts()
                try:
                    peer = self._peer(await self._dialler.reach(address, self._hello, attempts))
                except OSError:
                    self._complain(address, attempts)
                else:
                    if peer is None:
                        return
                    self.complaints.pop(address, None)
                    linked_at = trio.current_time()
                    async with open_service_nursery() as nursery:
                        nursery.start_soon(self._set_when_reachable, peer, tried)
                        await self._mesh.serve(peer, self._on_message)
                    if trio.current_time() - linked_at > 1:
                        backoff.reset()
                tried.set()
                await backoff.wait()
        finally:
            tried.set()
            self.complaints.pop(address, None)

    def _complain(self, address: RouterAddress, attempts: Attempts) -> None:
        cause = ConnectError(attempts[-1].detail or "no answer" if attempts else "no usable address")
        complaint = printable(attempts.error(f"link to {address}", cause).reason)
        if complaint != self.complaints.get(address):
            log.warning("%s; trying again until it works", complaint)
        self.complaints[address] = complaint

    def _peer(self, reached: Reached) -> Peer | None:
        welcome = reached.offer.welcome
        if welcome.id == self._mesh.id:
            reached.close()  # every router of a grid may be given the same list of peers
            return None
        seen, local = welcome.observed, as_endpoint(reached.offer.sock.getsockname())
        translated = (
            seen.host != local.host and not reached.door.tunnelled and not parse_host(seen.host).is_loopback
        )
        link = Link(reached.open_stream(self._keeper), BetweenRouters)
        return Peer(
            welcome.id, welcome.name, link, reached.door, reached.round_trip, seen if translated else None
        )

    async def _set_when_reachable(self, peer: Peer, tried: trio.Event) -> None:
        while peer.id not in self._mesh.topology.reachable():
            await self._mesh.changed.wait()
        tried.set()
