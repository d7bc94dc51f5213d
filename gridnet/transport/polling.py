"""Polling for an answer that is about to come, which is quicker and cheaper than sleeping for it."""

import math
import os
from collections.abc import Callable
from time import perf_counter
from typing import TypeVar

T = TypeVar("T")

_POLL_SECONDS = 60e-6  # about what it costs to go to sleep and be woken
_LONGEST_REST = 4096


class Poller:
    """Polls only while that works. Each failure doubles the number of answers that are slept for."""

    __slots__ = ("_next_rest", "_resting")

    def __init__(self, *, hopeless: bool) -> None:
        """On a busy host, a failure can cost a whole time slice."""
        self._resting, self._next_rest = math.inf if hopeless else 8, 1  # a short exchange isn't worth it

    def is_worth_trying(self) -> bool:
        self._resting -= 1
        return self._resting < 0

    def poll(self, receive: Callable[[], T], since: float) -> T | None:
        """Receive, unless the time that is allowed `since` then runs out."""
        data = None
        while data is None and perf_counter() - since < _POLL_SECONDS:
            try:
                data = receive()
            except BlockingIOError:
                os.sched_yield()  # the other end may be waiting for this very core
        if data is not None and perf_counter() - since < 2 * _POLL_SECONDS:
            self._next_rest = self._next_rest * 7 // 8 or 1
        else:
            self._resting, self._next_rest = self._next_rest, min(2 * self._next_rest, _LONGEST_REST)
        return data
