"""Leaving the terminal, for hosts without a user-level systemd."""

import atexit
import logging.handlers
import os
import queue
import sys
from collections.abc import Callable
from pathlib import Path

_LOG_BYTES = 10_000_000
_OLD_LOGS = 5


def start_logging(file: Path | None) -> None:
    handler: logging.Handler = logging.StreamHandler()
    if file:
        file.touch(0o600)
        handler = logging.handlers.RotatingFileHandler(file, maxBytes=_LOG_BYTES, backupCount=_OLD_LOGS)
    # A thread writes the lines, so that a hung home folder or a full pipe doesn't stop the router.
    lines = queue.SimpleQueue[logging.LogRecord]()
    writer = logging.handlers.QueueListener(lines, handler)
    writer.start()
    atexit.register(writer.stop)
    queued = logging.handlers.QueueHandler(lines)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", handlers=[queued])


def detach(log: Path) -> Callable[[], None]:
    """Carry on in a new session, and return what to call once start-up has succeeded. Call it before trio.

    Until then errors still reach the terminal. The original process waits, prints the new one's id and exits.
    """
    waiting, ready = os.pipe()
    if child := os.fork():
        os.close(ready)
        if not os.read(waiting, 1):
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) or 1)
        print(child)
        sys.exit(0)
    os.close(waiting)
    os.setsid()

    def leave_terminal() -> None:
        with Path(os.devnull).open() as nothing, log.open("a") as output:
            for stream, target in (nothing, 0), (output, 1), (output, 2):
                os.dup2(stream.fileno(), target)
        os.write(ready, b"!")
        os.close(ready)

    return leave_terminal
