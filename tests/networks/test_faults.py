"""Paths that forget, swallow or break."""

import time

import pytest
import trio

from gridnet.lab import Firewall, Nat
from tests.grid import NodeProcess, RouterProcess, hold, use_held, wait_until


@pytest.fixture
def impatient(home):
    (home / "config.toml").write_text("[timeouts]\ndead_path = 4\n")


@pytest.mark.parametrize("method", ["direct", "relay"])
def test_idle_streams_outlive_a_nats_memory(lab, impatient, method):
    hub = lab.host("hub")
    RouterProcess(hub)
    alice = NodeProcess(lab.site("home", Nat(idle_timeout=4)).host("alice"), hub, methods=[method])
    NodeProcess(lab.host("bob"), hub)
    alice.do(hold, "bob")
    time.sleep(7)
    assert alice.do(use_held).method == method


def test_router_links_outlive_a_balancer_that_counts_only_payload(lab, tmp_path):
    hub, balancer = lab.host("hub"), lab.host("balancer")
    RouterProcess(hub)
    config = tmp_path / "haproxy.cfg"
    config.write_text(
        "listen router\n bind :17878\n timeout connect 2s\n timeout client 2s\n timeout server 2s\n"
        f" server hub {hub.address}:17878\n"
    )
    balancer.popen(["haproxy", "-db", "-f", config])
    balancer.wait_for_port(17878)
    edge = RouterProcess(lab.host("edge"), balancer)
    alice, bob = NodeProcess(lab.host("alice"), balancer), NodeProcess(lab.host("bob"), lab.hosts["edge"])

    async def link_identity(factory):
        return id(factory.node.uplink.attachment)

    before = alice.do(link_identity)
    time.sleep(5)
    assert alice.do(link_identity) == before
    assert not any("lost" in line for line in edge.lines)
    assert alice.reach(bob).method == "direct"


@pytest.mark.parametrize("method", ["direct", "relay"])
@pytest.mark.parametrize("fault", ["large packets vanish", "cut"])
def test_no_stream_hangs_on_a_dead_path(lab, impatient, method, fault):
    hub, site = lab.host("hub"), lab.site("campus")
    RouterProcess(hub)
    alice = NodeProcess(lab.host("alice"), hub, methods=[method])
    NodeProcess(site.host("bob"), hub)
    alice.do(hold, "bob")
    site.uplink.cut() if fault == "cut" else site.uplink.drop_larger_than(1400)
    with pytest.raises(trio.BrokenResourceError, match="connection to bob is broken"):
        alice.do(use_held, 100_000)


def test_an_idle_reader_hears_of_a_dead_path(lab, impatient):
    hub, site = lab.host("hub"), lab.site("campus")
    RouterProcess(hub)
    alice = NodeProcess(lab.host("alice"), hub)
    NodeProcess(site.host("bob"), hub)
    alice.do(hold, "bob")
    site.uplink.cut()
    with pytest.raises(trio.BrokenResourceError, match="timed out"):
        alice.do(lambda factory: factory.held.receive_some())


