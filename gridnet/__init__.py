"""Connects any two programs, whatever firewalls and NATs lie between them."""

import importlib
from types import ModuleType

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


def __getattr__(name: str) -> ModuleType:
    """Load `gridnet.socket` and its like on first use, so that `import gridnet` stays light."""
    if name not in ("asyncio", "lab", "pool", "socket", "steal", "tree"):
        raise AttributeError(f"module 'gridnet' has no attribute {name!r}")
    return importlib.import_module(f"gridnet.{name}")
