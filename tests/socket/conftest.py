import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import gridnet.socket
from tests.background.fixtures import PATIENCE, grid, only, tls  # noqa: F401


class Network:
    """One way to get sockets, all of which are closed after the test.

    A grid socket takes one route for plain blocking calls, and another once its descriptor is in use.
    """

    def __init__(self, kind, stack):
        self.kind = kind
        self.module = socket if kind == "kernel" else gridnet.socket
        self.host = "127.0.0.1" if kind == "kernel" else "bob"
        self._options = {"encrypt": False} if kind == "clear" else {}
        self._keep = stack.enter_context

    def listen(self, port=0):
        return self._keep(self.module.create_server((self.host, port), **self._options))

    def connect(self, address, **options):
        return self._prepare(self.module.create_connection(address, **options, **self._options))

    def accept(self, server):
        return self._prepare(server.accept()[0])

    def pair(self):
        with self.listen() as server:
            return self.connect(server.getsockname()), self.accept(server)

    def _prepare(self, sock):
        if self.kind == "descriptor":
            sock.fileno()
        return self._keep(sock)


@pytest.fixture(params=["kernel", "grid", "descriptor", "clear"])
def network(request, grid):  # noqa: F811
    with ExitStack() as stack:
        yield Network(request.param, stack)


@pytest.fixture
def pair(network):
    return network.pair()


@pytest.fixture
def meanwhile():
    """Calls a function in another thread, and returns what waits for its result."""
    threads = ThreadPoolExecutor(64)

    def start(function, *args):
        future = threads.submit(function, *args)
        return lambda: future.result(PATIENCE)

    yield start
    threads.shutdown(wait=False)
