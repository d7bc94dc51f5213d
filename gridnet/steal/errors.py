"""What can go wrong in a run, apart from the jobs' own exceptions."""

from gridnet.errors import GridnetError


class StealError(GridnetError):
    """A job was misused, could not travel, or keeps killing its workers."""


class Aborted(BaseException):
    """Unwinds a job whose result is no longer wanted. Like `KeyboardInterrupt`, let it pass."""
