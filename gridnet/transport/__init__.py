"""Sockets, secure streams and control links: all that nodes and routers have in common."""
