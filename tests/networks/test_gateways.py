"""Each method is chosen where it is the best one possible."""

import itertools

import pytest

import gridnet
from gridnet.lab import Firewall, Nat, OneToOneNat, Open
from tests.grid import NodeProcess, RouterProcess, reach

GATEWAYS = {
    "dropping firewall": Firewall(),
    "resetting firewall": Firewall(reset=True),
    "silent NAT": Nat(),
    "resetting NAT": Nat(reset=True),
}
SEQUENTIAL, RANDOM = Nat(ports="sequential"), Nat(ports="random")


def two_sites(lab, one, other, delay=0, **options):
    hub = lab.host("hub")
    RouterProcess(hub)
    return [
        NodeProcess(lab.site(f"{name}-site", policy, delay=delay).host(name), hub, **options)
        for name, policy in (("alice", one), ("bob", other))
    ]


async def first_connections(factory, name, count):
    """Each is made by a new node, which remembers nothing."""
    methods = []
    for _ in range(count):
        async with gridnet.open_factory(routers=factory.settings.routers) as fresh:
            methods.append((await reach(fresh, name, 1000)).method)
    return methods


def test_an_open_port_range_gives_a_direct_connection(lab):
    firewall = Firewall(open_ports=[range(20000, 20101)])
    alice, bob = two_sites(lab, Nat(), firewall, env={"GRIDNET_TCP_PORTS": "20000-20100"})
    path = alice.reach(bob)
    assert path.method == "direct" and 20000 <= path.remote.port <= 20100


@pytest.mark.parametrize("policy", [*GATEWAYS.values(), RANDOM], ids=[*GATEWAYS, "random NAT"])
def test_a_reachable_dialler_is_called_back(lab, policy):
    alice, bob = two_sites(lab, Open(), policy)
    assert [alice.reach(bob).method for _ in range(3)] == ["reverse"] * 3
    assert bob.reach(alice).method == "direct"


@pytest.mark.parametrize("delay", [0, 0.0075], ids=["near", "30 ms"])
@pytest.mark.parametrize(("one", "other"), list(itertools.combinations_with_replacement(GATEWAYS, 2)))
def test_gateways_that_keep_ports_are_spliced(lab, one, other, delay):
    alice, bob = two_sites(lab, GATEWAYS[one], GATEWAYS[other], delay)
    assert alice.do(first_connections, "bob", 2) + bob.do(first_connections, "alice", 2) == ["splice"] * 4


@pytest.mark.parametrize(
    "other", [SEQUENTIAL, Nat(reset=True), Firewall()], ids=["sequential", "NAT", "firewall"]
)
def test_a_sequential_nats_next_port_is_foretold(lab, other):
    alice, bob = two_sites(lab, SEQUENTIAL, other)
    assert [alice.reach(bob).method for _ in range(3)] == ["splice"] * 3
    assert [bob.reach(alice).method for _ in range(3)] == ["splice"] * 3


@pytest.mark.parametrize("inner", [Nat(), Nat(reset=True)], ids=["silent", "resetting"])
def test_a_nat_behind_a_nat_is_spliced(lab, inner):
    hub = lab.host("hub")
    RouterProcess(hub)
    alice, bob = (
        NodeProcess(lab.site(f"{name}-carrier", inner).site(f"{name}-home", inner).host(name), hub)
        for name in ("alice", "bob")
    )
    assert alice.reach(bob).method == "splice"


def test_a_nat_with_random_ports_goes_straight_to_the_relay(lab):
    alice, bob = two_sites(lab, RANDOM, Firewall())
    for path in alice.reach(bob), bob.reach(alice):
        assert (path.method, path.routers) == ("relay", ("hub",))
    splicer = NodeProcess(lab.hosts["bob"], lab.hosts["hub"], name="splicer", methods=["splice"])
    with pytest.raises(OSError, match=r"splice: not tried \(alice is behind a NAT with random ports\)"):
        splicer.reach(alice)


def test_a_clouds_outside_address_is_dialled_directly(lab):
    alice, bob = two_sites(lab, Nat(), OneToOneNat())
    assert alice.reach(bob).method == "direct"


def test_a_declared_outside_address_is_dialled_directly(lab):
    hub, home = lab.host("hub"), lab.site("home", RANDOM)
    RouterProcess(hub)
    server = home.host("bob")
    home.forward(4000, server, 20000)
    declared = f"{home.outside_address(server)}:4000"
    bob = NodeProcess(server, hub, tcp_ports="20000", env={"GRIDNET_OUTSIDE_ADDRESS": declared})
    path = NodeProcess(lab.site("cafe", RANDOM).host("alice"), hub).reach(bob)
    assert (path.method, str(path.remote)) == ("direct", declared)


def test_two_nodes_behind_one_nat_use_their_own_network(lab):
    hub, home = lab.host("hub"), lab.site("home", Nat())
    RouterProcess(hub)
    alice, bob = (NodeProcess(home.host(name), hub) for name in ("alice", "bob"))
    path = alice.reach(bob)
    assert (path.method, path.remote.host) == ("direct", lab.hosts["bob"].address)


def test_nodes_whose_routers_are_behind_the_same_nats_are_spliced(lab):
    hub = lab.host("hub")
    RouterProcess(hub)
    nodes = []
    for name in "alice", "bob":
        site = lab.site(f"{name}-site", Nat())
        inside = site.host(f"{name}-router")
        RouterProcess(inside, hub)
        nodes.append(NodeProcess(site.host(name), inside))
    assert nodes[0].reach(nodes[1]).method == "splice"


def test_closed_clusters_are_relayed_over_a_one_way_link(lab):
    east, west = lab.cluster("east", Firewall(), nodes=2), lab.cluster("west", Open(), nodes=1)
    RouterProcess(west.frontend)
    RouterProcess(east.frontend, west.frontend)
    first, second, far = map(NodeProcess, [*east.nodes, *west.nodes])  # with no settings at all
    routers = east.frontend.name, west.frontend.name
    assert first.reach(far)[:2] == ("relay", routers)
    assert far.reach(first)[:2] == ("relay", routers[::-1])
    assert first.reach(second).method == "direct"


def test_a_site_that_lets_out_only_the_routers_port_is_relayed(lab):
    alice, bob = two_sites(lab, Nat(outbound=[17878]), Firewall())
    assert alice.reach(bob).method == bob.reach(alice).method == "relay"


def test_a_node_on_another_subnet_than_its_router_is_spliced(lab):
    hub, campus = lab.host("hub"), lab.site("campus", Nat())
    RouterProcess(hub)
    inside = campus.host("campus-router")
    RouterProcess(inside, hub)
    alice = NodeProcess(campus.site("physics", Open(), subnet="10.9.0.0/24").host("alice"), inside)
    assert alice.reach(NodeProcess(lab.site("home", Nat()).host("bob"), hub)).method == "splice"


def test_a_node_with_both_families_splices_with_one_that_has_only_ipv4(lab6):
    hub, home = lab6.host("hub"), lab6.site("home", Nat()).host("alice")
    RouterProcess(hub)
    home.set_file("/etc/hosts", f"{hub.address6} both\n{hub.address} both\n")
    campus = lab6.site("campus", Firewall())
    campus.uplink.drop("meta protocol ip6")
    bob = NodeProcess(campus.host("bob"), hub)
    for number in range(3):
        assert NodeProcess(home, "both", name=f"alice{number}").reach(bob).method == "splice"
