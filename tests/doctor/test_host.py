"""`gridnet doctor`, alone."""

import json
import shutil
import socket

import pytest

from gridnet.keys import export_router_key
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


@pytest.mark.parametrize("shares_home", [False, True])
def test_a_discovered_router_is_listed_once(lab, home, tmp_path, shares_home):
    site = lab.site("office")
    RouterProcess(site.host("hub"), env={"GRIDNET_DISCOVER": "true"})
    if not shares_home:
        shutil.rmtree(home / "routers")
    seen = doctor(site.host("desk"), GRIDNET_DISCOVER="true")
    assert (seen.status, seen.codes) == (0, ["attached"])
    assert [(check.name, check.discovered) for check in seen.report.routers] == [("hub", not shares_home)]


@pytest.mark.parametrize(
    "proxy", ["http://u:SECRET@127.0.0.1:1", "socks5://u:SECRET@127.0.0.1:1080"], ids=["dead", "unusable"]
)
def test_a_failing_proxy_is_not_blamed_on_the_router(lab, hub, home, proxy):
    (home / "config.toml").write_text("[timeouts]\nattach = 1\n")
    desk = lab.site("corp", Firewall(outbound=[443])).host("desk")
    seen = doctor(desk, routers=hub, https_proxy=proxy)
    assert (seen.status, seen.codes) == (1, ["proxy-failed"])
    assert "https_proxy" in seen.finding("proxy-failed").remedy
    assert "SECRET" not in seen.text + repr(seen.report)


def test_a_forbidden_router_and_an_unusable_proxy(lab, hub):
    settings = {"GRIDNET_FORBID_NETWORKS": hub.address, "https_proxy": "socks5://127.0.0.1:1080"}
    seen = doctor(lab.host("desk"), routers=hub, **settings)
    assert (seen.status, seen.codes) == (1, ["proxy-failed", "network-ruled-out"])
    assert "GRIDNET_FORBID_NETWORKS" in seen.finding("network-ruled-out").remedy


def test_a_login_that_was_never_tried_is_still_a_known_router(lab):
    NodeProcess(desk := lab.host("desk"), tcp_ports="20000")
    seen = doctor(desk, routers="ssh://desk", GRIDNET_TCP_PORTS="20000")
    assert seen.codes == ["cannot-start"]
    assert [(check.address, check.outcome) for check in seen.report.routers] == [("ssh://desk", "not tried")]


def test_a_contact_file_cannot_write_to_the_terminal(lab, hub, home):
    contact = {"endpoints": [[hub.address, 1]], "host": "a\x1b[31mred", "pid": 1}
    (home / "routers" / "odd.json").write_text(json.dumps(contact))
    text = doctor(lab.host("desk")).text
    assert "a?[31mred" in text and "\x1b" not in text


def test_a_router_only_key(lab, hub, home, tmp_path):
    export_router_key(home, tmp_path / "key")
    seen = doctor(lab.host("desk"), routers=hub, GRIDNET_HOME=tmp_path)
    assert seen.status == 1 and "grid key" in seen.finding("cannot-start").remedy


@pytest.mark.parametrize("arguments", [[], ["bob"], ["--all"]], ids=str)
def test_a_bad_setting_is_a_finding(lab, arguments):
    seen = doctor(lab.host("desk"), *arguments, GRIDNET_TCP_PORTS="x")
    assert seen.status == 1 and "GRIDNET_TCP_PORTS: 'x' is not" in seen.finding("cannot-start").text
    assert "is not set" not in seen.text


def test_a_compute_node_whose_router_will_not_relay(lab, hub, home):
    cluster = lab.cluster("das", Firewall(), nodes=1)
    NodeProcess(lab.host("witness"), hub)
    (home / "config.toml").write_text("[router]\nrelay = false\n")
    RouterProcess(cluster.frontend, hub).wait_for("linked to")
    seen = doctor(cluster.nodes[0])
    assert (seen.status, seen.codes) == (1, ["attached", "relay-refused"])


def test_accept_networks_is_not_taken_for_a_firewall(lab, hub):
    NodeProcess(witness := lab.host("witness"), hub)
    seen = doctor(lab.site("campus").host("desk"), GRIDNET_ACCEPT_NETWORKS="10.0.0.0/8")
    remedy = seen.finding("inbound-blocked").remedy
    assert f"add {witness.address} to the setting accept_networks" in remedy and "TCP ports" not in remedy
