"""A whole router: its parts put together, its port, and its start and end."""

import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import trio

from gridnet.address import ROUTER_PORT, Endpoint, Method, Path, RouterAddress, parse_router
from gridnet.errors import PortInUseError, ProtocolError
from gridnet.keys import load_keys
from gridnet.settings import Settings, checked_label, load_settings
from gridnet.tasks import open_service_nursery
from gridnet.transport import handshake, sockets
from gridnet.transport.conduits import SecureConduit
from gridnet.transport.contacts import write_contact
from gridnet.transport.discovery import answer_queries
from gridnet.transport.doors import RouterDialler
from gridnet.transport.gate import Gate
from gridnet.transport.handshake import Credential
from gridnet.transport.interfaces import own_endpoints, parse_host
from gridnet.transport.keeper import Keeper, open_keeper
from gridnet.transport.link import Link
from gridnet.transport.stream import SocketStream
from gridnet.wire.control import BetweenRouters, Role, RouterHello, RouterReport, RouterWelcome
from gridnet.wire.preamble import Preamble, Suite
from gridnet_router.directory import Directory
from gridnet_router.guests import Guests
from gridnet_router.mesh import Mesh, Peer
from gridnet_router.peering import Peering
from gridnet_router.relays import Relays
from gridnet_router.switch import Switch

_LINKING_SECONDS = 2  # how long start-up waits for the first links
_REPUBLISH_SECONDS = 5


class Router:
    """A running router. Get one from `open_router`."""

    def __init__(
        self,
        name: str,
        settings: Settings,
        dialler: RouterDialler,
        port: socket.socket,
        keeper: Keeper,
        nursery: trio.Nursery,
    ) -> None:
        self.name = name
        self.settings = settings
        self._credential = dialler.credential
        self._port = port
        self._bound = sockets.as_endpoint(port.getsockname())
        self._keeper = keeper
        self._serving = trio.CancelScope()
        policy = settings.router
        self._mesh = Mesh(relaying=policy.relay, dead_after=settings.timeouts.dead_path / 2)
        self._directory = Directory(self._mesh, policy.max_nodes)
        self._relays = Relays(name, policy, self._mesh, self._directory, keeper, nursery)
        self._switch = Switch(policy, self._mesh, self._directory, self._relays, self.report, nursery)
        self._guests = Guests(self._mesh, self._directory, self._switch)
        hello = RouterHello(Role.ROUTER, self._mesh.id, name)
        self._peering = Peering(hello, dialler, keeper, self._mesh, self._switch.from_peer)

    @property
    def endpoints(self) -> list[Endpoint]:
        if parse_host(self._bound.host).is_unspecified:
            every = own_endpoints(self._bound.port, self.settings.forbid_networks)
            return [each for each in every if ":" in self._bound.host or ":" not in each.host]
        return [self._bound]

    @property
    def address(self) -> str:
        """What a node on this host gives as `routers`."""
        return str(self.endpoints[0])

    def report(self) -> RouterReport:
        return RouterReport(
            id=self._mesh.id,
            name=self.name,
            endpoints=tuple(map(str, self.endpoints)),
            links=tuple(peer.report() for peer in self._mesh.peers),
            nodes=tuple(guest.report() for guest in self._directory.attached()),
            relaying=self.settings.router.relay,
            splicing=self.settings.router.splice,
            open_relays=self._relays.open,
            relays=self._relays.total,
            relayed_bytes=self._relays.pumps.moved,
            complaints=tuple(self._peering.complaints.values()),
        )

    async def keep_linked(self, peer: str) -> None:
        """Keep a link to one more router, until cancelled or drained."""
        address, wanted = parse_router(peer), trio.CancelScope()

        async def link() -> None:
            with wanted:
                await self._peering.keep_linked(address, trio.Event())

        if not self._serving.cancel_called:
            self._links.start_soon(link)
        try:
            await trio.sleep_forever()
        finally:
            wanted.cancel()

    async def drain(self) -> None:
        """Send nodes and peers elsewhere, free the port, and give open relays some time to end."""
        self._serving.cancel()
        with trio.move_on_after(self.settings.router.drain_seconds):
            await self._relays.wait_all_ended()

    async def _serve(
        self, peers: Iterable[RouterAddress], publish: bool, task_status: trio.TaskStatus[None]
    ) -> None:
        first_tries = {address: trio.Event() for address in peers}
        with self._port, self._serving:
            async with trio.open_nursery() as self._links:
                self._links.start_soon(Gate(self._port, self._admit, self.settings.accept_networks).serve)
                self._links.start_soon(self._mesh.forget_strays)
                self._links.start_soon(self._directory.greet_new_routers)
                self._links.start_soon(self._directory.drop_silent_guests)
                for address, tried in first_tries.items():
                    self._links.start_soon(self._peering.keep_linked, address, tried)
                if publish:
                    await self._links.start(self._publish)
                    if self.settings.discover:
                        self._links.start_soon(answer_queries, self._credential.key, lambda: self.endpoints)
                with trio.move_on_after(_LINKING_SECONDS):
                    for tried in first_tries.values():
                        await tried.wait()
                task_status.started()

    async def _publish(self, task_status: trio.TaskStatus[None]) -> None:
        published = self.endpoints
        contact = write_contact(self.settings.home, self.name, published)

        def republish(endpoints: list[Endpoint]) -> None:
            nonlocal contact, published
            with suppress(OSError):
                if published != endpoints or not contact.exists():
                    contact, published = write_contact(self.settings.home, self.name, endpoints), endpoints

        try:
            task_status.started()
            while True:
                await trio.sleep(_REPUBLISH_SECONDS)
                # A shared home can be full, or hang, for a while.
                await trio.to_thread.run_sync(republish, self.endpoints)
        finally:
            with suppress(OSError):
                contact.unlink()

    async def _admit(self, sock: socket.socket, opening: Preamble) -> None:
        if opening.suite == Suite.CLAIM:
            await self._relays.legs.claim(opening.identifier, sock)
            return
        observed = sockets.as_endpoint(sock.getpeername())
        welcome = RouterWelcome(self._mesh.id, self.name, observed)
        hello, ciphers = await handshake.respond(
            sock, opening, self._credential, RouterHello, lambda _: welcome
        )
        if hello.role is Role.OBSERVER or (hello.role is Role.ROUTER and hello.id is None):
            raise ProtocolError("it picked a connection that it has no use for")
        stream = SocketStream(
            SecureConduit(sock, ciphers), self._keeper, hello.name or observed.host, Path(Method.DIRECT)
        )
        if hello.role is Role.ROUTER and hello.id:
            peer = Peer(hello.id, hello.name, Link(stream, BetweenRouters), door=None, round_trip=0)
            self._links.start_soon(self._mesh.serve, peer, self._switch.from_peer)
        else:
            self._links.start_soon(self._guests.serve, stream, observed.host)


