"""`gridnet doctor`, alone."""

import socket

import pytest

from gridnet.lab import Firewall, Nat, Open, caller
from tests.doctor.helpers import doctor
from tests.grid import NodeProcess, RouterProcess
from tests.sshd import open_sshd


@pytest.mark.parametrize(
    ("policy", "nat", "inbound"),
    [
        (Open(), "none", True),
        (Firewall(reset=True), "none", False),
        (Nat(), "port-preserving", False),
        (Nat(ports="sequential"), "sequential ports", False),
        (Nat(ports="random"), "random ports", False),
    ],
    ids=["open", "firewall", "preserving", "sequential", "random"],
)
def test_each_gateway_is_recognised(lab, hub, policy, nat, inbound):
    site = lab.site("home", policy)
    laptop = site.host("laptop")
    NodeProcess(lab.host("witness"), hub)
    seen = doctor(laptop)
    assert (seen.status, seen.report.nat, seen.report.inbound) == (0, nat, inbound)
    assert seen.report.public_address == site.outside_address(laptop)
    assert seen.codes == ["attached", "inbound-open" if inbound else "inbound-blocked"]


def test_the_remedy_for_a_firewall_works(lab, hub):
    site = lab.site("campus", Firewall(reset=True))
    desk = site.host("desk")
    NodeProcess(lab.host("witness"), hub)
    assert "GRIDNET_TCP_PORTS=20000-20100" in doctor(desk).finding("inbound-blocked").remedy
    site.set_policy(Firewall(open_ports=[range(20000, 20101)]))
    seen = doctor(desk, GRIDNET_TCP_PORTS="20000-20100")
    assert seen.report.inbound and seen.report.tcp_ports.free == 101


def test_without_a_witness_inbound_is_not_guessed(lab, hub):
    seen = doctor(lab.site("home", Nat()).host("laptop"))
    assert seen.report.inbound is None and seen.codes == ["attached"]


def test_a_compute_node_before_and_after_its_frontend_gets_a_router(lab, hub):
    cluster = lab.cluster("das", Firewall(), nodes=1)
    NodeProcess(lab.host("witness"), hub)
    before = doctor(cluster.nodes[0])
    assert before.status == 1
    assert f"gridnet router --peer {hub.address}:17878" in before.finding("frontend-needs-router").remedy
    RouterProcess(cluster.frontend, hub).wait_for("linked to")
    after = doctor(cluster.nodes[0])
    assert (after.status, after.codes) == (0, ["attached", "relay-is-best"])


@pytest.mark.parametrize("own_router", [False, True], ids=["before the router", "beyond the router"])
def test_a_black_hole_is_named(lab, hub, own_router):
    site = lab.site("campus")
    router = site.host("frontend") if own_router else hub
    if own_router:
        RouterProcess(router, hub).wait_for("linked to")
    NodeProcess(lab.host("witness"), hub)
    site.uplink.drop_larger_than(1400)
    seen = doctor(site.host("desk"), routers=router)
    assert seen.status == 1 and "about 1,400 bytes pass" in seen.finding("large-packets-lost").text


def test_no_key_is_made(lab, home):
    seen = doctor(lab.bare_host("desk"))
    assert (seen.status, seen.codes) == (1, ["cannot-start", "only-loopback"])
    assert not (home / "key").exists()


def greet_like_a_mail_server():
    with socket.create_server(("", 17878)) as listener:
        caller.send("listening")
        greeted = []
        while True:
            greeted.append(listener.accept()[0])
            greeted[-1].sendall(b"220 mail.example.org ESMTP ready\r\n")


def test_each_kind_of_unusable_router_is_told_apart(lab, hub, home, tmp_path):
    stranger, mail, idle = lab.host("stranger"), lab.host("mail"), lab.host("idle")
    RouterProcess(stranger, env={"GRIDNET_HOME": tmp_path / "other"})
    greeting = mail.start(greet_like_a_mail_server)
    greeting.receive()
    RouterProcess(frozen := lab.host("frozen"))
    frozen.freeze()
    hidden = lab.site("campus", Firewall()).host("hidden")
    (home / "config.toml").write_text("[timeouts]\nattach = 3\n")
    named = ",".join(host.address for host in (stranger, mail, frozen, idle, hidden))
    seen = doctor(lab.host("desk"), routers=named)
    assert seen.status == 1
    assert seen.codes == [
        "wrong-key",
        "not-a-router",
        "router-mute",
        "router-refuses",
        "router-silent",
        "other-router",
    ]


def test_a_port_range_that_is_used_up(lab, hub):
    desk = lab.host("desk")
    NodeProcess(desk, hub, tcp_ports="20000")
    seen = doctor(desk, GRIDNET_TCP_PORTS="20000")
    assert (seen.status, seen.report.tcp_ports.free) == (1, 0)
    assert "GRIDNET_TCP_PORTS" in seen.text and seen.codes == ["cannot-start"]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ([], "attached"),
        (["AllowTcpForwarding=no"], "ssh-forbids-forwarding"),
        (["AuthorizedKeysFile=none"], "ssh-failed"),
    ],
)
def test_a_router_behind_ssh_takes_one_login(lab, tmp_path, options, code):
    frontend = lab.site("campus", Firewall(open_ports=[22])).host("frontend")
    RouterProcess(frontend)
    with open_sshd(tmp_path, frontend, options=options) as sshd:
        assert doctor(lab.host("laptop"), routers=sshd.url, PATH=sshd.path).codes == [code]
        assert sshd.logins() == (code != "ssh-failed")
