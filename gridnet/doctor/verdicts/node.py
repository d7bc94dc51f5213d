"""The verdict on the way to one node."""

import difflib
import ipaddress
from collections.abc import Iterator

from gridnet.address import Endpoint, Method, Outcome
from gridnet.doctor.reports import FORBIDDEN, Finding, Level, NodeReport, Peer, Status
from gridnet.doctor.verdicts.remedies import admitting, black_hole, has_nat, opening_here, opening_remedy
from gridnet.doctor.verdicts.routers import judge_attachment
from gridnet.wire.members import Nat

_HOW = {
    Method.DIRECT: "directly, the best way there is",
    Method.REVERSE: "in reverse: it dials back. With no router between, it's as fast as direct",
    Method.SPLICE: "by splicing: both ends dial at once. With no router between, it's as fast as direct",
}


def judge_node(report: NodeReport, status: Status | None) -> list[Finding]:
    general = list(judge_attachment(report.here, status))
    if not report.reached:
        return [_why_unreached(report, status), *general]
    # What hasn't kept this node out of reach belongs in 'gridnet doctor' alone.
    return [*_judge_path(report), *_judge_quality(report)]


def _judge_path(report: NodeReport) -> Iterator[Finding]:
    assert report.method
    node, methods = report.node, list(Method)
    if report.method is not Method.RELAY:
        yield Finding(Level.OK, report.method, f"{node} is reached {_HOW[report.method]}.")
    else:
        yield _why_relayed(report)
    for method in methods[: methods.index(report.method)]:
        if any(trial.ok for trial in report.trials(method)):
            text = f"On its own, {method} works too, but it lost the race. Later connections move over to it."
            yield Finding(Level.NOTE, "better-method", text)
            break


def _why_relayed(report: NodeReport) -> Finding:
    routers = [hop.target.removeprefix("router ") for hop in report.route[:-1]]
    reached = f"{report.node} is reached by a relay through {' and '.join(routers) or 'the routers'}"
    if any(trial.ok for trial in report.attempts if trial.method is not Method.RELAY) or not report.peer:
        return Finding(Level.NOTE, "relay", f"{reached}.")
    if shut_in := _shut_in(report):
        text = f"{reached}. {shut_in} has no route out of its own network, so there is no better way."
        return Finding(Level.OK, "relay-is-best", text)
    if left_out := _left_out(report):
        return Finding(Level.NOTE, "methods-left-out", f"{reached}.", left_out)
    if change := _lifting(report):
        text = f"{reached}, which is slower. A setting rules out the network that a better way would take."
        return Finding(Level.NOTE, "network-ruled-out", text, f"To do without the relay, {change}.")
    text = (
        f"{reached}, which is slower. Neither end can be dialled, and {_why_no_splice(report, report.peer)}."
    )
    return Finding(Level.NOTE, "relay", text, f"To do without the relay, {_opening(report, report.peer)}.")


def _why_unreached(report: NodeReport, status: Status | None) -> Finding:
    node = report.node
    for outcome, code in ((Outcome.WRONG_KEY, "wrong-key"), (Outcome.WRONG_VERSION, "wrong-version")):
        # With a sighting, the node has proved its key, and whoever said this is a stranger.
        for trial in report.attempts if not report.peer else ():
            if trial.outcome is outcome:
                cause, _, remedy = trial.detail.partition(": ")
                text = f"{node} answers at {trial.target}, but {cause}."
                return Finding(Level.PROBLEM, code, text, f"To mend that, {remedy}.")
    if report.peer:
        return _why_no_way(report, report.peer)
    if report.attached_elsewhere:
        text = f"{node} is attached to the router at {report.attached_elsewhere}, and this host to another."
        return Finding(Level.PROBLEM, "attached-elsewhere", text)
    if not report.endpoints and (mistake := _not_a_node(node, status)):
        return mistake
    if change := _lifting(report):
        text = f"No address of {node} is dialled: forbid_networks rules them out."
        return Finding(Level.PROBLEM, "network-ruled-out", text, f"To reach it, {change}.")
    if not report.here.router:
        return _why_not_without_router(report)
    return _why_unknown(node, status)


def _not_a_node(name: str, status: Status | None) -> Finding | None:
    remedy = "Give a name that 'gridnet status' lists as a node, or a listener's address: NAME:PORT@IP:PORT."
    if status and any(name == router.name.lower() for router in status.routers):
        text = f"{name} is a router, which is no node. 'gridnet doctor' alone checks the routers."
        return Finding(Level.PROBLEM, "not-a-node", text, remedy)
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return None
    return Finding(
        Level.PROBLEM, "not-a-node", f"{name} is a host's IP address, which names no node.", remedy
    )


def _why_not_without_router(report: NodeReport) -> Finding:
    node, remedy = report.node, ""
    if report.here.obstacle and not report.attempts:
        text = f"{node} wasn't tried, because no node can start here."
    elif report.endpoints and not report.attempts:
        text = f"{node} wasn't tried: no node starts here unless a router that the settings name answers."
        remedy = "Mend that router, or unset GRIDNET_ROUTERS (the setting routers): an address needs none."
    elif report.endpoints:
        text = f"{node} doesn't answer at its addresses, and other ways need a router, "
        text += "and this host is attached to none."
    else:
        text = f"Finding {node} takes a router, and this host is attached to none."
    return Finding(Level.PROBLEM, "not-attached", text, remedy)