@asynccontextmanager
async def open_router(
    name: str | None = None,
    *,
    listen: str = f":{ROUTER_PORT}",
    peers: Iterable[str] = (),
    publish: bool = True,
) -> AsyncIterator[Router]:
    """Run a router for the length of an `async with` block. Its name defaults to the host's.

    With `publish`, nodes that share its `GRIDNET_HOME` find it with no settings.
    """
    settings = load_settings()
    name = checked_label(socket.gethostname().partition(".")[0] if name is None else name)
    addresses = [parse_router(peer) for peer in peers]
    credential = Credential(Suite.ROUTER, load_keys(settings.home, joining=bool(addresses)).router)
    async with AsyncExitStack() as stack:
        port = stack.enter_context(_listen(Endpoint.parse_listening(listen, ROUTER_PORT)))
        dialler = RouterDialler(settings, credential, await stack.enter_async_context(open_service_nursery()))
        keeper = await stack.enter_async_context(open_keeper(settings.timeouts.dead_path, patient=False))
        nursery = await stack.enter_async_context(open_service_nursery())
        router = Router(name, settings, dialler, port, keeper, nursery)
        await nursery.start(router._serve, addresses, publish)
        yield router


def _listen(endpoint: Endpoint) -> socket.socket:
    try:
        return sockets.listen(*endpoint)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise PortInUseError(
            f"can't listen on {endpoint}: {cause}; choose another address with --listen"
        ) from None
