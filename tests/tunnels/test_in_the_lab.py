"""Real ssh, curl and iperf3, through real firewalls."""

import json
import random
import shlex
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import gridnet
from gridnet import Method
from gridnet.lab import Firewall, Nat, Open
from tests.sshd import open_sshd
from tests.support import GRIDNET

PAYLOAD = random.Random(3).randbytes(2_000_000)
EXAMPLE = Path(__file__).parents[2] / "examples" / "tunnel.sh"
GATEWAYS = {  # the client's and the server's
    Method.DIRECT: (Nat(), Open()),
    Method.REVERSE: (Open(), Firewall()),
    Method.SPLICE: (Firewall(), Firewall()),
    Method.RELAY: (Nat(ports="random"), Nat(ports="random")),
}


def build(lab, method):
    hub = lab.host("hub")
    home, work = lab.site("home", GATEWAYS[method][0]), lab.site("work", GATEWAYS[method][1])
    laptop, server = home.host("laptop"), work.host("server")
    hub.run([*GRIDNET, "init"])
    router = start_router(hub)
    laptop.env["GRIDNET_ROUTERS"] = server.env["GRIDNET_ROUTERS"] = hub.address
    laptop.env["GRIDNET_METHODS"] = method
    return SimpleNamespace(hub=hub, router=router, home=home, laptop=laptop, server=server)


def start_router(hub):
    router = hub.popen([*GRIDNET, "router"])
    hub.wait_for_port(17878)
    return router


async def method_to(name, port):
    async with gridnet.open_factory() as factory:
        return (await factory.connect(name, port)).path.method


def test_ssh_curl_and_iperf3(lab, start, method, tmp_path):
    grid = build(lab, method)
    laptop, server = grid.laptop, grid.server
    (tmp_path / "data").write_bytes(PAYLOAD)
    server.popen([sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", tmp_path, 8000])
    start("expose", "bob", 22, "80=8000", 5201, host=server)
    start("forward", 9000, "bob:80", host=laptop)
    start("forward", 5201, "bob:5201", host=laptop)
    start("socks", host=laptop)
    server.wait_for_port(8000)
    assert laptop.call(method_to, "bob", 80) == method

    with open_sshd(tmp_path, server) as sshd:
        ssh = sshd.ssh(f"-oProxyCommand={shlex.join(GRIDNET)} nc %h %p", "bob.grid", "hostname; cat")
        assert laptop.run(ssh, input=PAYLOAD, text=False).stdout == b"server\n" + PAYLOAD
    for route in "http://localhost:9000/data", "--proxy socks5h://localhost:1080 http://bob.grid/data":
        assert laptop.run(f"curl --silent --show-error {route}", text=False).stdout == PAYLOAD
    for direction in "", "--reverse":
        iperf = server.popen("iperf3 --server --one-off")
        server.wait_for_port(5201)
        report = laptop.run(f"iperf3 --client localhost --json --time 1 --bitrate 20M -P 2 {direction}")
        assert json.loads(report.stdout)["end"]["sum_received"]["bytes"] > 0
        assert iperf.wait(30) == 0


@pytest.fixture
def relayed(lab, start):
    """The grid, with `listener` on the server exposed as bob:7, and forwarded from the laptop's port 7."""
    grid = build(lab, Method.RELAY)
    with grid.server.socket() as grid.listener:
        grid.listener.bind(("127.0.0.1", 7))
        grid.listener.listen()
        grid.listener.settimeout(60)
        yield grid


def connect_both(grid, start):
    """Return a connection through `forward` and an `nc`, each with the service's end of it."""
    start("expose", "bob", 7, host=grid.server)
    start("forward", 7, "bob:7", host=grid.laptop)
    client = grid.laptop.socket()
    client.settimeout(60)
    client.connect(("127.0.0.1", 7))
    served_client = grid.listener.accept()[0]
    nc = grid.laptop.popen([*GRIDNET, "nc", "bob", 7], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    return client, served_client, nc, grid.listener.accept()[0]


def test_forward_and_nc_outlive_their_router(relayed, start):
    client, served_client, nc, served_nc = connect_both(relayed, start)
    with client, served_client, served_nc:
        relayed.router.kill()
        relayed.router.wait()
        for served in served_client, served_nc:
            served.sendall(b"sent in the dark")
            served.shutdown(socket.SHUT_WR)
        start_router(relayed.hub)
        assert client.makefile("rb").read() == b"sent in the dark"
        assert nc.communicate(b"heard", timeout=60)[0] == b"sent in the dark"
        assert served_nc.makefile("rb").read() == b"heard"
        assert nc.returncode == 0


def test_a_path_that_stays_broken_is_never_a_clean_end(relayed, start, home):
    (home / "config.toml").write_text("[timeouts]\nresume = 4\n")
    client, served_client, nc, served_nc = connect_both(relayed, start)
    with client, served_client, served_nc:
        served_nc.shutdown(socket.SHUT_WR)
        assert nc.stdout.read() == b""
        relayed.home.uplink.cut()
        nc.communicate(b"this never arrives", timeout=60)
        assert nc.returncode == 1
        for sock in client, served_client, served_nc:
            sock.settimeout(60)
            with pytest.raises(ConnectionResetError):
                sock.recv(1)


def test_the_example(lab, tmp_path):
    grid = build(lab, Method.RELAY)
    (tmp_path / "hello.txt").write_text("from behind a NAT\n")
    serving = grid.server.popen([EXAMPLE, "serve", tmp_path], stdout=subprocess.PIPE)
    assert b"offering" in serving.stdout.readline()
    grid.server.wait_for_port(8000)
    assert grid.laptop.run([EXAMPLE, "fetch", "hello.txt"]).stdout == "from behind a NAT\n"
