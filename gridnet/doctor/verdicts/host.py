"""The verdict on this host."""

from collections.abc import Iterator

from gridnet.doctor.reports import Finding, HostReport, Level, Status
from gridnet.doctor.verdicts.remedies import black_hole, opening_here
from gridnet.doctor.verdicts.routers import judge_attachment
from gridnet.wire.members import Nat


def judge_host(here: HostReport, status: Status | None) -> list[Finding]:
    findings = [*_judge_reach(here), *judge_attachment(here, status)]
    if stalled := [each for each in here.witnesses if each.large_packets and not each.large_packets.ok]:
        findings += black_hole(", ".join(each.node for each in stalled), stalled[0].large_packets)
    if not here.interfaces:
        text = "This host has no network but loopback, so only nodes on this host can connect."
        findings.append(Finding(Level.NOTE, "only-loopback", text))
    return findings


def _judge_reach(here: HostReport) -> Iterator[Finding]:
    if not here.router:
        return
    yield Finding(Level.OK, "attached", f"This host is on the grid, through the router {here.router}.")
    if here.inbound:
        yield Finding(Level.OK, "inbound-open", "Nodes on other networks can dial it directly.")
    elif here.shut_in:
        text = f"It has no route out of its own network, so a relay through {here.router} is the best way."
        yield Finding(Level.OK, "relay-is-best", text)
    elif here.inbound is False:
        if here.nat is Nat.RANDOM:
            otherwise = (
                "Its NAT picks random ports, so with those that can't be dialled either it must relay."
            )
        else:
            otherwise = "They still get through, by a reverse, spliced or relayed connection."
        yield Finding(
            Level.NOTE,
            "inbound-blocked",
            f"Nodes on other networks can't dial it. {otherwise}",
            f"For direct connections, {opening_here(here)}.",
        )
