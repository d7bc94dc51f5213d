"""Why a router doesn't answer, and whether the routers form one grid."""

from collections.abc import Iterator

from gridnet.address import Endpoint, Outcome
from gridnet.doctor.reports import FORBIDDEN, MUTE, NO_ROUTE, Finding, HostReport, Level, RouterCheck, Status
from gridnet.doctor.verdicts.remedies import admitting, black_hole, mtu_remedy


def judge_attachment(here: HostReport, status: Status | None) -> Iterator[Finding]:
    """Whatever is wrong before any one node comes into it."""
    if here.obstacle:
        yield _cannot_start(here.obstacle)
    if here.grid and not here.routers and not here.router:
        yield Finding(
            Level.PROBLEM,
            "no-router",
            f"No router is known: GRIDNET_ROUTERS names none, and none has announced itself in {here.home}. "
            "Nodes can connect by address, but not by name.",
            "Run 'gridnet router' on a host that all can reach (on a cluster, its frontend). "
            "If that host has another home folder, set GRIDNET_ROUTERS=HOST here.",
        )
    any_named = any(check.named for check in here.routers)
    for check in here.routers:
        if check.outcome is Outcome.NOT_TRIED:
            continue  # a login is left to the node, and none has started
        if check.linked is False:
            yield _unlinked(here, check, status)
        elif not check.ok and not check.linked and (check.named or not here.router):
            if not check.named and any_named:
                continue  # programs wouldn't try it
            yield from _each_way(here, check, Level.NOTE if here.router else Level.PROBLEM)
        elif check.ok and not check.named and any_named and not here.router and not here.obstacle:
            yield Finding(
                Level.NOTE,
                "other-router",
                f"The router {check.label} does answer, but the settings don't name it.",
                f"Set GRIDNET_ROUTERS={check.address}, or unset it.",
            )
    if lost := list(black_hole(f"the router {here.router}", here.large_packets)):
        yield from lost
    elif here.router and not status:
        yield Finding(
            Level.PROBLEM,
            "router-stalls",
            f"The router {here.router} took this node on, but its description of the grid never came: "
            "it has stopped, or the path to it loses large packets.",
            f"If it still runs: {mtu_remedy(1280)}",
        )
    if status:
        yield from judge_links(status)


def judge_links(status: Status) -> Iterator[Finding]:
    for router in status.routers:
        for complaint in router.complaints:
            yield Finding(Level.PROBLEM, "peer-down", f"The router {router.name} {complaint}.")
    for link in status.links:
        if link.doubtful:
            yield Finding(
                Level.PROBLEM,
                "link-quiet",
                f"The link between the routers {link.dialler} and {link.listener} has gone quiet.",
                "See whether both still run. They link again by themselves.",
            )
    if not status.complete:
        yield Finding(
            Level.NOTE, "incomplete", "Some router is silent or has just left, so nodes may be missing here."
        )


def _cannot_start(obstacle: str) -> Finding:
    cause, remedy = obstacle.rsplit(": ", 1) if ": " in obstacle else (obstacle, "")
    if "for a router only" in obstacle:
        remedy = "run this on a member's host, or set GRIDNET_HOME to a folder that holds the grid key"
    return Finding(Level.PROBLEM, "cannot-start", f"No node can start here: {cause}.", _sentence(remedy))


def _unlinked(here: HostReport, check: RouterCheck, status: Status | None) -> Finding:
    ours = status.routers[0].address if status else "HOST"
    dialler, address = check.name or check.host or check.address, ours
    if NO_ROUTE in check.detail:  # this is a compute node, and its frontend is the likelier to be firewalled
        dialler, address = here.router or "", check.address
    link = (
        f"On {dialler}, run 'gridnet router --peer {address}' instead "
        "(or --peer ssh://USER@HOST, if only SSH gets through)."
    )
    if check.ok:
        return Finding(
            Level.PROBLEM,
            "routers-not-linked",
            f"The routers {here.router} and {check.name} both answer, but they aren't linked, "
            "so the nodes of one can't find those of the other.",
            link,
        )
    heard = f"on {check.host} ({check.address}) has announced itself in the home folder"
    if check.discovered:
        heard = f"at {check.address} has answered a broadcast"
    return Finding(
        Level.NOTE,
        "stray-router",
        f"A router {heard}, but it "
        f"doesn't answer here and isn't linked to {here.router}. If it hasn't died, its nodes are cut off.",
        link,
    )


