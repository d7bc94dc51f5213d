"""The verdict on this host."""

from collections.abc import Iterator

from gridnet.address import Outcome
from gridnet.doctor.reports import Finding, HostReport, Level, Status
from gridnet.doctor.verdicts.remedies import admitting, black_hole, opening_here
from gridnet.doctor.verdicts.routers import judge_attachment
from gridnet.wire.members import Nat


def judge_host(here: HostReport, status: Status | None) -> list[Finding]:
    findings = [*_judge_reach(here, status), *judge_attachment(here, status)]
    if stalled := [each for each in here.witnesses if each.large_packets and not each.large_packets.ok]:
        findings += black_hole(", ".join(each.node for each in stalled), stalled[0].large_packets)
    if not here.interfaces:
        text = "This host has no network but loopback, so only nodes on this host can connect."
        findings.append(Finding(Level.NOTE, "only-loopback", text))
    return findings


def _judge_reach(here: HostReport, status: Status | None) -> Iterator[Finding]:
    if not here.router:
        return
    yield Finding(Level.OK, "attached", f"This host is on the grid, through the router {here.router}.")
    relaying = not status or status.routers[0].relaying
    if here.inbound:
        yield Finding(Level.OK, "inbound-open", "Nodes on other networks can dial it directly.")
    elif here.shut_in and not relaying:
        yield Finding(
            Level.PROBLEM,
            "relay-refused",
            f"It has no route out of its own network, and {here.router} doesn't relay, "
            "so it can't connect with nodes on other networks.",
            f"Set router.relay to true in the config.toml of the router {here.router}, and restart it.",
        )
    elif here.shut_in:
        text = f"It has no route out of its own network, so a relay through {here.router} is the best way."
        yield Finding(Level.OK, "relay-is-best", text)
    elif here.inbound is False:
        yield _blocked(here, relaying)


def _blocked(here: HostReport, relaying: bool) -> Finding:
    if here.nat is Nat.RANDOM:
        then = "it must relay" if relaying else f"it needs a relay, which {here.router} refuses"
        otherwise = f"Its NAT picks random ports, so with those that can't be dialled either {then}."
    else:
        ways = "reverse, spliced or relayed" if relaying else "reverse or spliced"
        otherwise = f"They still get through, by a {ways} connection."
    cause, remedy = "", opening_here(here)
    for witness in here.witnesses:
        if witness.barred_by and not witness.same_network:
            cause = f": {witness.barred_by} rules that out"
            change = admitting(witness.barred_by, witness.address, here.host)
            # Only a refusal shows that the dial gets as far as this host.
            remedy = (
                change if witness.outcome is Outcome.REFUSED else f"{change}. If that isn't enough, {remedy}"
            )
            break
    text = f"Nodes on other networks can't dial it{cause}. {otherwise}"
    return Finding(Level.NOTE, "inbound-blocked", text, f"For direct connections, {remedy}.")
