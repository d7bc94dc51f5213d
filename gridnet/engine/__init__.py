"""Dask on a pool's workers: what runs the tasks of `gridnet.bag` and `gridnet.mapping`."""

from importlib.util import find_spec

from gridnet.engine.errors import EngineError

if not find_spec("distributed"):
    raise EngineError('bags of tasks and mapped groups need Dask: in the clone, run pip install ".[dask]"')