def _each_way(here: HostReport, check: RouterCheck, level: Level) -> Iterator[Finding]:
    """Where a proxy is set, that is the way that was meant to work."""
    if not check.proxy_failure:
        yield _silent(here, check, level)
        return
    yield _quoted(
        level, "proxy-failed", f"No router can be reached at {check.address}", check.proxy_failure, "; "
    )
    if check.outcome is not Outcome.TIMED_OUT:  # silence is what to expect where a proxy is needed
        yield _silent(here, check, Level.NOTE)


def _silent(here: HostReport, check: RouterCheck, level: Level) -> Finding:
    where = f"{check.host} ({check.address})" if check.host else check.address
    if check.outcome is Outcome.WRONG_KEY:
        return Finding(
            level,
            "wrong-key",
            f"The router at {where} has another grid key than this host, whose grid is {here.grid}.",
            f"Copy the file 'key' from that router's GRIDNET_HOME to {here.home}, with mode 600. "
            "'gridnet key fingerprint' then prints the same on both.",
        )
    if check.outcome is Outcome.WRONG_VERSION:
        return _quoted(level, "wrong-version", f"The router at {where} is of another release", check.detail)
    if check.outcome is Outcome.WRONG_NODE:
        text = f"What answers at {where} is no gridnet router: {check.detail}."
        return Finding(
            level, "not-a-router", text, "Correct the address; a router prints its own as it starts."
        )
    if "://" in check.address:
        code = "ssh-forbids-forwarding" if "forbids port forwarding" in check.detail else "ssh-failed"
        if code == "ssh-failed" and "no router answers" not in check.detail:
            text = f"The login to {where} doesn't work: {check.detail.rstrip('.') or 'there was no answer'}."
            login = "/".join(check.address.split("/")[:3])
            return Finding(level, code, text, f"Get 'ssh {login}' to work; gridnet runs that same ssh.")
        return _quoted(level, code, f"No router can be reached over {where}", check.detail)
    if check.detail == FORBIDDEN:
        text = f"The router at {where} isn't dialled: {FORBIDDEN}."
        return Finding(
            level, "network-ruled-out", text, _sentence(admitting("forbid_networks", where, here.host))
        )
    return _unanswered(here, check, level, where)


def _unanswered(here: HostReport, check: RouterCheck, level: Level, where: str) -> Finding:
    host, port = Endpoint.parse(check.address)
    host = check.host or host
    if check.outcome is Outcome.REFUSED:
        return Finding(
            level,
            "router-refuses",
            f"No router listens at {where}, or a firewall on the way refuses the connection.",
            f"Run 'gridnet router' on {host}. If it runs, have TCP port {port} opened, "
            f"or go over SSH: GRIDNET_ROUTERS=ssh://USER@{host}.",
        )
    if check.detail == MUTE:
        text = f"What listens at {where} is a router that has stopped, or another program: {MUTE}."
        return Finding(level, "router-mute", text, f"See what holds port {port} on {host}, and restart it.")
    frontend = (
        f"its frontend needs a router. Run 'gridnet router --peer {check.address}' there, "
        "and name the frontend in GRIDNET_ROUTERS here (or, if they share a home folder, unset it)."
    )
    if check.outcome is Outcome.TIMED_OUT:
        return Finding(
            level,
            "router-silent",
            f"Nothing comes back from {where}: a firewall drops the connection, or the host is down.",
            f"Have TCP port {port} opened at {host}, or go over SSH: GRIDNET_ROUTERS=ssh://USER@{host}. "
            f"If this is a compute node with no way out, {frontend}",
        )
    if NO_ROUTE in check.detail and here.interfaces:
        networks = ", ".join(each.address for each in here.interfaces)
        return Finding(
            level,
            "frontend-needs-router",
            f"This host has no route to {where}: it reaches only its own network ({networks}).",
            f"If it is a compute node, {frontend}",
        )
    text = f"The router at {where} can't be reached: {check.detail}."
    return Finding(level, "router-unreachable", text, "Check the address, and this host's network.")


def _quoted(level: Level, code: str, text: str, detail: str, separator: str = ": ") -> Finding:
    """The library's own errors name a cause and, after the separator, its remedy."""
    cause, _, remedy = detail.partition(separator)
    return Finding(level, code, f"{text}: {cause}.", _sentence(remedy))


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}." if text else ""
