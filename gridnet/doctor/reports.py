"""What the doctor finds. `--json` prints these as they are. Times are seconds; `None` is "not measured"."""

import errno
import os
from enum import StrEnum
from typing import Self

from msgspec import Struct

from gridnet.address import Attempt, Method, Outcome
from gridnet.wire.members import Nat

NO_ROUTE = os.strerror(errno.ENETUNREACH)  # an attempt's detail, if its host has no way out
MUTE = "it takes the connection, but says nothing"
FORBIDDEN = "forbid_networks rules it out"


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"
    PROBLEM = "problem"


class Finding(Struct):
    level: Level
    code: str  # for scripts: it stays when the wording changes
    text: str
    remedy: str = ""


def has_problem(verdict: list[Finding]) -> bool:
    return any(finding.level is Level.PROBLEM for finding in verdict)


class Trial(Struct):
    """An `Attempt` whose fields keep their names in JSON."""

    method: Method
    source: str
    target: str
    outcome: Outcome
    seconds: float = 0
    detail: str = ""

    @classmethod
    def of(cls, attempt: Attempt) -> Self:
        return cls(*attempt)

    @property
    def ok(self) -> bool:
        return self.outcome is Outcome.OK

    @property
    def has_no_route(self) -> bool:
        return self.detail == NO_ROUTE

    @property
    def hung_up(self) -> bool:
        """The connection opened, and was then closed. A firewall or a closed port refuses it at once."""
        return self.outcome is Outcome.REFUSED and self.detail != os.strerror(errno.ECONNREFUSED)


# The grid, as its routers describe it.


class RouterStatus(Struct):
    id: str
    name: str
    addresses: list[str]
    nodes: int
    relaying: bool
    splicing: bool
    open_relays: int
    relays: int
    relayed_bytes: int
    complaints: list[str]  # about peers that it can't link to

    @property
    def address(self) -> str:
        """Loopback comes first, and is of no use to others."""
        return self.addresses[:2][-1] if self.addresses else ""


class LinkStatus(Struct):
    dialler: str
    listener: str
    ids: tuple[str, str]
    address: str
    round_trip: float
    doubtful: bool


class NodeStatus(Struct):
    name: str
    site: str
    router: str
    router_id: str
    seen_at: str


class Status(Struct):
    routers: list[RouterStatus]  # the first is the one that was asked
    links: list[LinkStatus]
    nodes: list[NodeStatus]
    complete: bool  # whether every router answered


# This host.


class RouterCheck(Struct):
    """A router that the settings name, that has a contact file in the home, or that discovery finds."""

    address: str
    named: bool
    outcome: Outcome
    detail: str = ""
    proxy_failure: str = ""  # if there is one, `outcome` is that of the way without the proxy
    discovered: bool = False
    host: str = ""  # from its contact file
    advertised: list[str] = []
    name: str = ""
    id: str = ""
    round_trip: float | None = None
    linked: bool | None = None  # whether it is part of the grid that this host attached to

    @property
    def ok(self) -> bool:
        return self.outcome is Outcome.OK

    @property
    def label(self) -> str:
        return f"{self.name} ({self.address})" if self.name else self.address


class InterfaceReport(Struct):
    name: str
    address: str
    megabits: int | None
    forbidden: bool


class PortRange(Struct):
    range: str
    size: int
    free: int


class LargePackets(Struct):
    ok: bool
    largest_passed: int | None = None
    smallest_lost: int | None = None

    def __str__(self) -> str:
        return f"about {self.largest_passed:,} bytes pass, {self.smallest_lost:,} don't"


class Witness(Struct):
    """A node that was asked to dial this host."""

    node: str
    site: str
    same_network: bool
    outcome: Outcome
    detail: str = ""
    large_packets: LargePackets | None = None
    address: str = ""
    barred_by: str | None = None  # the setting here that keeps it from dialling this host


class HostReport(Struct, kw_only=True):
    host: str
    home: str
    grid: str | None = None  # the key's fingerprint
    obstacle: str | None = None  # what kept the doctor from becoming a node
    settings_usable: bool = True
    interfaces: list[InterfaceReport]
    tcp_ports: PortRange | None
    routers: list[RouterCheck] = []
    router: str | None = None
    router_is_near: bool = False  # on this host's own network, from where no NAT can be seen
    site: str | None = None
    public_address: str | None = None
    nat: Nat | None = None
    inbound: bool | None = None
    shut_in: bool = False  # it has no route to any node beyond its own networks
    large_packets: LargePackets | None = None  # to the router and back
    witnesses: list[Witness] = []
    verdict: list[Finding] = []


# One node.


class Peer(Struct):
    site: str
    addresses: list[str]
    public_address: str
    port: int
    nat: Nat
    barred_by: str | None = None  # the setting here that keeps it from dialling this host
    routable: bool = True  # whether this host has a route to it
    host: str | None = None
    tcp_ports: str | None = None
    router_round_trip: float | None = None


class Hop(Struct):
    source: str
    target: str
    round_trip: float | None
    detail: str = ""


class Throughput(Struct):
    """In bytes per second."""

    to_node: float | None
    from_node: float | None


class NodeReport(Struct, kw_only=True):
    node: str
    endpoints: list[str] = []  # those that came with a listener's address
    reached: bool = False
    method: Method | None = None
    connect_seconds: float | None = None
    error: str | None = None
    peer: Peer | None = None
    attached_elsewhere: str | None = None  # the address of an unlinked router that knows the node
    attempts: list[Trial] = []
    route: list[Hop] = []
    round_trip: float | None = None
    large_packets: LargePackets | None = None
    throughput: Throughput | None = None
    verdict: list[Finding] = []
    here: HostReport

    def trials(self, method: Method) -> list[Trial]:
        return [trial for trial in self.attempts if trial.method == method]


# All sites.


class Delegate(Struct):
    """The node that stands for those at one site and on one network."""

    node: str
    site: str
    nat: Nat
    this_host: bool

    @property
    def label(self) -> str:
        return "this host" if self.this_host else self.node


class Cell(Struct):
    source: str
    target: str
    tried: bool
    method: Method | None = None
    routers: tuple[str, ...] = ()
    connect_seconds: float | None = None
    round_trip: float | None = None
    large_packets_pass: bool | None = None
    detail: str = ""


class GridReport(Struct, kw_only=True):
    delegates: list[Delegate] = []
    unlocated: list[str] = []  # nodes that the routers list, but whose lookup failed
    matrix: list[Cell] = []
    status: Status | None = None
    verdict: list[Finding] = []
    here: HostReport
