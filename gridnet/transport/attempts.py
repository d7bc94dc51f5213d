"""The record of what a race tried, from which its error is made."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

import trio

from gridnet.address import Attempt, Method, Outcome
from gridnet.errors import ConnectError, ConnectTimeoutError, VersionError, WrongKeyError, WrongNodeError
from gridnet.logs import printable

# The most telling first.
_TELLING: dict[Outcome, type[ConnectError]] = {
    Outcome.WRONG_VERSION: VersionError,
    Outcome.WRONG_KEY: WrongKeyError,
    Outcome.WRONG_NODE: WrongNodeError,
}


def _outcome_of(error: OSError) -> Outcome:
    for outcome, kind in _TELLING.items():
        if isinstance(error, kind):
            return outcome
    if isinstance(error, TimeoutError):
        return Outcome.TIMED_OUT
    return Outcome.REFUSED if isinstance(error, ConnectionError) else Outcome.UNREACHABLE


def reason_of(error: OSError) -> str:
    return printable(error.reason if isinstance(error, ConnectError) else error.strerror or str(error))


class Attempts(list[Attempt]):
    connected = False  # whether any attempt got as far as its handshake
    _out_of_descriptors = False

    @contextmanager
    def trying(self, method: Method, source: str, target: object, timeout: float) -> Iterator[None]:
        """Record how the block ends. After `timeout` it is cancelled, and raises `ConnectTimeoutError`."""
        started = trio.current_time()
        outcome, detail = Outcome.TIMED_OUT, ""
        try:
            with trio.move_on_at(started + timeout):
                yield
                outcome = Outcome.OK
        except OSError as error:
            outcome, detail = _outcome_of(error), reason_of(error)
            self._out_of_descriptors |= error.errno in (errno.EMFILE, errno.ENFILE)
            raise
        finally:
            self.append(Attempt(method, source, str(target), outcome, trio.current_time() - started, detail))
        if outcome is not Outcome.OK:
            raise ConnectTimeoutError(f"no answer in {timeout:g} s")

    def skip(self, method: Method, target: object, why: str) -> ConnectError:
        self.append(Attempt(method, "", str(target), Outcome.NOT_TRIED, detail=why))
        return ConnectError(why)

    def error(self, goal: str, otherwise: ConnectError) -> ConnectError:
        """The error for a failed race. A wrong version, key or node tells more than `otherwise` does."""
        for outcome, kind in _TELLING.items():
            for attempt in self:
                if attempt.outcome is outcome:
                    return kind(f"can't {goal}: {attempt.detail}", self)
        if self._out_of_descriptors:
            otherwise = ConnectError("this process has too many open files: close some, or raise ulimit -n")
        return type(otherwise)(f"can't {goal}: {otherwise.reason}", self)
