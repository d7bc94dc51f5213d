"""Hosts with several addresses, of which only some work."""

import pytest

from gridnet.errors import WrongNodeError
from gridnet.lab import Firewall, Nat, Open
from tests.grid import NodeProcess, RouterProcess, reach, wait_until


@pytest.fixture
def hub(lab):
    host = lab.host("hub")
    RouterProcess(host)
    return host


def test_a_frontend_with_five_addresses(lab, hub):
    frontend, node = lab.site("campus", Firewall()).host("frontend"), lab.site("far", Nat()).host("node")
    for _ in range(2):
        frontend.attach(lab.network())
    shared = lab.network("10.1.0.0/24")
    frontend.attach(shared, "10.1.0.1")
    frontend.ip(f"address add 10.1.0.2/24 dev {frontend.links[-1].name}")
    node.attach(shared, "10.1.0.9")
    node.set_file("/etc/hosts", f"{frontend.address} frontend\n")
    dialler, target = NodeProcess(node, hub), NodeProcess(frontend, hub)
    path = dialler.reach(target)
    assert path.method == "direct" and path.remote.host in ("10.1.0.1", "10.1.0.2")
    assert target.reach(dialler).remote.host == "10.1.0.9"


def test_a_source_that_the_routing_table_would_not_pick(lab, hub):
    site = lab.site("campus", Firewall())
    one, other = site.host("alice"), site.host("bob")
    one.ip("address add 10.7.0.1/32 dev eth0")
    other.ip("route add 10.7.0.1 dev eth0", f"route add blackhole {one.address}/32")
    alice, bob = NodeProcess(one, hub), NodeProcess(other, hub)
    for _ in range(2):
        path = alice.reach(bob)
        assert (path.method, path.local.host) == ("direct", "10.7.0.1")


def test_private_addresses_that_are_routed_between_sites(lab, hub):
    alice, bob = (
        NodeProcess(lab.site(f"{name}-site", Open(), subnet=subnet).host(name), hub)
        for name, subnet in (("alice", "10.1.0.0/24"), ("bob", "192.168.5.0/24"))
    )
    path = alice.reach(bob)
    assert path.method == "direct" and path.remote.host.startswith("192.168.5.")


def test_a_docker_bridge_on_both_hosts_is_never_dialled(lab, hub):
    hosts = [lab.site(f"{name}-site", Firewall()).host(name) for name in ("alice", "bob")]
    for host in hosts:
        host.attach(lab.network("172.17.0.0/16"), "172.17.0.1", name="docker0")
    alice = NodeProcess(hosts[0], hub, tcp_ports="20000", methods=["direct"])
    bob = NodeProcess(hosts[1], hub, tcp_ports="20000")
    with pytest.raises(TimeoutError) as failure:
        alice.reach(bob, timeout=0.5)
    assert "172.17.0.1" in bob.echo_address
    assert {attempt.target for attempt in failure.value.attempts} == {f"{hosts[1].address}:20000"}


def test_another_node_at_the_targets_private_address(lab, hub):
    here, there = (lab.site(name, Nat(), subnet="192.168.1.0/24") for name in ("here", "there"))
    alice = NodeProcess(here.host("alice", "192.168.1.20"), hub)
    NodeProcess(here.host("carol", "192.168.1.10"), hub, tcp_ports="20000")
    bob = NodeProcess(there.host("bob", "192.168.1.10"), hub, tcp_ports="20000")
    assert alice.reach(bob).method == "splice"
    direct_only = NodeProcess(lab.hosts["alice"], hub, name="dora", methods=["direct"])
    with pytest.raises(WrongNodeError, match="is carol, not bob"):
        direct_only.reach(bob, timeout=0.5)


def test_two_hosts_with_the_very_same_address(lab, hub):
    alice, bob = (
        NodeProcess(
            lab.site(f"{name}-site", Nat(), subnet="192.168.1.0/24").host(name, "192.168.1.10"),
            hub,
            tcp_ports="20000",
        )
        for name in ("alice", "bob")
    )
    assert alice.reach(bob).method == "splice"


@pytest.mark.parametrize("slow", [0, 1])
@pytest.mark.parametrize("handicap", ["bandwidth", "latency"])
def test_the_faster_of_two_networks_wins(lab, hub, slow, handicap):
    site = lab.site("campus", Firewall())
    hosts = [site.host("alice"), site.host("bob")]
    second = lab.network()
    for host in hosts:
        host.attach(second)
    link = hosts[1].links[slow]
    link.limit(10) if handicap == "bandwidth" else link.delay(0.01)
    alice, bob = (NodeProcess(host, hub) for host in hosts)
    assert alice.reach(bob).remote.host == hosts[1].links[1 - slow].address


