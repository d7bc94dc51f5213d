"""Listening and connecting. Tests that take `network` run on the kernel's sockets too."""

import asyncio
import errno
import select
import socket
import subprocess
import sys
import time

import pytest

import gridnet
from gridnet.socket import create_connection, create_server
from gridnet.socket.porch import porches
from tests.background.fixtures import PATIENCE, read_all, send_and_end
from tests.grid import wait_until


def test_accept_waits_as_told(network):
    server = network.listen()
    server.settimeout(0.02)
    with pytest.raises(TimeoutError):
        server.accept()
    server.setblocking(False)
    with pytest.raises(BlockingIOError):
        server.accept()
    assert not select.select([server], [], [], 0)[0]
    client = network.connect(server.getsockname(), timeout=7)
    assert select.select([server], [], [], PATIENCE)[0]
    accepted, address = server.accept()
    with accepted:
        assert address == accepted.getpeername() and address[0] == client.getsockname()[0]
        assert (client.gettimeout(), accepted.gettimeout()) == (7, None)


def test_the_default_timeout_applies(network):
    socket.setdefaulttimeout(9)
    try:
        assert [sock.gettimeout() for sock in [network.listen(), *network.pair()]] == [9] * 3
    finally:
        socket.setdefaulttimeout(None)


@pytest.mark.parametrize("selected", [False, True])
def test_clients_that_have_come_and_gone_wait_for_accept(network, selected):
    server = network.listen()
    if selected:
        server.fileno()
    for number in range(20):
        with network.connect(server.getsockname()) as client:
            client.sendall(bytes([number]))
    time.sleep(0.1)
    accepted = [network.accept(server) for _ in range(20)]
    assert sorted(map(read_all, accepted)) == [bytes([number]) for number in range(20)]
    assert {sock.getsockname() for sock in accepted} == {server.getsockname()}


def test_many_threads_connect_and_accept(network, meanwhile):
    server = network.listen()

    def answer():
        with network.accept(server) as sock:
            sock.sendall(read_all(sock))

    def ask(number):
        with network.connect(server.getsockname()) as sock:
            send_and_end(sock, b"%d" % number)
            return int(read_all(sock))

    answers = [meanwhile(answer) for _ in range(30)]
    assert [asking() for asking in [meanwhile(ask, number) for number in range(30)]] == list(range(30))
    for answering in answers:
        answering()


@pytest.mark.parametrize("selected", [False, True])
def test_a_port_is_taken_until_closed(network, selected):
    keeping_the_name, server = network.listen(), network.listen()
    address = server.getsockname()
    if selected:
        server.fileno()
    with pytest.raises(OSError) as raised:
        network.listen(address[1])
    assert raised.value.errno == errno.EADDRINUSE
    unaccepted = network.connect(address)
    server.close()
    with pytest.raises(ConnectionResetError):
        unaccepted.recv(1)
    with pytest.raises(ConnectionRefusedError):
        network.connect(address)
    assert network.listen(address[1]).getsockname() == address != keeping_the_name.getsockname()


def test_shutdown_wakes_accept(network, meanwhile):
    server = network.listen()
    accepting = meanwhile(server.accept)
    time.sleep(0.05)
    server.shutdown(socket.SHUT_RDWR)
    with pytest.raises(OSError):
        accepting()


def test_a_duplicate_keeps_listening(network):
    server = network.listen()
    with server.dup() as twin:
        server.close()
        network.connect(twin.getsockname()).sendall(b"x")
        assert network.accept(twin).recv(1) == b"x"


def test_another_program_accepts_on_the_descriptor(network):
    server = network.listen()
    address, descriptor = server.getsockname(), server.fileno()
    script = (
        f"import socket; sock = socket.socket(fileno={descriptor}).accept()[0]; sock.send(sock.recv(1) * 2)"
    )
    with subprocess.Popen([sys.executable, "-c", script], pass_fds=[descriptor]):
        server.close()
        client = network.connect(address)
        client.sendall(b"x")
        assert read_all(client) == b"xx"
    wait_until(lambda: not porches)


