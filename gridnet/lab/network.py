"""Ethernet segments and their addresses."""

import ipaddress
import itertools
from collections.abc import Iterator

from gridnet.lab.errors import LabError
from gridnet.lab.keeper import Keeper
from gridnet.lab.namespace import Namespace

Subnet = ipaddress.IPv4Network | ipaddress.IPv6Network

# Ranges set aside for tests and documentation play the public internet.
POOLS = {"public": ("198.18.0.0/15", 24), "private": ("10.128.0.0/9", 24), "ipv6": ("2001:db8::/32", 64)}


def parse_subnet(text: str) -> Subnet:
    try:
        return ipaddress.ip_network(text)
    except ValueError as error:
        raise LabError(f"{error}: write a subnet like 192.168.1.0/24") from None


class Fabric(Namespace):
    """The wiring closet: a namespace, out of every host's sight, with a bridge for each network."""

    def __init__(self, keeper: Keeper) -> None:
        quiet = {
            "net.ipv6.conf.default.disable_ipv6": 1,
            "net.bridge.bridge-nf-call-iptables": 0,
            "net.bridge.bridge-nf-call-ip6tables": 0,
        }
        super().__init__(keeper, "fabric", quiet)
        # The kernel takes up to a second to notice the carrier of a veth whose two ends have the same
        # index, so the indexes here start far above any host's.
        self.indexes = itertools.count(1000)
        self._used: list[Subnet] = []
        self._pools: dict[str, Iterator[Subnet]] = {
            kind: parse_subnet(block).subnets(new_prefix=length) for kind, (block, length) in POOLS.items()
        }

    def choose(self, text: str | None, kind: str) -> Subnet:
        """The user's subnet, which may be named twice but is never allocated after this; else a new one."""
        if text is None:
            return self.allocate(kind)
        self._used.append(parse_subnet(text))
        return self._used[-1]

    def allocate(self, kind: str) -> Subnet:
        """An unused subnet: "public", "private" or "ipv6"."""
        for subnet in self._pools[kind]:
            if not any(subnet.overlaps(used) for used in self._used):
                return subnet
        raise LabError(f"no {kind} subnet is left in {POOLS[kind][0]}: name one with subnet=")


class Network:
    """One Ethernet segment. Hosts join it with `Host.attach`, and are numbered from 1 in that order."""

    def __init__(self, fabric: Fabric, subnets: list[Subnet]) -> None:
        self.fabric = fabric
        self.subnets = subnets
        index = next(fabric.indexes)
        self.bridge = f"bridge{index}"
        self._taken: set[str] = set()
        fabric.ip(f"link add {self.bridge} index {index} up type bridge mcast_snooping 0")

    def __repr__(self) -> str:
        return f"<Network {' '.join(map(str, self.subnets))}>"

    @property
    def subnet(self) -> str:
        return str(self.subnets[0])

    def lease(self, wanted: str | None) -> list[str]:
        """An address with its prefix length in each subnet: `wanted` where it fits, else the first free."""
        leases = [f"{self._pick(subnet, wanted)}/{subnet.prefixlen}" for subnet in self.subnets]
        addresses = [lease.partition("/")[0] for lease in leases]
        if wanted is not None and wanted not in addresses:
            raise LabError(f"{wanted} is not a free address in {self.subnet}")
        self._taken.update(addresses)
        return leases

    def _pick(self, subnet: Subnet, wanted: str | None) -> str:
        if wanted is not None and wanted not in self._taken and parse_subnet(wanted).overlaps(subnet):
            return wanted
        for address in map(str, subnet.hosts()):
            if address not in self._taken:
                return address
        raise LabError(f"{subnet} is full: name a larger one with subnet=")
