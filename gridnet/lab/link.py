"""The cable between a host and a network, and all that can be wrong with it."""

import subprocess
import time
from typing import IO

from gridnet.lab.errors import LabError
from gridnet.lab.keeper import script_command
from gridnet.lab.namespace import Namespace, replace_table
from gridnet.lab.network import Network

# Neighbour discovery is spared, so that a fault looks like one far away and ends the moment it is lifted.
SPARED = ["meta protocol arp accept", "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept"]
QUEUE_SECONDS = 0.05


class Link:
    """A host's interface. Every fault applies to both directions, and can be changed while traffic flows."""

    def __init__(self, host: Namespace, network: Network, name: str, address: str | None) -> None:
        leases = network.lease(address)
        self.name = name
        self.network = network
        self.addresses = [lease.partition("/")[0] for lease in leases]
        self._host = host
        self._fabric = network.fabric
        index = next(self._fabric.indexes)
        self._far_end = f"link{index}"
        self._port = self._far_end  # what is in the bridge: the far end, or a delay line's
        self._delay_input: IO[bytes] | None = None
        self._drops: list[str] = []
        self._fabric.ip(
            f"link add {self._far_end} index {index} up master {network.bridge} "
            f"type veth peer name {name} netns {host.namespace_path()}"
        )
        _bring_up(host, name, *(f"address add {lease} dev {name}" for lease in leases))
        _bring_up(self._fabric, self._far_end)

    def __repr__(self) -> str:
        return f"<Link {self._host.name}:{self.name} {' '.join(self.addresses)}>"

    @property
    def address(self) -> str:
        return self.addresses[0]

    def delay(self, seconds: float) -> None:
        """Holds every packet this long, so a round trip takes twice this much more."""
        if not 0 <= seconds <= 10:
            raise LabError(f"a delay is in seconds, from 0 to 10: {seconds} is not")
        if self._delay_input is None:
            self._insert_delay_line(seconds)
        else:
            self._delay_input.write(f"{seconds}\n".encode())

    def limit(self, mbit: float | None) -> None:
        """Limits each direction to this many megabits a second. None lifts the limit."""
        if mbit is None:
            discipline = "pfifo"
        elif mbit > 0:
            burst = max(4000, int(mbit * 125_000 * 0.004))  # four milliseconds' worth
            discipline = f"tbf rate {mbit * 1e6:.0f}bit burst {burst} latency {QUEUE_SECONDS}s"
        else:
            raise LabError(f"a rate is in megabits a second, above 0: {mbit} is not")
        self._host.tc(f"qdisc replace dev {self.name} root {discipline}")
        self._fabric.tc(f"qdisc replace dev {self._far_end} root {discipline}")

    def cut(self) -> None:
        """Drops everything, silently: the interface stays up."""
        self.drop("")

    def lose(self, fraction: float) -> None:
        """Drops this fraction of the packets, at random."""
        if not 0 <= fraction <= 1:
            raise LabError(f"loss is a fraction, from 0 to 1: {fraction} is not")
        self.drop(f"numgen random mod 1000000 < {round(fraction * 1e6)}" if fraction < 1 else "")

    def drop_larger_than(self, size: int) -> None:
        """Drops IP packets of more than `size` bytes, with no ICMP message: a path MTU black hole."""
        self.drop(f"ip length > {size}", f"ip6 length > {size - 40}")

    def drop(self, *matches: str) -> None:
        """Drops what fits any of these nftables matches, such as "meta protocol ip6" or "tcp dport 22"."""
        self._filter([*self._drops, *matches])

    def restore(self) -> None:
        """Ends all dropping. Delay and rate limit stay."""
        self._filter([])

    def unplug(self) -> None:
        """Removes the interface for good, with its addresses and routes."""
        self._host.ip(f"link delete {self.name}")

    def _filter(self, drops: list[str]) -> None:
        rules = "\n".join([*SPARED, *(f"{match} drop" for match in drops)])
        # Each direction is filtered where it arrives: a sender must not learn of the loss from its kernel.
        arriving = f'chain arriving {{ type filter hook ingress device "{self.name}" priority 0\n{rules}\n}}'
        self._host.nft(replace_table(f"netdev {self._far_end}", arriving if drops else ""))
        ports = f'{{ "{self._far_end}", "{self._far_end}b" }}'
        leaving = (
            f"chain leaving {{ type filter hook prerouting priority 0\niifname != {ports} accept\n{rules}\n}}"
        )
        self._fabric.nft(replace_table(f"bridge {self._far_end}", leaving if drops else ""))
        self._drops = drops
        self._segment()

    def _segment(self) -> None:
        """The kernel moves TCP data in bundles of many packets. A filter must see them one by one."""
        setting = f"gso_max_segs {1 if self._drops else 65535}"
        self._host.ip(f"link set {self.name} {setting}")
        self._fabric.ip(f"link set {self._far_end} {setting}", f"link set {self._port} {setting}")

    def _insert_delay_line(self, seconds: float) -> None:
        """Turns  far end - bridge  into  far end - delay line - tap = port - bridge."""
        tap, port = f"{self._far_end}a", f"{self._far_end}b"
        near, far = next(self._fabric.indexes), next(self._fabric.indexes)
        _bring_up(self._fabric, tap, f"link add {port} index {near} up type veth peer name {tap} index {far}")
        _bring_up(self._fabric, port)
        command = [*script_command("delay_line.py"), self._far_end, tap, str(seconds)]
        line = self._fabric.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        if not (line.stdout and line.stdout.readline()):
            raise LabError("the delay line didn't start: it needs a kernel with packet sockets")
        self._fabric.ip(f"link set {self._far_end} nomaster", f"link set {port} master {self.network.bridge}")
        self._port, self._delay_input = port, line.stdin
        if self._drops:
            self._segment()


def _bring_up(namespace: Namespace, interface: str, *first: str) -> None:
    """Returns once frames pass. Before that an ARP request would be lost, and with it a second."""
    show = f"link show {interface}"
    state = namespace.ip(*first, f"link set {interface} up", show)
    deadline = time.monotonic() + 10
    while "state UP" not in state:
        if time.monotonic() > deadline:
            raise LabError(f"an interface of {namespace.name} doesn't come up: {state}")
        state = namespace.ip(show)
