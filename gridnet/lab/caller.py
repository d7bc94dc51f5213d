"""For a function that runs on a lab host: its line to the process that started it."""

import functools
import inspect
import os
import pickle
import select
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import cloudpickle
import trio

from gridnet.lab.errors import LabError

_sending = threading.Lock()
_connection: Connection | None = None


def send(value: object) -> None:
    """Hands a value to the caller's `Call.receive`: that a server is ready, for instance."""
    _post("message", value)


def receive() -> Any:
    """Blocks until the caller's `Call.send`. Under trio, use `trio.to_thread.run_sync(caller.receive)`."""
    try:
        message = _line().recv_bytes()
    except (EOFError, ConnectionError):
        _end_with_caller()
    return pickle.loads(message)


def _line() -> Connection:
    if _connection is None:
        raise LabError("there is no caller: only a function run by Host.call or Host.start has one")
    return _connection


def _post(kind: str, value: object) -> None:
    message = cloudpickle.dumps((kind, value))
    try:
        with _sending:
            _line().send_bytes(message)
    except ConnectionError:
        _end_with_caller()


def _end_with_caller() -> NoReturn:
    """Waits for the caller to hang up. Then nobody is left to hear of this process, so it just ends."""
    hangup = select.poll()
    hangup.register(_line(), select.POLLHUP)
    hangup.poll()
    os._exit(1)


def _serve() -> None:
    """The main function of the process: runs one call, and reports how it ended."""
    global _connection
    _connection = Connection(int(sys.argv[1]))
    os.set_inheritable(_connection.fileno(), False)
    threading.Thread(target=_end_with_caller, daemon=True).start()
    sys.path[:] = receive()
    try:
        job = functools.partial(*receive())
        _post("result", trio.run(job) if inspect.iscoroutinefunction(job) else job())
    except BaseException as error:
        trace = traceback.format_exc()
        try:
            pickle.loads(cloudpickle.dumps(error))
        except Exception:  # many exception classes can't be rebuilt from their arguments
            _post("error", (LabError(repr(error)), trace))
        else:
            _post("error", (error, trace))
