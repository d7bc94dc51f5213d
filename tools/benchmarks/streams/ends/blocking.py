"""Blocking sockets: plain, `ssl` and gridnet's. Their coroutines never suspend, so they need no loop."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property

from tools.benchmarks.streams.ends.base import BACKLOG, PORT, End

_MOST = 2**20


class Connection:
    def __init__(self, sock):
        self.sock = sock
        self._buffer = memoryview(bytearray(4096))

    async def send_all(self, data):
        self.sock.sendall(data)

    async def receive_some(self):
        data = self._buffer[: self.sock.recv_into(self._buffer)]
        if len(data) == len(self._buffer) < _MOST:
            self._buffer = memoryview(bytearray(4 * len(data)))
        return data

    async def aclose(self):
        self.sock.close()


class Blocking(End):
    @staticmethod
    def run(function, *args):
        with suppress(StopIteration):
            function(*args).send(None)

    async def in_thread(self, function):
        return function()

    async def together(self, functions):
        if len(functions) == 1:
            await functions[0]()
        else:
            list(self._threads.map(self.run, functions))

    @cached_property
    def _threads(self):
        return ThreadPoolExecutor(100)

    async def serve(self, handler, announce):
        """A thread accepts and then serves, and a spare one always waits, so that few are started."""
        listener, address = self.listen()
        waiting = threading.Semaphore(0)

        def work():
            while True:
                sock, _ = listener.accept()
                if not waiting.acquire(blocking=False):
                    threading.Thread(target=work).start()
                with suppress(OSError), self.accepted(sock) as sock:
                    self.run(handler, Connection(sock))
                waiting.release()

        announce(address)
        work()

    def accepted(self, sock):
        return sock


class Tcp(Blocking):
    def __init__(self, **options):
        super().__init__(**options)
        self._tls = self.tls(server=self.target is None)

    def listen(self):
        listener = socket.create_server((self.host, 0), backlog=BACKLOG)
        return listener, listener.getsockname()

    def accepted(self, sock):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._tls.wrap_socket(sock, server_side=True) if self._tls else sock

    async def connect(self):
        return Connection(self._tls.wrap_socket(self._dial()) if self._tls else self._dial())

    def _dial(self):
        sock = socket.socket()
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.connect(tuple(self.target))
        return sock


class ResumedTls(Tcp):
    """Each connection spends the ticket of the one before."""

    _session = None

    async def connect(self):
        sock = self._tls.wrap_socket(self._dial(), session=self._session)
        if self._session and not sock.session_reused:
            raise RuntimeError("the TLS session was not resumed")

        async def keep_ticket_and_close():
            self._session = sock.session
            sock.close()

        connection = Connection(sock)
        connection.aclose = keep_ticket_and_close
        return connection


class Grid(Blocking):
    def listen(self):
        import gridnet.socket

        listener = gridnet.socket.create_server(("", PORT), encrypt=self.encrypt)
        return listener, listener.getsockname()

    async def connect(self):
        import gridnet.socket

        return Connection(gridnet.socket.create_connection(tuple(self.target), encrypt=self.encrypt))