def test_a_notebook_blocks_inside_a_running_event_loop(network):
    async def cell():
        one, other = network.pair()
        one.sendall(b"x")
        return other.recv(1)

    assert asyncio.run(cell()) == b"x"


def test_names(grid):
    with (
        create_server(("Bob.grid", 80)) as server,
        create_connection(("BOB", "80"), source_address=("alice", 0)) as client,
    ):
        accepted, (peer, _) = server.accept()
        accepted.close()
        assert (server.getsockname(), client.getpeername(), peer) == (("bob", 80), ("bob", 80), "alice")


def test_an_address_needs_no_router():
    with create_server(("", 0)) as server:
        script = f"import gridnet; gridnet.socket.create_connection({str(server.address)!r}).sendall(b'hi')"
        subprocess.run([sys.executable, "-c", script], check=True)
        with server.accept()[0] as sock:
            assert read_all(sock) == b"hi"
    gridnet.background.stop()


def test_errors_name_their_cause(grid):
    with pytest.raises(gridnet.ConnectError, match="nobody"):
        create_connection(("nobody", 80))
    with pytest.raises(ValueError, match="not a usable name"):
        create_server(("no body", 80))
    with pytest.raises(ValueError, match="not a port"):
        create_connection(("bob", 70000))
    with create_server(("bob", 80)), pytest.raises(ConnectionRefusedError, match="both ends must agree"):
        create_connection(("bob", 80), encrypt=False)


def test_connecting_times_out(grid):
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(TimeoutError):
        create_connection(f"bob:80@127.0.0.1:{mute.getsockname()[1]}", 0.2, routers=[])


def test_an_unencrypted_socket_is_the_bare_connection(grid):
    with (
        create_server(("bob", 80), encrypt=False),
        create_connection(("bob", 80), encrypt=False) as client,
        socket.socket(fileno=client.detach()) as bare,
    ):
        assert bare.getpeername()[:2] == client.path.remote


def test_the_real_port_takes_only_members(grid):
    with create_server(("bob", 80)) as server:
        port = socket.socket.getsockname(server)[1]
        with pytest.raises(TimeoutError):
            socket.create_connection(("127.0.0.1", port), 0.3)
        assert not select.select([server], [], [], 0)[0]


def test_other_users_cannot_bind_the_real_port(as_ordinary_user, lab):
    """A connection from that port number would pass the filter."""
    if "desk" not in lab.hosts:
        pytest.skip("only root can be two users")
    script = """if True:
        import socket, sys
        sock = socket.socket()
        for option in socket.SO_REUSEADDR, socket.SO_REUSEPORT:
            sock.setsockopt(socket.SOL_SOCKET, option, 1)
        sock.bind(("127.0.0.2", int(sys.argv[1])))
    """

    def serve():
        with create_server(("bob", 80)) as server:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            gridnet.lab.caller.send(socket.socket.getsockname(server)[1])
            time.sleep(PATIENCE)

    port = lab.hosts["desk"].start(serve).receive()
    binding = subprocess.run(
        as_ordinary_user([sys.executable, "-c", script, port]), capture_output=True, text=True
    )
    assert "Address already in use" in binding.stderr


def test_without_linux_only_our_accept_may_be_used(grid, monkeypatch):
    monkeypatch.setattr("gridnet.transport.kernel.LINUX", False)
    with create_server(("bob", 80)) as server:
        server.settimeout(0.7)
        with socket.create_connection(socket.socket.getsockname(server)) as stranger:
            with pytest.raises(TimeoutError):
                server.accept()
            with pytest.raises(ConnectionResetError):
                stranger.recv(1)
        server.settimeout(PATIENCE)
        with create_connection(("bob", 80)) as client, server.accept()[0] as accepted:
            client.sendall(b"x")
            assert select.select([accepted], [], [], PATIENCE)[0] and accepted.recv(1) == b"x"
        for hand_over in server.detach, server.dup:
            with pytest.raises(OSError, match="only on Linux"):
                hand_over()
    wait_until(lambda: not porches)
