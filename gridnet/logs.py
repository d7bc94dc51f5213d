"""Logging that a stranger can neither flood nor forge lines in."""

import logging
import time

log = logging.getLogger("gridnet")
log.addHandler(logging.NullHandler())


def printable(text: str, limit: int = 400) -> str:
    """Make text from the network safe for a log or a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text[:limit])


class ThrottledLog:
    """Passes at most `lines` warnings in every `seconds`, and then says how many it held back."""

    def __init__(self, lines: int = 10, seconds: float = 60) -> None:
        self._lines = lines
        self._seconds = seconds
        self._period_ends = 0.0
        self._count = 0

    def warning(self, message: str) -> None:
        if (now := time.monotonic()) >= self._period_ends:
            if self._count > self._lines:
                log.warning("%d more warnings were not logged", self._count - self._lines)
            self._period_ends, self._count = now + self._seconds, 0
        self._count += 1
        if self._count <= self._lines:
            log.warning("%s", printable(message))
