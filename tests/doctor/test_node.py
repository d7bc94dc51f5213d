"""`gridnet doctor NODE`."""

import pytest

from gridnet.lab import Firewall, Nat, Open
from tests.doctor.helpers import doctor
from tests.grid import NodeProcess, RouterProcess


def outcomes(seen, method):
    return {trial.outcome for trial in seen.report.trials(method)}


@pytest.mark.parametrize(
    ("here", "there", "method"),
    [
        (Nat(), Open(), "direct"),
        (Open(), Firewall(reset=True), "reverse"),
        (Firewall(), Nat(ports="sequential"), "splice"),
        (Firewall(), Nat(ports="random"), "relay"),
    ],
    ids=["direct", "reverse", "splice", "relay"],
)
def test_the_method_is_the_one_that_a_connection_gets(lab, hub, here, there, method):
    desk = lab.site("here", here).host("desk")
    NodeProcess(lab.site("there", there).host("bob"), hub)
    seen = doctor(desk, "Bob")
    report = seen.report
    assert (seen.status, report.method, seen.codes) == (0, method, [method])
    assert "ok" in outcomes(seen, method) and outcomes(seen, "relay") == {"ok"}
    assert report.large_packets.ok and report.throughput.to_node and report.throughput.from_node
    if method == "reverse":
        assert outcomes(seen, "direct") == {"refused"}
    if method == "relay":
        assert (outcomes(seen, "direct"), outcomes(seen, "splice")) == ({"timed out"}, {"not tried"})
        assert "bob's NAT picks random ports" in seen.text
        assert "opened to desk" in seen.finding("relay").remedy


def test_the_route_between_closed_clusters(lab):
    east, west = lab.cluster("east", Firewall(), nodes=1, delay=0.01), lab.cluster("west", Open(), nodes=1)
    RouterProcess(west.frontend)
    RouterProcess(east.frontend, west.frontend).wait_for("linked to")
    NodeProcess(west.nodes[0])
    seen = doctor(east.nodes[0], "west-1")
    assert [hop.target for hop in seen.report.route] == ["router east", "router west", "west-1"]
    assert seen.report.route[1].round_trip >= 0.02 and seen.codes == ["relay-is-best"]


def test_a_stranger_at_the_address_and_a_docker_bridge(lab, hub):
    here, there = (lab.site(name, Nat(), subnet="192.168.1.0/24") for name in ("here", "there"))
    desk, bob = here.host("desk", "192.168.1.20"), there.host("bob", "192.168.1.10")
    for host in desk, bob:
        host.attach(lab.network("172.17.0.0/16"), "172.17.0.1", name="docker0")
    NodeProcess(here.host("carol", "192.168.1.10"), hub, tcp_ports="20000")
    NodeProcess(bob, hub, tcp_ports="20000")
    seen = doctor(desk, "bob")
    direct = {(trial.target, trial.outcome) for trial in seen.report.trials("direct")}
    assert {("192.168.1.10:20000", "wrong node"), ("172.17.0.1:20000", "not tried")} <= direct
    assert seen.status == 0


@pytest.mark.parametrize("end", ["here", "there"])
def test_a_black_hole_is_named(lab, hub, end):
    sites = {name: lab.site(name, Nat()) for name in ("here", "there")}
    NodeProcess(sites["there"].host("bob"), hub)
    sites[end].uplink.drop_larger_than(1400)
    seen = doctor(sites["here"].host("desk"), "bob")
    large = seen.report.large_packets
    assert (large.largest_passed, large.smallest_lost) == (1400, 1440)
    assert "mtu 1400" in seen.finding("large-packets-lost").remedy


def test_a_cluster_whose_frontend_lacks_a_router_or_a_link(lab, hub):
    cluster, desk = lab.cluster("das", Firewall(), nodes=1), lab.host("desk")
    NodeProcess(desk, hub, name="bob")
    NodeProcess(cluster.nodes[0])
    link = f"gridnet router --peer {hub.address}:17878"
    outside, inside = doctor(desk, "das-1"), doctor(cluster.nodes[0], "bob")
    assert (outside.status, inside.status) == (1, 1)
    assert link in outside.finding("unknown-node").remedy
    assert link in inside.finding("frontend-needs-router").remedy

    RouterProcess(cluster.frontend)
    outside, inside = doctor(desk, "das-1"), doctor(cluster.nodes[0], "bob")
    for seen in outside, inside:
        assert seen.status == 1 and f"On das, run '{link}'" in seen.finding("stray-router").remedy


