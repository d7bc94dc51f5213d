from gridnet.errors import GridnetError
from gridnet.logs import printable


class DeployError(GridnetError):
    """A site, a job or a copy failed."""


class UnusableError(DeployError):
    """One way of reaching a file doesn't work. Another may."""


def last_words(output: bytes, lines: int = 8) -> str:
    """The end of what a failed program printed, fit to be part of a message."""
    ending = output.decode(errors="replace").strip().splitlines()[-lines:]
    return "\n  ".join(map(printable, ending)) or "it ended without a message"
