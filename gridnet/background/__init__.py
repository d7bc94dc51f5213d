"""The grid for code that isn't trio.

One trio thread per process makes connections and closes them. Their data never passes through it,
unless someone needs a real descriptor.
"""

from gridnet.background.calls import run, run_async
from gridnet.background.connection import Connection
from gridnet.background.opening import Acceptor, connect, listen
from gridnet.background.thread import is_current, stop

__all__ = ["Acceptor", "Connection", "connect", "is_current", "listen", "run", "run_async", "stop"]
