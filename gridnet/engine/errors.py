import warnings

from gridnet.errors import GridnetError


class EngineError(GridnetError):
    """Tasks cannot be run."""


class NoWorkerError(EngineError):
    """No worker has the attributes that a task requires."""


class WorkerLostError(EngineError):
    """A worker died or left while it had a task."""


class ProcessDiedError(EngineError):
    """The process that ran a task ended without a result."""


class EngineWarning(RuntimeWarning):
    """Tasks are held up, or have fewer workers than the pool has."""


def warn(message: str) -> None:
    warnings.warn(message, EngineWarning, stacklevel=2)
