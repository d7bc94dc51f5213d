import socket

import pytest

from gridnet.lab import Firewall, LabError, Nat
from tests.lab.fixtures import open_lab
from tests.lab.probes import connect, dial


def test_cluster_nodes_reach_only_their_frontend_and_each_other(lab):
    cluster, outside = lab.cluster("das", Firewall(open_ports=[22])), lab.host("outside")
    first, second = cluster.nodes
    assert dial(first, cluster.frontend, address=cluster.frontend.links[1].address) == "ok"
    assert [dial(first, second), dial(cluster.frontend, first)] == ["ok", "ok"]
    assert [dial(first, outside), dial(outside, first)] == ["no route", "silence"]
    assert [dial(outside, cluster.frontend, 22), dial(outside, cluster.frontend, 23)] == ["ok", "silence"]


def test_a_private_range_is_shared_behind_nats_or_routed_once(lab):
    one, other = (lab.site(name, Nat(), subnet="192.168.1.0/24").host(f"{name}-pc") for name in "ab")
    assert one.address == other.address
    assert dial(one, other) == "reset"  # it reached itself
    routed = lab.site("c", subnet="10.1.0.0/24").host("c-pc", "10.1.0.77")
    assert routed.address == "10.1.0.77"
    assert dial(one, routed) == "ok"
    with pytest.raises(LabError, match="only sites behind NATs"):
        lab.site("d", subnet="10.1.0.0/24")


def test_extra_networks(lab):
    one, other = lab.bare_host("one"), lab.bare_host("other")
    fast = lab.network("10.9.0.0/16", "fd00::/64")
    one.attach(fast, name="ib0")
    link = other.attach(fast, "10.9.3.4")
    assert link.addresses == ["10.9.3.4", "fd00::2"]
    assert [dial(one, other, address=address) for address in link.addresses] == ["ok", "ok"]
    assert one.run("ls /sys/class/net").stdout.split() == ["ib0", "lo"]


def test_ipv6_is_routed_and_filtered(lab6):
    inside, outside = lab6.site("site", Nat()).host("inside"), lab6.site("open").host("outside")
    assert dial(inside, outside, address=outside.address6) == "ok"
    assert dial(outside, inside, address=inside.address6) == "silence"
    outside.link.drop("meta protocol ip6")
    assert [dial(inside, outside, address=outside.address6), dial(inside, outside)] == ["silence", "ok"]


def test_a_host_moves_to_another_site(lab):
    laptop, server = lab.site("home", Nat()).host("laptop"), lab.host("server")
    office = lab.site("office", Nat())
    laptop.link.unplug()
    assert dial(laptop, server) == "no route"
    office.connect(laptop)
    assert connect(laptop, server)[1].getpeername()[0] == office.gateway.address


def test_names_are_the_labs_and_can_differ_by_host(lab):
    one, other = lab.host("one"), lab.host("other")
    assert one.run("hostname").stdout == "one\n" != socket.gethostname()
    other.set_file("/etc/hosts", "127.0.1.1 one\n")
    late = lab.host("late")
    assert one.run("getent hosts late").stdout.split() == [late.address, "late"]
    assert other.run("getent hosts one").stdout.split() == ["127.0.1.1", "one"]
    with open("/etc/hosts") as machines:  # noqa: PTH123
        assert "late" not in machines.read().split()


def test_labs_see_neither_each_other_nor_the_machine(lab):
    host = lab.host("host")
    with open_lab() as twin, socket.create_server(("127.0.0.1", 0)) as machine, host.socket() as dialler:
        namesake = twin.host("host")
        assert namesake.address == host.address
        assert dial(host, namesake) == "reset"
        with pytest.raises(ConnectionRefusedError):
            dialler.connect(machine.getsockname())


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda lab: [lab.host("a"), lab.host("a")], "named a already"),
        (lambda lab: lab.host("a b"), "no hostname"),
        (lambda lab: lab.host("a", "10.0.0.1"), "not a free address"),
        (lambda lab: lab.site("a", subnet="10.0.0.1/24"), "write a subnet like"),
        (lambda lab: lab.site("a", Nat), "a policy is"),
        (lambda lab: lab.site("a", Firewall(open_ports="22")), "ports are listed like"),
        (lambda lab: lab.site("a", delay=30), "in seconds"),
        (lambda lab: lab.host("a").ip("nonsense"), "ip failed on a"),
        (lambda lab: lab.host("a").sysctl({"vm.no_such_thing": 1}), "whole machine"),
        (lambda lab: lab.host("a").set_file("/etc/absent", ""), "no file"),
        (lambda lab: lab.host("a").call(print, lab.hosts["a"]), "pass its .address"),
        (lambda lab: [lab.close(), lab.host("a")], "closed"),
    ],
)
def test_mistakes_are_named(lab, mistake, message):
    with pytest.raises(LabError, match=message):
        mistake(lab)
