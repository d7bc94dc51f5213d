"""Sites: a network behind a gateway, which hangs off the internet or off another site."""

import ipaddress
from collections.abc import Callable
from dataclasses import dataclass

from gridnet.lab import policies
from gridnet.lab.errors import LabError
from gridnet.lab.host import Host
from gridnet.lab.link import Link
from gridnet.lab.namespace import replace_table
from gridnet.lab.network import Fabric, Network, Subnet
from gridnet.lab.policies import Nat, OneToOneNat, Open, Policy


@dataclass(frozen=True)
class Cluster:
    """A frontend at `site`, and nodes on a `network` of their own that leads nowhere else."""

    frontend: Host
    nodes: list[Host]
    network: Network
    site: "Site"


class Site:
    """Hosts on one `network`, behind a `gateway` that is itself a host. Made by `Lab.site` or `Site.site`."""

    def __init__(
        self,
        name: str,
        policy: Policy,
        subnet: str | None,
        *,
        parent: "Site | None",
        fabric: Fabric,
        new_host: Callable[[str], Host],
        ipv6: bool,
    ) -> None:
        if not isinstance(policy, Policy):
            raise LabError(f"a policy is Open(), Firewall(), Nat() or OneToOneNat(), not {policy!r}")
        self.name = name
        self.policy = policy
        self._parent, self._fabric, self._new_host, self._ipv6 = parent, fabric, new_host, ipv6
        self._private: bool = self._translates or (parent is not None and parent._private)
        self._routes: list[Subnet] = []
        self._outer: Subnet | None = None  # what a one-to-one NAT maps the network to
        self.gateway = new_host(f"{name}-gateway")
        self.gateway.sysctl(
            {"net.ipv4.ip_forward": 1} | ({"net.ipv6.conf.all.forwarding": 1} if ipv6 else {})
        )
        self.network = self._new_network(subnet)
        if parent is not None:
            self._hang_off(parent)
        self._inside = self.gateway.attach(self.network, name="lan")
        self._routes += self.network.subnets
        self._announce(self.network.subnets)

    def __repr__(self) -> str:
        return f"<Site {self.name} {self.network.subnet} {self.policy}>"

    @property
    def uplink(self) -> Link:
        """The gateway's link to the outside: the place to delay, limit or cut the whole site."""
        return self.gateway.link

    def host(self, name: str, address: str | None = None) -> Host:
        """A new host at this site."""
        host = self._new_host(name)
        self.connect(host, address)
        return host

    def connect(self, host: Host, address: str | None = None) -> Link:
        """Gives an existing host an interface at this site, and points its default route there."""
        link = host.attach(self.network, address)
        _route_by_default(host, link, self._inside)
        return link

    def site(
        self, name: str, policy: Policy | None = None, *, subnet: str | None = None, delay: float = 0
    ) -> "Site":
        """A new site behind this one's gateway. `delay` is that of its uplink, each way, in seconds."""
        site = Site(
            name,
            policy or Open(),
            subnet,
            parent=self,
            fabric=self._fabric,
            new_host=self._new_host,
            ipv6=self._ipv6,
        )
        if delay:
            site.uplink.delay(delay)
        return site

    def cluster(self, name: str, nodes: int = 2, *, subnet: str | None = None) -> Cluster:
        """A frontend `name` at this site, and nodes `name-1`, ... that reach only it and each other."""
        frontend = self.host(name)
        network = Network(self._fabric, [self._fabric.choose(subnet, "private")])
        frontend.attach(network)
        members = [self._new_host(f"{name}-{number}") for number in range(1, nodes + 1)]
        for node in members:
            node.attach(network)
        return Cluster(frontend, members, network, self)

    def outside_address(self, host: Host) -> str:
        """The IPv4 address that a host of this site has just beyond the gateway."""
        if self._outer is not None:
            return str(self._outer[int(ipaddress.ip_address(host.address)) & int(self._outer.hostmask)])
        return self.gateway.address if self._translates else host.address

    def forward(self, port: int, host: Host, to_port: int | None = None) -> None:
        """Forwards a TCP port of the NAT's outside address to a host."""
        if not isinstance(self.policy, Nat):
            raise LabError(f"{self.name} has no Nat to forward a port of: use open_ports")
        chains = policies.forwarding_chains(self.uplink.name, port, f"{host.address}:{to_port or port}")
        self.gateway.nft(replace_table(f"inet forward{port}", chains))

    def set_policy(self, policy: Policy) -> None:
        """Changes the gateway's rules while traffic flows. Addresses stay, so a NAT must stay a NAT."""
        if any(isinstance(policy, kind) != isinstance(self.policy, kind) for kind in (Nat, OneToOneNat)):
            raise LabError(f"{self.name} was addressed for {self.policy}, and can't become {policy}")
        self.gateway.firewall(policy)
        if isinstance(policy, Nat):
            for script in policies.nat_scripts(policy, self.uplink.name, self.uplink.address):
                self.gateway.nft(script)
        self.policy = policy

    @property
    def _translates(self) -> bool:
        return isinstance(self.policy, Nat | OneToOneNat)

    def _new_network(self, subnet: str | None = None) -> Network:
        first = self._fabric.choose(subnet, "private" if self._private else "public")
        if first.version != 4:
            raise LabError(f"a site's subnet is IPv4, and {first} is not: Lab(ipv6=True) adds IPv6")
        return Network(self._fabric, [first, self._fabric.allocate("ipv6")] if self._ipv6 else [first])

    def _hang_off(self, parent: "Site") -> None:
        # A network for these two alone, so that the way to any other site leads through the parent's gateway.
        transit = parent._new_network()
        upstream = parent.gateway.attach(transit)
        parent._announce(transit.subnets)
        _route_by_default(self.gateway, self.gateway.attach(transit, name="wan"), upstream)
        if not isinstance(self.policy, Open):
            self.set_policy(self.policy)
        if isinstance(self.policy, OneToOneNat):
            inner, self._outer = self.network.subnets[0], self._fabric.allocate("public")
            if inner.prefixlen != self._outer.prefixlen:
                raise LabError(f"a one-to-one NAT needs a /{self._outer.prefixlen} subnet, not {inner}")
            chains = policies.one_to_one_chains(self.uplink.name, inner, self._outer)
            self.gateway.nft(replace_table(policies.TRANSLATION, chains))
            parent._route([self._outer], self.uplink)

    def _announce(self, subnets: list[Subnet]) -> None:
        """Makes subnets behind this gateway known upstream, as far as no NAT hides them."""
        visible = [subnet for subnet in subnets if subnet.version == 6 or not self._translates]
        if self._parent is not None and visible:
            self._parent._route(visible, self.uplink)

    def _route(self, subnets: list[Subnet], via: Link) -> None:
        for subnet in subnets:
            if subnet in self._routes:
                raise LabError(f"{subnet} is in use at {self.name}: only sites behind NATs can share a range")
        self._routes += subnets
        hops = {ipaddress.ip_address(address).version: address for address in via.addresses}
        self.gateway.ip(*(f"route add {subnet} via {hops[subnet.version]}" for subnet in subnets))
        self._announce(subnets)


def _route_by_default(host: Host, link: Link, via: Link) -> None:
    host.ip(*(f"route replace default via {address} dev {link.name}" for address in via.addresses))
