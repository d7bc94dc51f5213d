"""A router as a process of its own: signals, the background, a log, metrics, and a nameserver beside it."""

from gridnet.daemon.background import detach, start_logging
from gridnet.daemon.running import run_router

__all__ = ["detach", "run_router", "start_logging"]
