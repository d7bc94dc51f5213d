"""The socket factory: one named node of the grid."""

import re
import secrets
import socket
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

import msgspec
import trio

from gridnet.address import Address, Method, checked_name, checked_port
from gridnet.connect.answerer import Answerer
from gridnet.connect.dialler import Dialler
from gridnet.connect.listener import Listener, Ports
from gridnet.connect.node import Node
from gridnet.connect.probes import serve_probes
from gridnet.connect.resumption import Resumption
from gridnet.connect.uplink import Uplink
from gridnet.errors import SettingsError
from gridnet.keys import Keys, load_keys
from gridnet.settings import load_settings
from gridnet.tasks import open_service_nursery
from gridnet.transport import sockets
from gridnet.transport.doors import RouterDialler
from gridnet.transport.gate import Gate
from gridnet.transport.handshake import Credential
from gridnet.transport.keeper import open_keeper
from gridnet.transport.stream import Stream
from gridnet.wire.control import Holder
from gridnet.wire.members import PROBE_PORT, Envelopes, Hello
from gridnet.wire.preamble import TOKEN_SIZE, Suite

if TYPE_CHECKING:
    from gridnet.pool import Pool


class SocketFactory:
    """Listens and connects under one name. Get one from `open_factory`."""

    def __init__(self, node: Node, keys: Keys, resumption: Resumption) -> None:
        self.name = node.name
        self.settings = node.settings
        self.keys = keys
        self.node = node
        self._dialler = Dialler(node)
        self._resumption = resumption
        self._closed = False

    @property
    def site(self) -> str:
        return self.node.uplink.site

    @property
    def attached(self) -> bool:
        """Whether this node has a router at the moment."""
        return self.node.uplink.attachment is not None

    async def listen(self, port: int = 0, *, encrypt: bool = True) -> Listener:
        """Listen on a virtual port, which has nothing to do with the host's TCP ports. 0 picks a free one."""
        await trio.lowlevel.checkpoint()
        self._check_open()
        advert = self.node.uplink.advert()
        endpoints = tuple(dict.fromkeys([*advert.endpoints, advert.outside]))
        address = Address(self.name, checked_port(port) or self.node.ports.free_port(), endpoints)
        return self.node.ports.listen(address, encrypt=encrypt)

    async def connect(
        self,
        target: str | Address,
        port: int | None = None,
        *,
        timeout: float | None = None,
        encrypt: bool = True,
        resume: bool = False,
    ) -> Stream:
        """Connect to a name and a port, or to a listener's address, by the best method that works.

        Raises `ConnectError` when all have failed, or after `timeout` (by default `timeouts.connect`).
        With `encrypt=False`, which the listener must ask for too, data travels in the clear and is never
        relayed. With `resume=True` the stream carries on over a new path when its own breaks.
        """
        self._check_open()
        address = _address_of(target, port)
        methods: Sequence[Method] = self.settings.methods
        if address.name == self.name and not address.endpoints:
            address, methods = (
                Address(self.name, address.port, self.node.uplink.advert().endpoints),
                [Method.DIRECT],
            )
        if not encrypt:
            methods = [method for method in methods if method is not Method.RELAY]
            if resume or not methods:
                raise SettingsError("a stream with encrypt=False can be neither relayed nor resumed")
        seconds = self.settings.timeouts.connect if timeout is None else timeout
        token = secrets.token_bytes(TOKEN_SIZE) if resume else None
        hello = Hello(self.name, address.name, None, address.port, encrypt, resume=token)
        stream = await self._dialler.connect(address, hello, methods, seconds)
        if not resume:
            return stream
        again = msgspec.structs.replace(hello, resuming=True)
        return self._resumption.dialled(
            stream,
            lambda allowed: self._dialler.connect(address, again, allowed, self.settings.timeouts.relay),
            methods,
        )

    def join(self, pool: str, **options: Any) -> "AbstractAsyncContextManager[Pool]":
        """Be a member of a pool for the length of an `async with` block. See `gridnet.pool.join`."""
        from gridnet.pool import join  # pools are built on the factory; this method is only a convenience

        return join(self, pool, **options)

    async def wait_name_lost(self) -> None:
        """Return when another node has this name, as can happen when two parts of a grid are joined."""
        await self.node.uplink.wait_name_lost()

    def _check_open(self) -> None:
        if self._closed:
            raise trio.ClosedResourceError("this socket factory is closed")

    def _close(self) -> None:
        self._closed = True
        self.node.ports.close()


@asynccontextmanager
async def open_factory(
    name: str | None = None,
    *,
    routers: str | Iterable[str] | None = None,
    methods: str | Iterable[str] | None = None,
    tcp_ports: str | range | tuple[int, int] | None = None,
    site: str | None = None,
) -> AsyncIterator[SocketFactory]:
    """Be a node of the grid for the length of an `async with` block.

    Each argument left out comes from the environment or `config.toml`; without a name, a unique one is
    made. Leaving the block closes all its listeners and streams, and waits until their data is delivered.
    """
    settings = load_settings(routers=routers, methods=methods, tcp_ports=tcp_ports, site=site)
    name = _unique_name() if name is None else checked_name(name)
    keys = load_keys(settings.home, joining=bool(settings.routers) or settings.discover)
    credential = Credential(Suite.MEMBER, keys.derive("connections"))
    holder = Holder(name, secrets.token_bytes(TOKEN_SIZE), time.time_ns())
    dead_after = settings.timeouts.dead_path
    # From the outside in, each layer is needed until the next has delivered all its data.
    async with AsyncExitStack() as stack:
        port = stack.enter_context(sockets.listen_within(settings.tcp_ports))
        logins = await stack.enter_async_context(open_service_nursery())
        keeper = await stack.enter_async_context(open_keeper(dead_after))
        nursery = await stack.enter_async_context(open_service_nursery())
        resumption = Resumption(
            await stack.enter_async_context(open_keeper(dead_after)), settings.timeouts.resume
        )

        dialler = RouterDialler(settings, Credential(Suite.ROUTER, keys.router), logins)
        uplink = Uplink(holder, port.getsockname()[1], settings, dialler, Envelopes(keys.derive("signals")))
        ports = Ports(holder, credential, keeper, resumption, uplink.has_lost_name)
        node = Node(name, settings, credential, keeper, uplink, ports, nursery)
        answerer = Answerer(node)
        factory = SocketFactory(node, keys, resumption)
        stack.callback(factory._close)
        nursery.start_soon(Gate(port, answerer.admit, settings.accept_networks).serve)
        nursery.start_soon(uplink.run, keeper, answerer.on_request)
        nursery.start_soon(serve_probes, node, node.ports.listen(Address(name, PROBE_PORT)))
        await uplink.settle()
        yield factory


def _unique_name() -> str:
    host = re.sub("[^a-z0-9]+", "-", socket.gethostname().partition(".")[0].lower()).strip("-")
    return f"{host[:64] or 'node'}-{secrets.token_hex(5)}"


def _address_of(target: str | Address, port: int | None) -> Address:
    if isinstance(target, Address):
        return target
    if port is None:
        return Address.parse(target)
    return Address(checked_name(target), checked_port(port))
