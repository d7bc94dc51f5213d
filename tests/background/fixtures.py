"""What the tests of blocking sockets, asyncio and Dask share."""

import asyncio
import functools
import gc
import random
import socket
import ssl
import subprocess
import threading
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import pytest
import trio

from gridnet import Method, background
from gridnet.lab import Firewall, Nat, Open
from gridnet_router import open_router
from tests.grid import RouterProcess

EXAMPLES = Path(__file__).parents[2] / "examples"
PAYLOAD = random.Random(4).randbytes(3_000_001)
PATIENCE = 60  # seconds; only a failing test waits that long

_GATEWAYS = {  # the client's and the server's, so that no better method is left
    Method.DIRECT: (Nat(), Open()),
    Method.REVERSE: (Open(), Firewall()),
    Method.SPLICE: (Firewall(), Firewall()),
    Method.RELAY: (Nat(ports="random"), Nat(ports="random")),
}


@pytest.fixture
def grid(home):
    """A router in a thread of its own. At the end this process leaves the grid, as it would at exit."""
    started = Future()

    async def route():
        async with open_router("hub", listen="127.0.0.1:0") as router:
            with trio.CancelScope() as scope:
                started.set_result((router, trio.lowlevel.current_trio_token(), scope))
                await trio.sleep_forever()

    thread = threading.Thread(target=trio.run, args=[route], daemon=True)
    thread.start()
    router, token, scope = started.result(PATIENCE)
    yield router
    gc.collect()
    background.stop()
    token.run_sync_soon(scope.cancel)
    thread.join()


@pytest.fixture
def only(method, monkeypatch):
    """Each method in turn, as the only one allowed."""
    monkeypatch.setenv("GRIDNET_METHODS", method)
    return method


def two_sites(lab, method):
    """Return a laptop and a server that connect by `method`, and the router that they share."""
    hub = lab.host("hub")
    laptop = lab.site("home", _GATEWAYS[method][0]).host("laptop")
    server = lab.site("work", _GATEWAYS[method][1]).host("server")
    router = RouterProcess(hub)
    lab.env["GRIDNET_ROUTERS"] = hub.address
    laptop.env["GRIDNET_METHODS"] = method  # or a busy machine could let the relay win
    return laptop, server, router


def under_asyncio(test):
    @functools.wraps(test)
    def run(**fixtures):
        async def main():
            complaints = []
            asyncio.get_running_loop().set_exception_handler(lambda _, context: complaints.append(context))
            async with asyncio.timeout(PATIENCE):
                await test(**fixtures)
            assert not complaints

        asyncio.run(main())

    return run


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


def read_all(sock):
    return b"".join(iter(lambda: sock.recv(2**20), b""))


def send_and_end(sock, data):
    sock.sendall(data)
    sock.shutdown(socket.SHUT_WR)


def same(one, other):
    """Spares pytest from printing the difference between megabytes."""
    return one == other


@pytest.fixture
def tls(tmp_path):
    """A `server` context for bob.grid, and a `client` context that trusts it."""
    key, certificate = tmp_path / "tls.key", tmp_path / "tls.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=bob -addext subjectAltName=DNS:bob.grid"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(certificate, key)
    return SimpleNamespace(
        server=server, client=ssl.create_default_context(cafile=certificate), file=certificate
    )
