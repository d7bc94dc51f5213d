"""Sites whose only way in is SSH, or whose only way out is a proxy."""

import os
import signal

import pytest

from gridnet.errors import NoRouterError
from gridnet.lab import Firewall, Nat, Open
from tests.grid import NodeProcess, RouterProcess, wait_until
from tests.sshd import open_sshd


@pytest.fixture
def closed_cluster(lab):
    return lab.cluster("closed", Firewall(open_ports=[22], outbound=[]), nodes=1)


def ssh_processes(host):
    """Those of this host's network namespace."""
    return host.run("sh -c 'pgrep --ns $$ --nslist net -x ssh'", check=False).stdout.split()


def test_one_ssh_login_carries_every_connection_both_ways(lab, closed_cluster, tmp_path):
    home = lab.cluster("home", Nat(), nodes=1)
    RouterProcess(closed_cluster.frontend)
    with open_sshd(tmp_path, closed_cluster.frontend) as sshd:
        router = RouterProcess(home.frontend, sshd.url, env={"PATH": sshd.path})
        router.wait_for("linked to")
        alice, bob = NodeProcess(home.nodes[0]), NodeProcess(closed_cluster.nodes[0])
        routers = home.frontend.name, closed_cluster.frontend.name
        for _ in range(3):
            assert alice.reach(bob)[:2] == ("relay", routers)
            assert bob.reach(alice)[:2] == ("relay", routers[::-1])
        assert sshd.logins() == 1
        assert home.frontend.run("ss -Htlnp").stdout.count("ssh") == 0  # no port that others could use

        (ssh,) = ssh_processes(home.frontend)
        os.kill(int(ssh), signal.SIGKILL)
        router.wait_for("linked to", times=2)
        assert bob.reach(alice).method == "relay"
        assert sshd.logins() == 2

        router.process.kill()
        wait_until(lambda: not ssh_processes(home.frontend))


def test_a_laptop_names_an_ssh_router(lab, closed_cluster, tmp_path):
    RouterProcess(closed_cluster.frontend, options=["--listen", ":4000"])
    bob = NodeProcess(closed_cluster.nodes[0])
    with open_sshd(tmp_path, closed_cluster.frontend) as sshd:
        laptop = NodeProcess(
            lab.site("cafe", Nat()).host("laptop"), f"{sshd.url}/4000", env={"PATH": sshd.path}
        )
        assert laptop.reach(bob).method == bob.reach(laptop).method == "relay"
        assert sshd.logins() == 1


@pytest.mark.parametrize(
    ("options", "router", "message"),
    [
        (["AllowTcpForwarding=no"], True, "forbids port forwarding"),
        ([], False, "the login works, but no router answers"),
        (["AuthorizedKeysFile=none"], True, "Permission denied"),
    ],
)
def test_ssh_failures_are_told_apart(lab, closed_cluster, tmp_path, options, router, message):
    laptop = lab.host("laptop")
    laptop.run("gridnet init")
    if router:
        RouterProcess(closed_cluster.frontend)
    with open_sshd(tmp_path, closed_cluster.frontend, options=options) as sshd:
        with pytest.raises(NoRouterError) as failure:
            NodeProcess(laptop, sshd.url, env={"PATH": sshd.path})
        assert message in failure.value.reason


@pytest.fixture
def proxied(lab, tmp_path):
    """A host whose only way out is a proxy that wants a password and allows port 443."""
    site = lab.site("company", Nat(outbound=[]))
    config = tmp_path / "tinyproxy.conf"
    config.write_text("Port 3128\nConnectPort 443\nBasicAuth alice secret\nLogLevel Critical\n")
    site.gateway.popen(["tinyproxy", "-d", "-c", config])
    site.gateway.wait_for_port(3128)
    host = site.host("alice")
    host.set_file("/etc/hosts", "")  # only the proxy can look names up
    inside = host.run("ip route show default").stdout.split()[2]
    return host, f"{inside}:3128"


def test_a_router_is_reached_through_a_proxy(lab, proxied):
    host, proxy = proxied
    hub = lab.host("hub")
    RouterProcess(hub, options=["--listen", ":443"])
    alice = NodeProcess(host, "hub:443", env={"HTTPS_PROXY": f"http://alice:secret@{proxy}"})
    bob = NodeProcess(lab.site("campus", Open()).host("bob"))
    assert alice.reach(bob).method == bob.reach(alice).method == "relay"


@pytest.mark.parametrize(
    ("login", "port", "message"), [("alice:secret@", 17878, "only port 443"), ("", 443, "user and password")]
)
def test_a_proxys_refusal_comes_with_its_remedy(lab, proxied, home, login, port, message):
    host, proxy = proxied
    RouterProcess(lab.host("hub"), options=["--listen", f":{port}"])
    (home / "config.toml").write_text("[timeouts]\nattach = 1\n")
    with pytest.raises(NoRouterError, match=message) as failure:
        NodeProcess(host, f"hub:{port}", env={"https_proxy": f"http://{login}{proxy}"})
    assert "secret" not in str(failure.value)
