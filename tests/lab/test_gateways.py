import socket
import time

import pytest

from gridnet.lab import Firewall, LabError, Nat, OneToOneNat, Open
from tests.lab.probes import connect, dial, listen, passes


@pytest.mark.parametrize(
    ("policy", "inbound"),
    [
        (Open(), "ok"),
        (Firewall(), "silence"),
        (Firewall(reset=True), "reset"),
        (Nat(), "silence"),
        (Nat(reset=True), "reset"),
        (OneToOneNat(), "ok"),
        (OneToOneNat(open_ports=[22]), "silence"),
    ],
    ids=str,
)
def test_gateway_lets_out_and_treats_strangers_as_declared(lab, policy, inbound):
    site = lab.site("site", policy)
    inside, outside = site.host("inside"), lab.host("outside")
    assert dial(outside, inside, address=site.outside_address(inside)) == inbound
    near, far = connect(inside, outside)
    assert far.getpeername() == (site.outside_address(inside), near.getsockname()[1])
    assert passes(near, far) and passes(far, near)
    assert (site.outside_address(inside) != inside.address) == isinstance(policy, Nat | OneToOneNat)


def test_only_the_open_ports_admit(lab):
    inside = lab.site("site", Firewall(open_ports=[22, range(20000, 20101)], reset=True)).host("inside")
    outside = lab.host("outside")
    admitted = [port for port in (21, 22, 19999, 20000, 20100, 20101) if dial(outside, inside, port) == "ok"]
    assert admitted == [22, 20000, 20100]


def test_outbound_restriction_spares_the_gateway(lab):
    site = lab.site("site", Nat(outbound=[443]))
    inside, outside = site.host("inside"), lab.host("outside")
    assert [dial(inside, outside, 443), dial(inside, outside, 80)] == ["ok", "silence"]
    assert [dial(inside, site.gateway), dial(site.gateway, outside)] == ["ok", "ok"]


@pytest.mark.parametrize("ports", ["sequential", "random"])
def test_nat_hands_out_ports(lab, ports):
    inside, outside = lab.site("site", Nat(ports=ports)).host("inside"), lab.host("outside")
    pairs = [connect(inside, outside) for _ in range(5)]
    seen = [far.getpeername()[1] for _, far in pairs]
    assert seen != [near.getsockname()[1] for near, _ in pairs]
    assert (seen == list(range(seen[0], seen[0] + 5))) == (ports == "sequential")


def test_nat_behind_nat(lab):
    carrier = lab.site("carrier", Nat(), subnet="100.64.0.0/24")
    inside, outside = carrier.site("home", Nat()).host("inside"), lab.host("outside")
    assert connect(inside, outside)[1].getpeername()[0] == carrier.gateway.address
    assert dial(inside, carrier.host("neighbour")) == "ok"
    assert dial(lab.hosts["neighbour"], inside) == "silence"


def test_nat_forwards_a_port_but_never_hairpins(lab):
    site = lab.site("site", Nat())
    server, neighbour = site.host("server"), site.host("neighbour")
    site.forward(80, server)
    assert dial(lab.host("outside"), server, address=site.gateway.address) == "ok"
    assert dial(neighbour, server, address=site.gateway.address) == "reset"
    assert dial(neighbour, server) == "ok"


def test_short_ttl_opens_a_nat_and_dies_before_the_other_gateway(lab):
    left, right = lab.site("left", Nat(reset=True)), lab.site("right", Firewall(reset=True))
    opener, dialler = left.host("opener"), right.host("dialler")
    right.gateway.nft(
        "table inet count { chain c { type filter hook prerouting priority -300; tcp dport 6000 counter; }; }"
    )
    for _ in range(20):  # more than a rate limit on ICMP would answer
        with opener.socket() as first:
            first.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, 2)
            first.settimeout(0.9)
            first.bind(("", 5000))
            with pytest.raises(OSError, match="No route"):
                first.connect((dialler.address, 6000))
    assert "packets 0 " in right.gateway.nft("list table inet count")
    with listen(opener, 5000) as listener, dialler.socket() as second:
        second.settimeout(5)
        second.bind(("", 6000))
        second.connect((left.gateway.address, 5000))
        assert passes(second, listener.accept()[0])


@pytest.mark.parametrize("policy", [Firewall(), Nat()], ids=str)
def test_flushed_gateway_forgets_connections(lab, policy):
    site = lab.site("site", policy)
    inside, outside = site.host("inside"), lab.host("outside")
    near, far = connect(inside, outside)
    site.gateway.forget_connections()
    assert not passes(near, far) and not passes(far, near)
    assert passes(*connect(inside, outside))


def test_idle_connections_are_forgotten_and_busy_ones_are_not(lab):
    inside, outside = lab.site("site", Nat(idle_timeout=2)).host("inside"), lab.host("outside")
    idle, busy = connect(inside, outside), connect(inside, outside)
    for _ in range(8):
        time.sleep(0.3)
        assert passes(*busy)
    assert not passes(*idle)


def test_policy_changes_while_running(lab):
    site = lab.site("site", Firewall(reset=True))
    inside, outside = site.host("inside"), lab.host("outside")
    assert dial(outside, inside) == "reset"
    site.set_policy(Open())
    assert dial(outside, inside) == "ok"
    inside.firewall(Firewall(reset=True))
    assert dial(outside, inside) == "reset"
    with pytest.raises(LabError, match="can't become"):
        site.set_policy(Nat())
