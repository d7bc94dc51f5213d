"""On a shared host, a tunnel's port is for its owner."""

import os
import shutil
import socket
import subprocess
import sys

import pytest
import trio

import gridnet
from gridnet import tunnels
from gridnet.address import Address, Endpoint
from gridnet.errors import SettingsError
from gridnet.transport import kernel
from gridnet.tunnels.owner import is_this_users
from tests.support import exchange
from tests.tunnels.helpers import open_tunnel

NOBODY = 65534
needs_a_second_user = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")


@pytest.fixture(params=["kernel", "lsof"])
def asking(request, monkeypatch):
    if request.param == "lsof":
        if not shutil.which("lsof"):
            pytest.skip("needs lsof")
        monkeypatch.setattr(kernel, "LINUX", False)


def socket_of(uid):
    before = os.geteuid()
    os.seteuid(uid)
    try:
        return socket.socket()
    finally:
        os.seteuid(before)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "::ffff:127.0.0.1"])
async def test_the_owner_is_let_in(router, asking, host):
    async with open_tunnel() as (local, service):
        try:
            client = await trio.open_tcp_stream(host, local.port)
        except OSError:
            assert ":" in host
            pytest.skip("needs IPv6")
        with trio.fail_after(30):
            async with client, await service.accept() as server:
                await exchange(client, server, b"mine")


@needs_a_second_user
@pytest.mark.parametrize("through_socks", [False, True], ids=["forward", "socks"])
async def test_another_user_is_not(router, asking, caplog, through_socks):
    async with open_tunnel(socks=through_socks) as (local, service):
        route = ["--proxy", f"socks5h://{local}", "http://bob"] if through_socks else [f"http://{local}"]
        curl = ["curl", "--disable", "--silent", "--max-time", "20", *route]
        assert (await trio.run_process(curl, user=NOBODY, cwd="/", check=False)).returncode
        assert not service.socket.is_readable()
    assert "another user" in caplog.text


@needs_a_second_user
async def test_a_socket_that_another_user_has_closed_does_not_pass_for_roots():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket_of(NOBODY) as client:
            client.connect(listener.getsockname())
        await trio.sleep(0.3)  # until the kernel keeps only a stub of it
        with listener.accept()[0] as accepted:
            assert not await is_this_users(accepted)


@needs_a_second_user
def test_in_the_lab_a_second_user_needs_anyone(lab, start, tmp_path):
    login = lab.host("login")
    (tmp_path / "index.html").write_text("private")
    login.popen([sys.executable, "-m", "http.server", "-d", tmp_path, 8000], stderr=subprocess.DEVNULL)
    address = start("expose", "web", 8000, host=login).banner.split()[-1]
    start("forward", 9001, address, host=login)
    start("forward", 9002, address, "--anyone", host=login)
    login.wait_for_port(8000)

    def fetch(port, uid):
        curl = ["setpriv", f"--reuid={uid}", "curl", "--disable", "--silent", f"http://localhost:{port}"]
        return login.run(curl, check=False).stdout

    assert [fetch(9001, 0), fetch(9001, NOBODY), fetch(9002, NOBODY)] == ["private", "", "private"]


async def test_listening_beyond_loopback_must_be_asked_for(router):
    async with gridnet.open_factory() as alice:
        with pytest.raises(SettingsError, match="--anyone"):
            await tunnels.forward(alice, Endpoint("0.0.0.0", 0), Address("bob", 80))