def test_a_clock_that_is_a_year_off(lab):
    hub = lab.host("hub")
    RouterProcess(hub)
    library = hub.run(["faketime", "-m", "now", "printenv", "LD_PRELOAD"]).stdout.strip()
    skewed = {"LD_PRELOAD": library, "FAKETIME": "-1y", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    alice = NodeProcess(lab.site("home", Nat()).host("alice"), hub, env=skewed)
    bob = NodeProcess(lab.site("campus", Firewall()).host("bob"), hub)

    async def clock(factory):
        return time.time()

    assert time.time() - alice.do(clock) > 360 * 86400
    assert alice.reach(bob).method == bob.reach(alice).method == "splice"
    with pytest.raises(OSError, match="in use"):
        NodeProcess(lab.hosts["alice"], hub, name="bob", env=skewed)


def test_one_bad_moment_does_not_pin_a_relay(lab):
    hub, site = lab.host("hub"), lab.site("campus", Firewall(outbound=[17878]))
    RouterProcess(hub)
    alice, bob = NodeProcess(lab.host("alice"), hub), NodeProcess(site.host("bob"), hub)
    assert alice.reach(bob).method == "relay"
    site.set_policy(Firewall(open_ports=[range(1024, 65536)]))
    wait_until(lambda: alice.reach(bob).method == "direct")


def test_a_slower_direct_path_beats_the_relay(lab):
    hub = lab.bare_host("hub")
    hosts = [lab.site(f"{name}-site", delay=0.01).host(name) for name in ("alice", "bob")]
    routers = []
    for host in hosts:
        shortcut = lab.network()
        host.attach(shortcut)
        routers.append(hub.attach(shortcut).address)
    RouterProcess(hub)
    alice, bob = map(NodeProcess, hosts, routers)
    assert alice.reach(bob).method == "direct"


@pytest.fixture
def two_routes(lab):
    """Nodes that only routers can join, with a near and a far router between their own."""
    near, far = lab.host("near"), lab.site("overseas", delay=0.02).host("far")
    RouterProcess(near), RouterProcess(far)
    nodes = []
    for name in "east", "west":
        cluster = lab.cluster(name, Firewall(), nodes=1)
        RouterProcess(cluster.frontend, far, near).wait_for("linked to", times=2)
        nodes.append(NodeProcess(cluster.nodes[0]))
    return nodes


@pytest.mark.parametrize("fault", ["kill", "freeze", "cut"])
def test_routes_follow_latency_and_go_around_a_dead_router(lab, two_routes, fault):
    alice, bob = two_routes
    wait_until(lambda: alice.reach(bob).routers[1] == "near")
    near = lab.hosts["near"]
    {"kill": near.kill, "freeze": near.freeze, "cut": near.link.cut}[fault]()
    assert alice.reach(bob).routers[1] == "far"
    assert bob.reach(alice).routers[1] == "far"


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_nodes_fail_over_to_another_router(lab, fault):
    first, second = lab.host("first"), lab.site("further", delay=0.005).host("second")
    RouterProcess(first), RouterProcess(second, first)
    routers = [first.address, second.address]
    alice = NodeProcess(lab.host("alice"), routers, methods=["relay"])
    bob = NodeProcess(lab.host("bob"), routers)
    assert alice.reach(bob).routers == ("first",)
    getattr(first, fault)()
    assert alice.reach(bob).routers == ("second",)


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_resumable_stream_outlives_its_router(lab, two_routes, fault):
    alice, bob = two_routes
    wait_until(lambda: alice.reach(bob).routers[1] == "near")
    alice.do(hold, bob.name, resume=True)
    lab.hosts["near"].link.limit(200)
    alice.begin(use_held, 20_000_000)
    time.sleep(0.4)
    getattr(lab.hosts["near"], fault)()
    assert alice.finish().routers[1] == "far"


@pytest.mark.parametrize("sleeper", ["alice", "bob"])
def test_a_resumable_stream_outlives_sleep_and_a_new_address(lab, impatient, sleeper):
    hub = lab.host("hub")
    RouterProcess(hub)
    alice, _ = (NodeProcess(lab.site(f"{name}-site", Nat()).host(name), hub) for name in ("alice", "bob"))
    alice.do(hold, "bob", resume=True)
    laptop = lab.hosts[sleeper]
    laptop.freeze()
    laptop.link.unplug()
    alice.begin(use_held, 1_000_000)
    time.sleep(5)
    lab.site("cafe", Nat()).connect(laptop)
    laptop.thaw()
    assert alice.finish().method in ("splice", "relay")


def test_a_resumable_stream_leaves_the_relay_when_it_can(lab):
    hub, site = lab.host("hub"), lab.site("campus", Firewall(outbound=[17878]))
    RouterProcess(hub)
    alice = NodeProcess(lab.host("alice"), hub)
    NodeProcess(site.host("bob"), hub)
    assert alice.do(hold, "bob", resume=True).method == "relay"
    site.set_policy(Firewall(open_ports=[range(1024, 65536)]))
    wait_until(lambda: alice.do(use_held, 1_000_000).method == "direct")


def test_a_resumable_stream_gives_up_in_the_end(lab, home):
    (home / "config.toml").write_text("[timeouts]\nresume = 2\n")
    hub = lab.host("hub")
    RouterProcess(hub)
    alice = NodeProcess(lab.host("alice"), hub)
    NodeProcess(lab.host("bob"), hub)
    alice.do(hold, "bob", resume=True)
    lab.hosts["bob"].link.cut()
    with pytest.raises(trio.BrokenResourceError, match=r"within 2 s \(timeouts.resume\)"):
        alice.do(use_held)
