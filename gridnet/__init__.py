"""Connects any two programs, whatever firewalls and NATs lie between them."""

from gridnet.address import Address, Attempt, Method, Outcome, Path
from gridnet.connect.factory import SocketFactory, open_factory
from gridnet.connect.listener import Listener
from gridnet.errors import ConnectError, GridnetError
from gridnet.transport.stream import Stream

__all__ = [
    "Address",
    "Attempt",
    "ConnectError",
    "GridnetError",
    "Listener",
    "Method",
    "Outcome",
    "Path",
    "SocketFactory",
    "Stream",
    "open_factory",
]
