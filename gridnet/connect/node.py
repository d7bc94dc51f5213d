"""What every way of connecting needs to know: about this node, and about the call in hand."""

import socket
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import msgspec
import trio

from gridnet.address import Method
from gridnet.connect.listener import Ports
from gridnet.connect.uplink import Sighting, Uplink
from gridnet.settings import Settings
from gridnet.transport import handshake, sockets
from gridnet.transport.attempts import Attempts
from gridnet.transport.handshake import Credential, Offer
from gridnet.transport.keeper import Keeper
from gridnet.transport.pairs import Pair
from gridnet.transport.race import Turn, handshake_patience
from gridnet.wire.members import Hello, Opening, Welcome

K = TypeVar("K")
V = TypeVar("V")


class Recent(dict[K, V]):
    """A dictionary that forgets its oldest entries."""

    LIMIT = 10_000

    def __setitem__(self, key: K, value: V) -> None:
        self.pop(key, None)
        super().__setitem__(key, value)
        if len(self) > self.LIMIT:
            del self[next(iter(self))]


@dataclass
class Node:
    name: str
    settings: Settings
    credential: Credential
    keeper: Keeper
    uplink: Uplink
    ports: Ports
    nursery: trio.Nursery
    # What worked before. These only order the attempts.
    pair_to_node: Recent[str, Pair] = field(default_factory=Recent)
    opening_to_site: Recent[str, Opening] = field(default_factory=Recent)
    # A sequential NAT's next port can be foretold for only one splice at a time.
    predicting: trio.Lock = field(default_factory=trio.Lock)


class Won(NamedTuple):
    """A connection that the wanted node has welcomed."""

    offer: Offer[Welcome]
    method: Method
    round_trip: float
    pair: Pair | None = None

    def close(self) -> None:
        self.offer.close()


class Call(NamedTuple):
    node: Node
    hello: Hello
    attempts: Attempts
    round_trip: float

    def to(self, sighting: Sighting) -> "Call":
        hello = msgspec.structs.replace(self.hello, instance=sighting.place.instance)
        return Call(self.node, hello, self.attempts, sighting.round_trip)

    async def greet(
        self, sock: socket.socket, method: Method, turn: Turn, pair: Pair | None = None, ballast: int = 0
    ) -> Won:
        """Run the handshake over a connection that some method has made."""
        turn.end_in(handshake_patience(self.round_trip))
        hello = msgspec.structs.replace(self.hello, ballast=ballast) if ballast else self.hello
        started = trio.current_time()
        offer = await handshake.initiate(sock, self.node.credential, hello, Welcome)
        took = trio.current_time() - started
        with sockets.ClosedOnError(sock):
            while ballast:
                ballast -= len(await sockets.receive(sock, ballast))
        return Won(offer, method, took, pair)
