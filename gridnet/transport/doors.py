"""Dialling a router: over TCP, through a proxy or over SSH. The door that worked is used again for legs."""

import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import trio

from gridnet.address import Endpoint, Method, Outcome, Path, RouterAddress, SshAddress
from gridnet.errors import ConnectError
from gridnet.settings import Settings
from gridnet.transport import handshake, sockets
from gridnet.transport.attempts import Attempts
from gridnet.transport.conduits import SecureConduit
from gridnet.transport.handshake import Credential, Offer
from gridnet.transport.keeper import Keeper
from gridnet.transport.pairs import Pair, tiers_of_pairs
from gridnet.transport.proxy import Proxy, open_tunnel, proxy_for
from gridnet.transport.race import Turn, handshake_patience, patience, race
from gridnet.transport.ssh import SshForward
from gridnet.transport.stream import SocketStream
from gridnet.wire.control import RouterHello, RouterWelcome

SSH_LOGIN_SECONDS = 120  # time to find a phone and type a second factor
_GUESSED_ROUND_TRIP = 0.02
_PROXY_DELAY = 0.1


class TcpDoor(NamedTuple):
    pair: Pair
    tunnelled: bool = False

    async def dial(self) -> socket.socket:
        return await sockets.dial(*self.pair)

    def __str__(self) -> str:
        return str(self.pair.target)


class ProxyDoor(NamedTuple):
    pair: Pair
    proxy: Proxy
    router: Endpoint
    tunnelled: bool = True

    async def dial(self) -> socket.socket:
        return await open_tunnel(await sockets.dial(*self.pair), self.proxy, self.router)

    def __str__(self) -> str:
        return f"{self.router} through {self.proxy!r}"


Door = TcpDoor | ProxyDoor | SshForward


class Reached(NamedTuple):
    """A router that has said welcome."""

    offer: Offer[RouterWelcome]
    door: Door
    round_trip: float

    def close(self) -> None:
        self.offer.close()

    def open_stream(self, keeper: Keeper) -> SocketStream:
        self.offer.pick()
        sock, ciphers, welcome = self.offer
        return SocketStream(SecureConduit(sock, ciphers), keeper, welcome.name, Path(Method.DIRECT))


class RouterDialler:
    """SSH logins live in `nursery`, so they outlast the links that they carry."""

    def __init__(self, settings: Settings, credential: Credential, nursery: trio.Nursery) -> None:
        self._settings = settings
        self.credential = credential
        self._nursery = nursery
        self._forwards: dict[SshAddress, SshForward] = {}

    async def reach(self, address: RouterAddress, hello: RouterHello, attempts: Attempts) -> Reached:
        """Reach a router that the user named."""
        if isinstance(address, SshAddress):
            forward = self._forwards.setdefault(address, SshForward(address, self._nursery))
            return await self.knock(forward, hello, attempts, Turn())

        async def directly(turn: Turn) -> Reached:
            turn.end_in(_PROXY_DELAY)
            return await self.reach_any(await self._resolve(address, attempts), hello, attempts)

        async def by_proxy(turn: Turn) -> Reached:
            try:
                proxy = proxy_for(address)
            except ConnectError as error:
                raise attempts.skip(Method.DIRECT, address, error.reason) from None
            if proxy is None:
                raise ConnectError("no proxy is set")
            doors = [
                ProxyDoor(Pair(each), proxy, address)
                for each in await self._resolve(proxy.endpoint, attempts)
            ]
            return await self._race([[door] for door in doors], hello, attempts)

        return await race([[directly], [by_proxy]])

    async def reach_any(
        self, endpoints: Sequence[Endpoint], hello: RouterHello, attempts: Attempts
    ) -> Reached:
        """Reach whichever router is nearest among those at some numeric addresses."""

        def worth_trying(tier: list[Pair]) -> list[TcpDoor]:
            """After a refusal, other sources would only wait out their timeout while the router restarts."""
            refused = {each.target for each in attempts if each.outcome is Outcome.REFUSED}
            return [TcpDoor(pair) for pair in tier if str(pair.target) not in refused]

        # A node splices in the family that it attached with, and nearly every other node has IPv4.
        tiers = (
            worth_trying([pair for pair in tier if sockets.family_of(pair.target.host) == family])
            for tier in tiers_of_pairs(endpoints, self._settings)
            for family in (socket.AF_INET, socket.AF_INET6)
        )
        return await self._race(tiers, hello, attempts)

    async def knock(self, door: Door, hello: RouterHello, attempts: Attempts, turn: Turn) -> Reached:
        over_ssh = isinstance(door, SshForward)
        source = "" if isinstance(door, SshForward) else door.pair.source
        timeout = SSH_LOGIN_SECONDS if over_ssh else self._settings.timeouts.attach
        with attempts.trying(Method.DIRECT, source, door, timeout):
            turn.end_in(patience(_GUESSED_ROUND_TRIP))
            sock = await door.dial()
            attempts.connected = True
            turn.end_in(handshake_patience(_GUESSED_ROUND_TRIP))
            started = trio.current_time()
            try:
                offer = await handshake.initiate(sock, self.credential, hello, RouterWelcome)
            except (ConnectionResetError, BrokenPipeError):
                if isinstance(door, SshForward):
                    raise await door.explain() from None
                raise
        return Reached(offer, door, trio.current_time() - started)

    async def _race(self, tiers: Iterable[Iterable[Door]], hello: RouterHello, attempts: Attempts) -> Reached:
        return await race((partial(self.knock, door, hello, attempts) for door in tier) for tier in tiers)

    async def _resolve(self, address: Endpoint, attempts: Attempts) -> list[Endpoint]:
        with attempts.trying(Method.DIRECT, "", address, self._settings.timeouts.attach):
            found = []
            with suppress(UnicodeError):  # not a possible host name
                found = await trio.socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
            if not found:
                raise ConnectError("there is no such host")
        attempts.pop()  # a look-up that worked isn't worth a line
        return [sockets.as_endpoint(entry[4][:2]) for entry in found]  # type: ignore[arg-type]
