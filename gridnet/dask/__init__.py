"""Dask's `gridnet://` addresses. Dask finds the backend by entry point, so nobody has to import this."""

from gridnet.dask.backend import GridnetBackend, Via

__all__ = ["GridnetBackend", "Via"]