def _why_unknown(node: str, status: Status | None) -> Finding:
    text, hub = f"No node named {node} is attached to any router that this host can reach.", "ROUTER"
    if status:
        hub = status.routers[0].address
        if close := difflib.get_close_matches(node, [each.name for each in status.nodes], n=1):
            text += f" Did you mean {close[0]}?"
    return Finding(
        Level.PROBLEM,
        "unknown-node",
        text,
        "Start it or, if it runs, run 'gridnet doctor' on its host. If that is a compute node, "
        f"its cluster's frontend needs a router linked to this grid: 'gridnet router --peer {hub}'.",
    )


def _why_no_way(report: NodeReport, peer: Peer) -> Finding:
    node, relay = report.node, report.trials(Method.RELAY)[0]
    if working := next((trial.method for trial in report.attempts if trial.ok), None):
        text = f"A connection to {node} failed, but a moment later {working} worked: the path comes and goes."
        return Finding(Level.PROBLEM, "unsteady", text, "Run this again.")
    if relay.outcome is Outcome.TIMED_OUT:
        return Finding(
            Level.PROBLEM,
            "node-silent",
            f"{node} is attached to a router, but it doesn't answer, not even through the routers.",
            "See whether its process is stopped or its event loop blocked, or its host has lost the network.",
        )
    if relay.outcome is Outcome.NOT_TRIED:
        text = f"{node} is attached, but no method that the settings allow gets through."
        return Finding(Level.PROBLEM, "methods-left-out", text, _left_out(report))
    remedy = "Let the routers on the way relay, or link their sites by a router that does."
    if not _shut_in(report):
        remedy += f" Or {_lifting(report) or _opening(report, peer)}."
    text = f"Only a relay could reach {node}, and that fails: {relay.detail}."
    return Finding(Level.PROBLEM, "relay-refused", text, remedy)


def _judge_quality(report: NodeReport) -> Iterator[Finding]:
    if report.large_packets:
        yield from black_hole(report.node, report.large_packets)
    elif lost := list(black_hole(f"the router {report.here.router}", report.here.large_packets)):
        yield from lost
    else:
        text = f"{report.node} took the connection, but then stopped answering probes."
        yield Finding(
            Level.PROBLEM, "unsteady", text, "Run this again, and see whether its host is overloaded."
        )


def _left_out(report: NodeReport) -> str:
    methods = [trial.method for trial in report.attempts if "'methods'" in trial.detail]
    if Method.SPLICE in methods and report.peer and Nat.RANDOM in (report.here.nat, report.peer.nat):
        methods.remove(Method.SPLICE)  # it couldn't have worked
    advice = f"The setting 'methods' (GRIDNET_METHODS) leaves out {', '.join(methods)}: unset it."
    return advice if methods else ""


def _shut_in(report: NodeReport) -> str:
    """Which end, if either, can't send a packet towards the other."""
    for method, who in ((Method.REVERSE, report.node), (Method.DIRECT, "This host")):
        tried = [trial for trial in report.trials(method) if trial.outcome is not Outcome.NOT_TRIED]
        if tried and all(trial.has_no_route for trial in tried):
            return who
    return "This host" if report.peer and not report.peer.routable else ""


def _lifting(report: NodeReport) -> str:
    """The change to `forbid_networks` or `accept_networks` that would open a way, if either bars one."""
    here, peer, direct = report.here, report.peer, report.trials(Method.DIRECT)
    forbidden = [trial.target for trial in direct if trial.detail == FORBIDDEN]
    dialled = [trial for trial in direct if trial.outcome is not Outcome.NOT_TRIED]
    # Forbidding a side network, such as Docker's bridge, is no cause while the main address is dialled.
    main = peer and str(Endpoint(peer.public_address, peer.port))
    if forbidden and (not dialled or main in forbidden):
        return admitting("forbid_networks", report.node, here.host)
    if not peer:
        return ""
    there, own_address = peer.host or report.node, here.public_address or here.host
    if peer.barred_by and any(trial.hung_up for trial in report.trials(Method.REVERSE)):
        return admitting(peer.barred_by, peer.public_address, here.host)
    if any(trial.hung_up for trial in dialled):
        return admitting("accept_networks", own_address, f"{there}, which takes the connection and hangs up")
    offered = [trial for trial in report.trials(Method.SPLICE) if trial.outcome is not Outcome.NOT_TRIED]
    if any("forbid_networks" in trial.detail for trial in offered):
        return admitting("forbid_networks", own_address, there)
    return ""


def _why_no_splice(report: NodeReport, peer: Peer) -> str:
    if Nat.RANDOM in (report.here.nat, peer.nat):
        whose = "this host's" if report.here.nat is Nat.RANDOM else f"{report.node}'s"
        return f"{whose} NAT picks random ports, which rules out splicing"
    if any("router.splice" in trial.detail for trial in report.trials(Method.SPLICE)):
        return "a router doesn't allow splicing (router.splice is false)"
    return "no splice gets through their gateways"


def _opening(report: NodeReport, peer: Peer) -> str:
    """Either end will do. A firewall is easier to open than a NAT, whose ports go to one host only."""
    here = report.here
    if has_nat(peer.nat) and here.nat is Nat.NONE:
        return opening_here(here)
    return opening_remedy(peer.host or report.node, peer.public_address, peer.nat, peer.tcp_ports)
