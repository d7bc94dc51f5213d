"""A SOCKS5 proxy (RFC 1928) that reaches the grid's nodes by name, and nothing else."""

import socket
from enum import IntEnum

import trio

from gridnet.address import Address, Endpoint
from gridnet.connect.factory import SocketFactory
from gridnet.errors import GridnetError, PortClosedError, ProtocolError
from gridnet.transport.sockets import receive_exactly
from gridnet.tunnels.connection import LocalConnection
from gridnet.tunnels.entrance import serve_locally
from gridnet.tunnels.targets import node_name

REQUEST_SECONDS = 10.0

_VERSION = 5
_NO_AUTHENTICATION, _NO_ACCEPTABLE_METHOD = 0, 0xFF
_CONNECT = 1
_IPV4, _DOMAIN_NAME, _IPV6 = 1, 3, 4


class _Reply(IntEnum):
    SUCCEEDED = 0
    HOST_UNREACHABLE = 4
    CONNECTION_REFUSED = 5
    COMMAND_NOT_SUPPORTED = 7
    ADDRESS_TYPE_NOT_SUPPORTED = 8

    def encode(self) -> bytes:
        return bytes([_VERSION, self, 0, _IPV4]) + bytes(6)  # there is no bound address to tell


class _RefusalError(ProtocolError):
    def __init__(self, reason: str, answer: bytes) -> None:
        super().__init__(reason)
        self.answer = answer


async def serve_socks(
    factory: SocketFactory,
    local: Endpoint,
    anyone: bool = False,
    *,
    task_status: trio.TaskStatus[Endpoint] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Be a proxy on `local` until cancelled."""

    async def carry(connection: LocalConnection) -> None:
        try:
            stream = await factory.connect(await _hear_request(connection))
        except GridnetError as error:
            await connection.send_all(_answer_to(error))
            connection.end_cleanly()
            raise
        try:
            await connection.send_all(_Reply.SUCCEEDED.encode())
            await connection.join(stream)
        finally:
            stream.close(clean=False)

    await serve_locally(local, carry, anyone, task_status)


def _answer_to(error: GridnetError) -> bytes:
    if isinstance(error, _RefusalError):
        return error.answer
    refused = isinstance(error, PortClosedError)
    return (_Reply.CONNECTION_REFUSED if refused else _Reply.HOST_UNREACHABLE).encode()


async def _hear_request(connection: LocalConnection) -> Address:
    with trio.move_on_after(REQUEST_SECONDS):
        await _agree_on_method(connection)
        return await _hear_target(connection.sock)
    raise TimeoutError(f"a client sent no whole SOCKS request within {REQUEST_SECONDS:g} s")


async def _agree_on_method(connection: LocalConnection) -> None:
    refusal = bytes([_VERSION, _NO_ACCEPTABLE_METHOD])
    if await receive_exactly(connection.sock, 1) != bytes([_VERSION]):
        raise _RefusalError("a client doesn't speak SOCKS5: set its proxy to socks5h://", refusal)
    if _NO_AUTHENTICATION not in await _receive_counted(connection.sock):
        raise _RefusalError("a client insists on logging in: give it no user name or password", refusal)
    await connection.send_all(bytes([_VERSION, _NO_AUTHENTICATION]))


async def _hear_target(sock: socket.socket) -> Address:
    _, command, _, kind = await receive_exactly(sock, 4)
    if kind == _DOMAIN_NAME:
        host = await _receive_counted(sock)
    else:
        host = await receive_exactly(sock, {_IPV4: 4, _IPV6: 16}.get(kind, 0))
    port = int.from_bytes(await receive_exactly(sock, 2))
    if command != _CONNECT:
        raise _RefusalError("a client wants more than CONNECT", _Reply.COMMAND_NOT_SUPPORTED.encode())
    if kind != _DOMAIN_NAME:
        raise _RefusalError(
            "a client asked for an IP address: have it pass the node's name on, with socks5h://",
            _Reply.ADDRESS_TYPE_NOT_SUPPORTED.encode(),
        )
    return Address(node_name(host.decode("ascii", "replace")), port)


async def _receive_counted(sock: socket.socket) -> bytes:
    (size,) = await receive_exactly(sock, 1)
    return await receive_exactly(sock, size)
