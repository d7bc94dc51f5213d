"""Whose program is at the other end of a loopback connection."""

import os
import socket
import struct

import trio

from gridnet.address import Endpoint
from gridnet.transport import kernel
from gridnet.transport.sockets import as_endpoint, family_of

# From <linux/inet_diag.h>: nlmsghdr and inet_diag_req_v2, then nlmsghdr and inet_diag_msg.
_REQUEST = struct.Struct("=IHH8x BB2xI 4s16s16s4x8s")
_REPLY = struct.Struct("=4xH10x 4x 4s44x 12xII")
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_ALL_STATES = 0xFFFFFFFF
_NO_COOKIE = b"\xff" * 8


async def is_this_users(sock: socket.socket) -> bool:
    """Whether the other end of an accepted connection provably belongs to this process's user."""
    client, server = as_endpoint(sock.getpeername()), as_endpoint(sock.getsockname())
    if kernel.LINUX:
        return _ask_the_kernel(client, server) == os.geteuid()
    return await _ask_lsof(client, server)


def _ask_the_kernel(client: Endpoint, server: Endpoint) -> int | None:
    family = family_of(client.host)
    ports = struct.pack("!HH", client.port, server.port)
    hosts = (socket.inet_pton(family, end.host) for end in (client, server))
    header = _REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST
    request = _REQUEST.pack(*header, family, socket.IPPROTO_TCP, _ALL_STATES, ports, *hosts, _NO_COOKIE)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as netlink:
        netlink.send(request)
        kind, found_ports, uid, inode = _REPLY.unpack_from(netlink.recv(4096).ljust(_REPLY.size, b"\0"))
    # Failing the connection, the kernel offers a listener on its port. And a closed socket passes for root's.
    known = kind == _SOCK_DIAG_BY_FAMILY and found_ports == ports and (inode or uid)
    return int(uid) if known else None


async def _ask_lsof(client: Endpoint, server: Endpoint) -> bool:
    command = ["lsof", "-a", "-n", "-P", "-w", f"-u{os.geteuid()}", f"-iTCP:{client.port}", "-Fn"]
    listed = await trio.run_process(command, capture_stdout=True, check=False)
    return f"n{client}->{server}".encode() in listed.stdout.splitlines()
