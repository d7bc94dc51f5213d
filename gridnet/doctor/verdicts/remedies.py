"""Advice that more than one verdict gives."""

from collections.abc import Iterator

from gridnet.doctor.reports import Finding, HostReport, LargePackets, Level
from gridnet.wire.members import Nat

_SUGGESTED_PORTS = "20000-20100"


def has_nat(nat: Nat | None) -> bool:
    return nat not in (None, Nat.NONE, Nat.UNKNOWN)


def opening_remedy(who: str, address: str | None, nat: Nat | None, tcp_ports: str | None) -> str:
    """How `who` could be dialled directly."""
    ports = tcp_ports or _SUGGESTED_PORTS
    if has_nat(nat):
        change = f"have the gateway at {address} forward TCP ports {ports} to {who}"
    else:
        change = f"have TCP ports {ports} opened to {who}" + f" ({address})" * bool(address)
    return change if tcp_ports else f"{change}, and set GRIDNET_TCP_PORTS={ports} on {who}"


def opening_here(here: HostReport) -> str:
    ports = here.tcp_ports.range if here.tcp_ports else None
    return opening_remedy(here.host, here.public_address, here.nat, ports)


def admitting(setting: str, other: str, who: str) -> str:
    """How `who` could stop ruling out `other` by `forbid_networks` or `accept_networks`."""
    change = f"add {other} to" if setting == "accept_networks" else f"take the way to {other} out of"
    return f"{change} the setting {setting} (GRIDNET_{setting.upper()}) on {who}"


def black_hole(where: str, large: LargePackets | None) -> Iterator[Finding]:
    if large and large.largest_passed:
        text = f"The path to {where} loses large packets (an MTU black hole): {large}."
        text += " Connections open, and then stall."
        yield Finding(Level.PROBLEM, "large-packets-lost", text, mtu_remedy(large.largest_passed))


def mtu_remedy(mtu: int) -> str:
    return (
        "Ask the network's administrator to let ICMP 'packet too big' through, or to clamp the TCP MSS. "
        f"With root at one end, 'ip link set INTERFACE mtu {mtu}' there does it too."
    )