def test_a_node_on_a_router_that_is_not_linked(lab, hub):
    other = lab.host("other")
    RouterProcess(other)
    NodeProcess(lab.host("bob"), other)
    seen = doctor(lab.host("desk"), "bob", routers=hub)
    assert (seen.status, seen.codes) == (1, ["attached-elsewhere", "routers-not-linked"])


def test_a_misspelt_name(lab, hub):
    NodeProcess(lab.host("server"), hub)
    assert "Did you mean server?" in doctor(lab.host("desk"), "sevrer").text


def test_a_frozen_node(lab, hub):
    NodeProcess(lab.host("bob"), hub)
    lab.hosts["bob"].freeze()
    seen = doctor(lab.host("desk"), "bob")
    assert (seen.status, seen.report.method, seen.codes) == (1, None, ["node-silent"])


def test_a_router_that_will_not_relay(lab, home):
    (home / "config.toml").write_text("[router]\nrelay = false\n")
    RouterProcess(hub := lab.host("hub"))
    NodeProcess(lab.site("there", Nat(ports="random")).host("bob"), hub)
    seen = doctor(lab.site("here", Nat()).host("desk"), "bob")
    assert (seen.status, seen.codes) == (1, ["relay-refused"])


def test_an_address_needs_no_router(lab):
    bob = NodeProcess(lab.host("bob"))
    seen = doctor(lab.host("desk"), bob.echo_address)
    assert (seen.status, seen.codes, outcomes(seen, "relay")) == (0, ["direct"], {"not tried"})


def test_an_address_while_the_named_router_is_down(lab):
    bob = NodeProcess(host := lab.host("bob"))
    seen = doctor(lab.host("desk"), bob.echo_address, routers=host)
    assert seen.codes == ["not-attached", "router-refuses"]
    assert (
        "unset GRIDNET_ROUTERS" in seen.finding("not-attached").remedy and "takes a router" not in seen.text
    )


def test_what_is_no_node(lab, hub):
    desk = lab.host("desk")
    for target in "hub", f"{hub.address}:20000":
        seen = doctor(desk, target)
        assert (seen.status, seen.codes) == (1, ["not-a-node"])


def test_forbid_networks_is_not_taken_for_a_firewall(lab, hub):
    NodeProcess(bob := lab.site("there").host("bob"), hub)
    desk = lab.site("here", Firewall(reset=True)).host("desk")
    remedy = doctor(desk, "bob", GRIDNET_FORBID_NETWORKS=bob.address).finding("network-ruled-out").remedy
    assert "(GRIDNET_FORBID_NETWORKS) on desk" in remedy and "TCP ports" not in remedy


@pytest.mark.parametrize("strict", ["desk", "bob"])
def test_accept_networks_is_named_at_either_end(lab, hub, strict):
    hosts, env = {}, {"desk": {}, "bob": {}, strict: {"GRIDNET_ACCEPT_NETWORKS": "10.0.0.0/8"}}
    for name in env:
        hosts[name] = lab.site(f"{name}s", Open() if name == strict else Nat(ports="random")).host(name)
    NodeProcess(hosts["bob"], hub, env=env["bob"])
    seen = doctor(hosts["desk"], "bob", **env["desk"])
    assert f"(GRIDNET_ACCEPT_NETWORKS) on {strict}" in seen.finding("network-ruled-out").remedy


def test_a_left_out_method_is_blamed_only_if_it_could_help(lab, hub):
    cluster = lab.cluster("das", Firewall(), nodes=1)
    RouterProcess(cluster.frontend, hub).wait_for("linked to")
    NodeProcess(lab.site("there", Nat(ports="random")).host("bob"), hub)
    desk = lab.site("here", Firewall(reset=True)).host("desk")
    assert doctor(desk, "bob", GRIDNET_METHODS="direct,reverse,relay").codes == ["relay"]
    assert doctor(cluster.nodes[0], "bob", GRIDNET_METHODS="relay").codes == ["relay-is-best"]
    assert doctor(hub, "bob", GRIDNET_METHODS="relay").codes == ["methods-left-out"]
