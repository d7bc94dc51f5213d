"""Blocking sockets."""
