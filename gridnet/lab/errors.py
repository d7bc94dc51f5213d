"""What can go wrong in a lab."""

from gridnet.errors import GridnetError


class LabError(GridnetError):
    """The lab can't do what was asked."""


class LabUnavailableError(LabError):
    """This machine can't run a lab at all. The message says what it lacks and how to get it."""
