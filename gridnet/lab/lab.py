"""The lab as a whole."""

import functools
import re
from typing import Self

from gridnet.lab.errors import LabError, LabUnavailableError
from gridnet.lab.host import Host
from gridnet.lab.keeper import Keeper
from gridnet.lab.network import Fabric, Network
from gridnet.lab.policies import Open, Policy
from gridnet.lab.site import Cluster, Site

HOSTNAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
PROBE = "table inet probe { chain probe { ct state new accept; }; }\ndelete table inet probe"


class Lab:
    """An internet of one router, sealed off from the machine's network, to which sites and hosts are added.

    Whatever is declared exists when the call returns. Closing the lab, or the death of this process, kills
    every process in it and frees all of it. With `ipv6`, every site has an IPv6 subnet too. `env` is added to
    the environment on every host. Raises `LabUnavailableError` where no lab can be had.
    """

    def __init__(self, *, ipv6: bool = False) -> None:
        self.env: dict[str, object] = {}
        self.hosts: dict[str, Host] = {}
        self._keeper = Keeper()
        self._new_host = functools.partial(_new_host, self._keeper, self.hosts, self.env)
        try:
            self._fabric = Fabric(self._keeper)
            self._fabric.nft(PROBE)
            self.internet = Site(
                "internet", Open(), None, parent=None, fabric=self._fabric, new_host=self._new_host, ipv6=ipv6
            )
            # As on the real one, a packet for an address that nobody has just vanishes.
            nowhere = ["0.0.0.0/0", "::/0"] if ipv6 else ["0.0.0.0/0"]
            self.internet.gateway.ip(*(f"route add blackhole {everything}" for everything in nowhere))
        except LabError as error:
            self.close()
            raise LabUnavailableError(
                "the lab needs a kernel with veth, bridges and nftables: "
                f"`modprobe -a veth bridge nf_tables nft_ct` as root may help. {error}"
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._keeper.close()

    def host(self, name: str, address: str | None = None) -> Host:
        """A host right on the internet, with a public address and no firewall."""
        return self.internet.host(name, address)

    def bare_host(self, name: str) -> Host:
        """A host with only loopback. `Host.attach` and `Site.connect` give it more."""
        return self._new_host(name)

    def site(
        self, name: str, policy: Policy | None = None, *, subnet: str | None = None, delay: float = 0
    ) -> Site:
        """A site on the internet, open by default. `delay` is that of its uplink, each way, in seconds."""
        return self.internet.site(name, policy, subnet=subnet, delay=delay)

    def cluster(
        self,
        name: str,
        policy: Policy | None = None,
        *,
        nodes: int = 2,
        subnet: str | None = None,
        delay: float = 0,
    ) -> Cluster:
        """A site with just a cluster: `policy` guards the frontend, and `subnet` is that of the nodes."""
        return self.site(name, policy, delay=delay).cluster(name, nodes, subnet=subnet)

    def network(self, *subnets: str) -> Network:
        """A network with no gateway, for `Host.attach`: IPv4, IPv6 or both; a private subnet by default."""
        chosen = [self._fabric.choose(subnet, "private") for subnet in subnets or [None]]
        return Network(self._fabric, chosen)


def _new_host(keeper: Keeper, hosts: dict[str, Host], env: dict[str, object], name: str) -> Host:
    if not HOSTNAME.fullmatch(name):
        raise LabError(f"{name!r} is no hostname: use up to 63 letters, digits, dots and dashes")
    if name in hosts:
        raise LabError(f"the lab has a host named {name} already")
    hosts[name] = Host(keeper, name, env)
    return hosts[name]
