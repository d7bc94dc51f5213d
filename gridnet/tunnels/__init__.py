"""The grid for programs in any language: local TCP ports, SOCKS5, and standard input and output."""

from gridnet.tunnels.exposing import expose
from gridnet.tunnels.forwarding import forward
from gridnet.tunnels.socks import serve_socks
from gridnet.tunnels.stdio import netcat

__all__ = ["expose", "forward", "netcat", "serve_socks"]
