"""What travels on control links: between a node and its router, and between two routers."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from gridnet.address import Endpoint, Method
from gridnet.wire.codec import Duration, Label, Message, Name, Text, Token, check_endpoints

MAX_HOPS = 32
MAX_ROUTER_LINKS = 256

RouterId = Token  # random for each run of a router, so that two with one name never clash
Route = Annotated[tuple[RouterId, ...], Meta(max_length=MAX_HOPS)]
Sealed = Annotated[bytes, Meta(max_length=64 * 1024)]
Serial = Annotated[int, Meta(ge=0)]


# The payloads of a handshake with a router.


class Role(StrEnum):
    NODE = "node"
    ROUTER = "router"
    OBSERVER = "observer"  # only wants to hear its own address


class RouterHello(Message, frozen=True):
    role: Role
    id: RouterId | None = None
    name: Label = ""


class RouterWelcome(Message, frozen=True):
    id: RouterId
    name: Label
    observed: Endpoint

    def __post_init__(self) -> None:
        check_endpoints(self.observed)


# Heartbeats.


class Ping(Message, frozen=True):
    pass


class Pong(Message, frozen=True):
    interval: Duration = 0  # how long a node should leave between pings
    outside: Endpoint | None = None  # where other routers see this one, if it is behind a NAT

    def __post_init__(self) -> None:
        if self.outside:
            check_endpoints(self.outside)


# Names.


class Holder(Message, frozen=True):
    """One run of a node. Of two with an equal right to a name, the one `born` first keeps it."""

    name: Name
    instance: Token
    born: int

    def outranks(self, other: "Holder") -> bool:
        return (self.born, self.instance) < (other.born, other.instance)


class Claim(Message, frozen=True):
    """A node's first message. The router answers with `Pong`, or with `Denied`."""

    holder: Holder
    site: Label
    advert: Sealed


class Denied(Message, frozen=True):
    """The router's last message to a node that may not have, or keep, its name here."""

    reason: Text
    name_in_use: bool


class Advertise(Message, frozen=True):
    advert: Sealed


class Place(Message, frozen=True):
    router: RouterId
    node: Name
    instance: Token


# Questions. A node asks its router, which asks all the others.


class Find(Message, frozen=True):
    name: Name


class Found(Message, frozen=True):
    place: Place
    site: Label
    advert: Sealed


class Contest(Message, frozen=True):
    """Between routers only: does a live node of yours stand in this one's way? Answered with `Found`."""

    holder: Holder


class Describe(Message, frozen=True):
    pass


class LinkReport(Message, frozen=True):
    id: RouterId
    name: Label
    round_trip: Duration
    dialled: Text  # the address at which this end dialled the other, if it did
    doubtful: bool


class NodeReport(Message, frozen=True):
    name: Name
    site: Label
    observed: Label


class RouterReport(Message, frozen=True):
    id: RouterId
    name: Label
    endpoints: tuple[Label, ...]
    links: tuple[LinkReport, ...]
    nodes: tuple[NodeReport, ...]
    relaying: bool
    splicing: bool
    open_relays: int
    relays: int
    relayed_bytes: int
    complaints: tuple[Text, ...] = ()  # why links to named peers are down


class Ask(Message, frozen=True):
    serial: Serial
    question: Find | Contest | Describe


class Answer(Message, frozen=True):
    serial: Serial
    findings: tuple[Found | RouterReport, ...]
    complete: bool = True  # if not, some router was silent or has just been lost


# Connections.


class Signal(Message, frozen=True):
    to: Place
    sender: Place
    method: Method
    token: Token
    sealed: Sealed


class Bounce(Message, frozen=True):
    """The signal with this token could not be delivered."""

    to: Place
    token: Token
    reason: Text


class Relay(Message, frozen=True):
    """Open the leg with this token beside this link, and carry it on towards `to`."""

    to: Place
    sender: Name
    token: Token
    ahead: Route = ()
    passed: Annotated[tuple[Label, ...], Meta(max_length=MAX_HOPS + 1)] = ()


# Between routers only.


class LinkState(Message, frozen=True):
    """One router's links and their costs in seconds, flooded to all."""

    id: RouterId
    serial: Serial
    relaying: bool
    costs: Annotated[dict[RouterId, Duration], Meta(max_length=MAX_ROUTER_LINKS)]


class Holders(Message, frozen=True):
    """Sent to a router that has just come within reach, which evicts its nodes that these outrank."""

    holders: tuple[Holder, ...]


Cargo = Ask | Answer | Signal | Bounce | Holders


class Routed(Message, frozen=True):
    """Travels along the route that its origin chose, so it can't loop."""

    origin: RouterId
    ahead: Route
    cargo: Cargo


FromNode = Claim | Advertise | Ping | Pong | Ask | Signal | Relay
ToNode = Denied | Ping | Pong | Answer | Signal | Bounce | Relay
BetweenRouters = Ping | Pong | LinkState | Routed | Relay
