"""What a gateway lets through and how it rewrites it, as nftables rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from gridnet.lab.errors import LabError
from gridnet.lab.namespace import replace_table
from gridnet.lab.network import Subnet

Ports = Sequence[int | range]
EVERY_PORT = (range(1, 65536),)
SEQUENTIAL_PORTS = range(10_000, 18_192)
ENTRIES_PER_SCRIPT = 2048  # without real root, a script must fit in a socket buffer of the default size
TRANSLATION = "inet translation"


@dataclass(frozen=True)
class Open:
    """Forwards everything, and tracks nothing."""


@dataclass(frozen=True, kw_only=True)
class Firewall:
    """A stateful firewall: connections may be opened from inside only.

    `open_ports` may be dialled from outside too. `outbound`, if given, lists the only ports that may be
    dialled from inside. With `reset`, what is refused gets a TCP reset instead of silence. A connection that
    is silent for `idle_timeout` seconds is forgotten, and none of its packets pass again.
    """

    open_ports: Ports = ()
    outbound: Ports | None = None
    reset: bool = False
    idle_timeout: int | None = None


@dataclass(frozen=True, kw_only=True)
class Nat(Firewall):
    """A firewall whose hosts share its one outside address, with no hairpinning.

    `ports` says which outside port a connection gets: its own if that is free, the next in a sequence, or a
    random one. IPv6 is filtered but not translated.
    """

    ports: Literal["preserve", "sequential", "random"] = "preserve"

    def __post_init__(self) -> None:
        if self.ports not in ("preserve", "sequential", "random"):
            raise LabError(f'a NAT\'s ports are "preserve", "sequential" or "random", not {self.ports!r}')


@dataclass(frozen=True, kw_only=True)
class OneToOneNat(Firewall):
    """As in a cloud: each host has an outside address of its own, which none of its interfaces shows."""

    open_ports: Ports = EVERY_PORT


Policy = Open | Firewall


def filter_chains(policy: Policy, outside: str) -> str:
    """Guards a machine, and whatever it forwards to, against the interface `outside`."""
    if isinstance(policy, Open):
        return ""
    refuse = "meta l4proto tcp reject with tcp reset\ndrop" if policy.reset else "drop"
    leaving = "accept" if policy.outbound is None else f"{_accept(policy.outbound)}\n{refuse}"
    return f"""
        chain arriving {{
            ct state established,related accept
            icmpv6 type {{ nd-neighbor-solicit, nd-neighbor-advert }} accept
            {"ct status dnat accept" if isinstance(policy, Nat) else ""}
            {_accept(policy.open_ports)}
            {refuse}
        }}
        chain leaving {{
            ct state established,related accept
            ct state invalid drop
            {leaving}
        }}
        chain input {{
            type filter hook input priority filter
            iifname "{outside}" jump arriving
        }}
        chain forward {{
            type filter hook forward priority filter
            iifname "{outside}" jump arriving
            oifname "{outside}" jump leaving
        }}"""


def nat_scripts(policy: Nat, outside: str, address: str) -> Iterator[str]:
    """Scripts to run one after the other."""
    leaving = f'oifname "{outside}" meta nfproto ipv4'
    rules = f"{leaving} masquerade {'fully-random' if policy.ports == 'random' else ''}"
    if policy.ports != "sequential":
        yield replace_table(TRANSLATION, _nat_chain("postrouting", rules))
        return
    # The ports are spelled out in a map, because nftables takes a bare counter in the wrong byte order.
    counter = f"numgen inc mod {len(SEQUENTIAL_PORTS)}"
    rules = f"{leaving} meta l4proto {{ tcp, udp }} snat ip to {address} : {counter} map @ports\n{rules}"
    declaration = f"map ports {{ typeof {counter} : tcp sport; }}"
    yield replace_table(TRANSLATION, declaration + _nat_chain("postrouting", rules))
    entries = [f"{turn} : {port}" for turn, port in enumerate(SEQUENTIAL_PORTS)]
    for start in range(0, len(entries), ENTRIES_PER_SCRIPT):
        batch = ", ".join(entries[start : start + ENTRIES_PER_SCRIPT])
        yield f"add element {TRANSLATION} ports {{ {batch} }}"


def one_to_one_chains(outside: str, inner: Subnet, outer: Subnet) -> str:
    arriving = f"ip daddr {outer} dnat ip to ip daddr & {inner.hostmask} | {inner.network_address}"
    leaving = f"ip saddr {inner} snat ip to ip saddr & {inner.hostmask} | {outer.network_address}"
    return _nat_chain("prerouting", f'iifname "{outside}" {arriving}') + _nat_chain(
        "postrouting", f'oifname "{outside}" {leaving}'
    )


def forwarding_chains(outside: str, port: int, target: str) -> str:
    return _nat_chain("prerouting", f'iifname "{outside}" tcp dport {port} dnat ip to {target}')


def tracking_settings(policy: Firewall) -> dict[str, int]:
    return {
        # Linux would pick a forgotten connection up again from its next packet; most gateways don't.
        "net.netfilter.nf_conntrack_tcp_loose": 0,
        # A late retransmission is no reason to reset a connection.
        "net.netfilter.nf_conntrack_tcp_be_liberal": 1,
        "net.netfilter.nf_conntrack_tcp_timeout_established": policy.idle_timeout or 5 * 24 * 3600,
    }


def _nat_chain(hook: str, rules: str) -> str:
    priority = "dstnat" if hook == "prerouting" else "srcnat"
    return f"\nchain {hook} {{\ntype nat hook {hook} priority {priority}\n{rules}\n}}"


def _accept(ports: Ports) -> str:
    spans = [range(each, each + 1) if isinstance(each, int) else each for each in _checked(ports)]
    return "\n".join(f"meta l4proto {{ tcp, udp }} th dport {span[0]}-{span[-1]} accept" for span in spans)


def _checked(ports: Ports) -> Ports:
    if isinstance(ports, range):
        ports = [ports]
    if not isinstance(ports, list | tuple) or not all(isinstance(each, int | range) for each in ports):
        raise LabError(f"ports are listed like [22, range(20000, 20101)], not {ports!r}")
    return [each for each in ports if each != range(0)]
