"""What connected and listening sockets share: grid names for addresses."""

import socket
from multiprocessing import reduction
from typing import Any, Self

from gridnet.background.connection import Name


class NamedSocket(socket.socket):
    _sockname: Name | None = None
    _peername: Name | None = None

    def __init_subclass__(cls) -> None:
        """`multiprocessing` sends sockets to other processes only if it knows their exact class."""
        reduction.register(cls, reduction._reduce_socket)  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return f"<gridnet.socket.{type(self).__name__} laddr={self._sockname}, raddr={self._peername}>"

    def getsockname(self) -> Any:
        real = super().getsockname()  # which fails if the socket is closed
        return self._sockname or real

    def getpeername(self) -> Any:
        super().getsockname()
        return self._peername or super().getpeername()

    def dup(self) -> Self:
        twin = super().dup()
        vars(twin).update(vars(self))
        return twin
