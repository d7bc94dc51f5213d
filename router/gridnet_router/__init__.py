"""The router daemon: resolves names, carries signals, and relays what it can't read."""

from gridnet_router.daemon import Router, open_router

__all__ = ["Router", "open_router"]