@pytest.mark.parametrize(
    "setting", ["PREFER_NETWORKS=10.1.0.0/24", "PREFER_NETWORKS=slow*", "FORBID_NETWORKS=10.2.0.0/24"]
)
def test_settings_choose_the_network(lab, setting):
    hosts = [lab.bare_host("alice"), lab.bare_host("bob")]
    for subnet, name in ("10.1.0.0/24", "slow0"), ("10.2.0.0/24", "fast0"):
        network = lab.network(subnet)
        for host in hosts:
            host.attach(network, name=name)
    hosts[1].links[0].limit(50)
    variable, value = setting.split("=")
    alice, bob = NodeProcess(hosts[0], env={f"GRIDNET_{variable}": value}), NodeProcess(hosts[1])
    assert alice.do(reach, bob.echo_address).remote.host == hosts[1].links[0].address


def test_dead_and_link_local_interfaces_are_not_advertised(lab6):
    host = lab6.host("bob")
    down, unplugged = host.attach(lab6.network("10.1.0.0/24")), host.attach(lab6.network("10.2.0.0/24"))
    host.ip(f"link set {down.name} down", f"address flush dev {unplugged.name}")
    host.ip(f"address add fe80::5/64 dev {unplugged.name}")
    advertised = NodeProcess(host).echo_address
    assert host.address in advertised and host.address6 in advertised
    assert "10.1.0." not in advertised and "fe80" not in advertised


@pytest.mark.parametrize("dropped", ["ip6", "ip"])
def test_the_family_that_works_is_used(lab6, dropped):
    hub, site = lab6.host("hub"), lab6.site("campus")
    RouterProcess(hub)
    site.uplink.drop(f"meta protocol {dropped}")
    alice = NodeProcess(site.host("alice"), f"[{hub.address6}],{hub.address}")
    path = alice.reach(NodeProcess(lab6.host("bob"), hub), timeout=4)  # less than one attempt may take
    assert path.method == "direct" and (":" in path.remote.host) == (dropped == "ip")


def test_firewalls_are_spliced_over_ipv6(lab6):
    hub = lab6.host("hub")
    RouterProcess(hub)
    nodes = []
    for name in "alice", "bob":
        site = lab6.site(f"{name}-site", Firewall(reset=True))
        site.uplink.drop("meta protocol ip")
        nodes.append(NodeProcess(site.host(name), f"[{hub.address6}]"))
    path = nodes[0].reach(nodes[1])
    assert path.method == "splice" and ":" in path.remote.host


def test_a_node_that_moves_is_found_at_its_new_address(lab, hub):
    laptop = lab.site("office").host("bob")
    alice, bob = NodeProcess(lab.host("alice"), hub), NodeProcess(laptop, hub)
    before = alice.reach(bob).remote.host
    laptop.link.unplug()
    lab.site("lounge").connect(laptop)

    def found_directly():
        try:
            path = alice.reach(bob, timeout=2)
        except OSError:
            return False
        return path.method == "direct" and path.remote.host == laptop.links[-1].address != before

    wait_until(found_directly)


@pytest.mark.parametrize("hosts_file", ["", "127.0.1.1 alice bob\n"], ids=["DNS hangs", "loopback name"])
def test_names_and_dns_play_no_part(lab, hub, hosts_file):
    hosts = [lab.host("alice"), lab.site("home", Nat()).host("bob")]
    for host in hosts:
        host.set_file("/etc/hosts", hosts_file)
        host.set_file("/etc/resolv.conf", "nameserver 198.19.255.1\noptions timeout:30\n")
    alice, bob = map(NodeProcess, hosts)
    assert alice.reach(bob, timeout=4).method == "reverse"


def test_a_routers_name_with_several_addresses_of_which_the_last_works(lab, hub, home):
    host = lab.host("alice")
    dead = [f"198.19.255.{n}" for n in range(1, 6)]
    host.set_file("/etc/hosts", "".join(f"{address} gateway\n" for address in [*dead, hub.address]))
    host.set_file("/etc/host.conf", "multi on\n")
    (home / "config.toml").write_text("[timeouts]\nattach = 1\n")
    assert NodeProcess(host, "gateway").reach(NodeProcess(hub, name="bob")).method == "direct"


def test_only_loopback(lab, method):
    host = lab.bare_host("desk")
    RouterProcess(host)
    alice, bob = NodeProcess(host, name="alice", methods=[method]), NodeProcess(host, name="bob")
    assert alice.reach(bob).method == method


def test_a_router_is_discovered_on_the_nodes_own_network(lab, home, tmp_path):
    site = lab.site("campus", Firewall())
    discovering = {"GRIDNET_DISCOVER": "true"}
    stranger = site.host("stranger")
    for host, folder in (stranger, tmp_path / "other"), (site.host("frontend"), home):
        host.run("gridnet init", env={"GRIDNET_HOME": folder})
        RouterProcess(host, env={**discovering, "GRIDNET_HOME": folder})
    own_home = tmp_path / "own"
    own_home.mkdir()
    (own_home / "key").hardlink_to(home / "key")
    alice = NodeProcess(site.host("alice"), env={**discovering, "GRIDNET_HOME": own_home}, methods=["relay"])
    assert alice.reach(NodeProcess(site.host("bob"))).routers == ("frontend",)
