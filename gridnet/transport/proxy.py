"""Reaching a router through an HTTP proxy's CONNECT."""

import base64
import os
import socket
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from gridnet.address import Endpoint
from gridnet.errors import ConnectError
from gridnet.logs import printable
from gridnet.transport import sockets

_MAX_REPLY = 16384
_REMEDIES = {
    "403": "; proxies often allow only port 443, so try a router that listens there",
    "407": "; put the user and password in https_proxy, as http://USER:PASSWORD@HOST:PORT",
}


class Proxy(NamedTuple):
    endpoint: Endpoint
    authorization: str

    def __repr__(self) -> str:
        return f"proxy {self.endpoint}"


def proxy_for(target: Endpoint) -> Proxy | None:
    """The proxy that the usual variables name for `target`, if any."""
    import urllib.request  # slow to import, and most nodes never get here

    proxies = urllib.request.getproxies_environment()
    url = proxies.get("https") or proxies.get("all") or proxies.get("http")
    if not url or urllib.request.proxy_bypass(str(target)):
        return None
    try:
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        if parts.scheme != "http" or not parts.hostname:
            raise ValueError
        endpoint = Endpoint(parts.hostname, parts.port or 80)
    except ValueError:
        raise ConnectError("the proxy variable is unusable: set https_proxy to http://HOST:PORT") from None
    login = unquote_to_bytes(os.fsencode(f"{parts.username}:{parts.password or ''}"))
    header = f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}\r\n"
    return Proxy(endpoint, header if parts.username else "")


async def open_tunnel(sock: socket.socket, proxy: Proxy, target: Endpoint) -> socket.socket:
    """Turn a connection to the proxy into one to `target`."""
    with sockets.ClosedOnError(sock):
        request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{proxy.authorization}\r\n"
        await sockets.send_all(sock, request.encode())
        reply = b""  # a router never speaks first, so nothing can follow the header
        while b"\r\n\r\n" not in reply and len(reply) < _MAX_REPLY:
            reply += await sockets.receive(sock, _MAX_REPLY)
        status = printable(reply.partition(b"\r\n")[0].partition(b" ")[2].decode("latin-1"), 100)
        if not status.startswith("2"):
            raise ConnectionRefusedError(f"the proxy answered {status}{_REMEDIES.get(status[:3], '')}")
        return sock
