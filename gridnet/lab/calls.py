"""A Python function running on a lab host, as its caller sees it."""

import pickle
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from multiprocessing import Pipe
from typing import Any

import cloudpickle

from gridnet.lab.errors import LabError

DEFAULT_TIMEOUT = 60.0


class Call:
    """A function that runs in a process of its own, `process`, for no longer than this object lives."""

    def __init__(
        self, popen: Callable[..., "subprocess.Popen[Any]"], host: str, job: tuple[object, ...]
    ) -> None:
        pickled = cloudpickle.dumps(job)
        self._label = f"{getattr(job[0], '__name__', 'the function')} on {host}"
        self._messages: deque[object] = deque()
        self._ending: tuple[str, Any] | None = None
        self._connection, theirs = Pipe()
        with theirs:
            program = "from gridnet.lab import caller; caller._serve()"
            command = [sys.executable, "-u", "-c", program, str(theirs.fileno())]
            self.process = popen(command, pass_fds=[theirs.fileno()])
        self.send(sys.path)
        self._connection.send_bytes(pickled)

    def result(self, timeout: float | None = DEFAULT_TIMEOUT) -> Any:
        """Waits for the function's result, or raises its exception. After a TimeoutError it runs on."""
        self._read_until(lambda: False, timeout)
        assert self._ending is not None
        kind, value = self._ending
        if kind == "error":
            raise value
        return value

    def receive(self, timeout: float | None = DEFAULT_TIMEOUT) -> Any:
        """Waits for the function's next `caller.send`. If it fails instead, raises its exception."""
        self._read_until(lambda: bool(self._messages), timeout)
        if self._messages:
            return self._messages.popleft()
        self.result()
        raise LabError(f"{self._label} returned without sending anything more")

    def send(self, value: object) -> None:
        """Hands a value to the function's `caller.receive`."""
        self._connection.send_bytes(cloudpickle.dumps(value))

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def _read_until(self, satisfied: Callable[[], bool], timeout: float | None) -> None:
        started = time.monotonic()
        while self._ending is None and not satisfied():
            left = None if timeout is None else max(0, started + timeout - time.monotonic())
            if not self._connection.poll(left):
                raise TimeoutError(f"{self._label} is still running after {timeout:g} s")
            self._read()

    def _read(self) -> None:
        try:
            kind, value = pickle.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            status = self.process.wait()
            self._ending = "error", LabError(f"{self._label} ended with no result, exit status {status}")
            return
        if kind == "message":
            self._messages.append(value)
            return
        if kind == "error":
            value, trace = value
            value.add_note(f"Raised by {self._label}:\n{trace}")
        self._ending = kind, value
