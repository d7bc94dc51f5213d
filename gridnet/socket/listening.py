"""The listening socket."""

import socket
from typing import Any, Self

from gridnet.address import Address
from gridnet.background.nodes import Routers
from gridnet.socket.connected import Socket
from gridnet.socket.guard import check_shareable
from gridnet.socket.named import NamedSocket
from gridnet.socket.porch import Porch
from gridnet.socket.pump import pumped
from gridnet.transport import sockets

# Who asks for the descriptor nearly always selects on it and then calls our `accept`: that is worth a wait.
_SELECTING = 0.05


class ServerSocket(NamedSocket):
    """Listens on a virtual port. `str(address)` can be connected to without a router."""

    address: Address
    _porch: Porch | None = None

    @classmethod
    def at(cls, name: str, port: int, *, encrypt: bool, routers: Routers) -> Self:
        sock = cls()
        with sockets.ClosedOnError(sock):
            porch = Porch(sock)
            porch.open(name, port, encrypt=encrypt, routers=routers)
        sock._porch, sock._sockname, sock.address = porch, porch.acceptor.sockname, porch.acceptor.address
        return sock

    def accept(self) -> tuple[Socket, Any]:
        if (porch := self._porch) and porch.is_inherited:
            check_shareable()
        while True:
            descriptor, source = self._accept()  # type: ignore[attr-defined]
            sock = Socket(socket.AF_INET, socket.SOCK_STREAM, 0, descriptor)
            if porch and not porch.is_inherited and (connection := porch.claim(source)):
                sockets.reset(sock)
                return Socket.over(connection), connection.peername
            if not porch or porch.guard.is_tight:
                sock.settimeout(socket.getdefaulttimeout())
                if porch and (connection := pumped.get((porch.guard.place.port, source))):
                    sock.describe(connection)
                return sock, sock._peername or source
            sockets.reset(sock)  # another user of this host

    def listen(self, backlog: int = 0, /) -> None:
        super().listen(socket.SOMAXCONN)

    def fileno(self) -> int:
        if self._porch:
            self._porch.share(patience=_SELECTING)
        return super().fileno()

    def detach(self) -> int:
        if self._porch:
            check_shareable()
            self._porch.share(patience=0)
            self._porch = None
        return super().detach()

    def dup(self) -> Self:
        check_shareable()
        return super().dup()

    def __del__(self) -> None:
        super().__del__()  # type: ignore[misc]
        self._real_close()

    def _real_close(self) -> None:
        porch, self._porch = self._porch, None
        super()._real_close()  # type: ignore[misc]
        if porch:
            porch.close()
