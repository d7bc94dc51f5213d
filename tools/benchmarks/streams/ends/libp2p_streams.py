"""py-libp2p over TCP, with TLS and yamux, which are faster than its Noise and mplex.

It is given nobody to contact: no bootstrap peers, mDNS or UPnP.
"""

import os
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import trio
from libp2p import new_host
from libp2p.crypto.ed25519 import create_new_key_pair
from libp2p.network.stream.exceptions import StreamEOF, StreamError
from libp2p.peer.peerinfo import info_from_p2p_addr
from libp2p.relay.circuit_v2.config import RelayConfig, RelayRole
from libp2p.relay.circuit_v2.discovery import RelayDiscovery
from libp2p.relay.circuit_v2.protocol import CircuitV2Protocol
from libp2p.relay.circuit_v2.resources import RelayLimits
from libp2p.relay.circuit_v2.transport import CircuitV2Transport
from libp2p.security.tls import transport as tls
from libp2p.tools.anyio_service import background_trio_service
from multiaddr import Multiaddr

from tools.benchmarks.streams.ends.trio_streams import Trio

_PROTOCOL = "/benchmark/1"
_UNLIMITED = RelayLimits(duration=86400, data=2**50, max_circuit_conns=64, max_reservations=64)


class Connection:
    def __init__(self, stream):
        self._stream = stream
        self.send_all, self.aclose = stream.write, stream.close

    async def receive_some(self):
        with suppress(StreamEOF):
            return await self._stream.read(2**20)
        return b""


class Host(Trio):
    _is_relay = False

    @asynccontextmanager
    async def opened(self):
        os.environ["PY_YAMUX_ASSUME_RTT_MS"] = "1000"  # lets the window grow: a full one stalls for 10 ms
        key = create_new_key_pair()
        host = self._host = new_host(
            key_pair=key,
            sec_opt={tls.PROTOCOL_ID: tls.TLSTransport(key)},
            enable_mDNS=False,
            enable_upnp=False,
            bootstrap=None,
        )
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(host.run(listen_addrs=[Multiaddr(f"/ip4/{self.host}/tcp/0")]))
            if self.relay or self._is_relay:
                protocol = CircuitV2Protocol(host, limits=_UNLIMITED, allow_hop=self._is_relay)
                await stack.enter_async_context(background_trio_service(protocol))
                await protocol.event_started.wait()
            if self.relay:
                await self._use_relay(protocol)
            elif self.target:
                await host.connect(_peer(*self.target))
            yield

    async def _use_relay(self, protocol):
        config = RelayConfig(roles=RelayRole.STOP | RelayRole.CLIENT, limits=_UNLIMITED)
        transport, relay = CircuitV2Transport(self._host, protocol, config), _peer(self.relay)
        await self._host.connect(relay)
        if self.target:
            await transport.dial(Multiaddr(f"{self.relay}/p2p-circuit/p2p/{_peer(*self.target).peer_id}"))
        else:
            discovery = RelayDiscovery(self._host, auto_reserve=True)
            await discovery._add_relay(relay.peer_id)

    async def serve(self, handler, announce):
        async def handle(stream):
            with suppress(StreamError):
                await handler(Connection(stream))
                await stream.close()

        self._host.set_stream_handler(_PROTOCOL, handle)
        announce([str(self._host.get_addrs()[0])])
        await trio.sleep_forever()

    async def connect(self):
        return Connection(await self._host.new_stream(_peer(*self.target).peer_id, [_PROTOCOL]))


class Relay(Host):
    _is_relay = True


def _peer(address):
    return info_from_p2p_addr(Multiaddr(address))
